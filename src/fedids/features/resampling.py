"""SMOTE on one site's training rows."""

from collections.abc import Sequence

import numpy as np

from fedids.features import grid
from fedids.features.statistics import Labelled
from fedids.fields import Field


def smote(values: np.ndarray, labels: np.ndarray, fields: Sequence[Field], share: float, seed: int) -> Labelled:
    """The rows, then synthetic ones that bring each class to `share` of the largest. A lone row stays alone."""
    from imblearn.over_sampling import SMOTE

    numeric, counts = grid.is_numeric(fields), np.bincount(labels)
    own = np.ma.masked_invalid(values.astype(np.float64))
    mean, spread = own.mean(axis=0).filled(0), np.ma.masked_equal(own.std(axis=0), 0).filled(1)
    parts = [(values, labels)]
    for label in np.flatnonzero((counts > 1) & (counts < int(share * counts.max(initial=0)))):
        rows = values[labels == label]
        # A missing value stands at its class's mean, so that it pulls no new row out of the class.
        scaled = (own[labels == label] - mean) / spread
        scaled = np.where(np.isnan(rows), scaled.mean(axis=0).filled(0), scaled.data)
        sampler = SMOTE(
            sampling_strategy={0: int(share * counts.max())}, k_neighbors=min(5, len(rows) - 1), random_state=seed
        )
        # SMOTE wants a second class, so one stand-in row is given another label.
        made = sampler.fit_resample(np.vstack([scaled, scaled[:1]]), [0] * len(rows) + [1])[0][len(rows) + 1 :]
        # A category or a missing value cannot be interpolated: those come from the nearest real row.
        nearest = rows[sampler.nn_k_.kneighbors(made, 1, return_distance=False)[:, 0]]
        made = np.where(numeric & ~np.isnan(nearest), made * spread + mean, nearest)
        parts.append((made.astype(np.float32), np.full(len(made), label, labels.dtype)))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
