"""SMOTE on one site's training rows."""

from collections.abc import Sequence

import numpy as np

from fedids.fields import Field
from fedids.learners import grid
from fedids.learners.rows import Labelled

# The search for neighbours takes time by the square of the rows, so a larger class is stood for by a sample.
MOST_PARENTS = 20_000


def smote(values: np.ndarray, labels: np.ndarray, fields: Sequence[Field], share: float, seed: int) -> Labelled:
    """The rows, then synthetic ones that bring each class to `share` of the largest. A lone row stays alone."""
    from imblearn.over_sampling import SMOTE

    numeric = grid.is_numeric(fields)
    counts = np.bincount(labels)
    own = np.ma.masked_invalid(values[:: len(values) // (10 * MOST_PARENTS) + 1].astype(np.float64))
    mean = own.mean(axis=0).filled(0)
    spread = np.ma.masked_equal(own.std(axis=0), 0).filled(1)
    parts = [(values, labels)]
    wanted = int(share * counts.max(initial=0))
    for label in np.flatnonzero((counts > 1) & (counts < wanted)):
        rows = values[np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(labels == label))[:MOST_PARENTS])]
        # A missing value stands at its class's mean, so that it pulls no new row out of the class.
        scaled = (np.ma.masked_invalid(rows.astype(np.float64)) - mean) / spread
        scaled = np.where(np.isnan(rows), scaled.mean(axis=0).filled(0), scaled.data)
        total = len(rows) + wanted - int(counts[label])
        sampler = SMOTE(sampling_strategy={0: total}, k_neighbors=min(5, len(rows) - 1), random_state=seed)
        # SMOTE wants a second class, so one stand-in row is given another label.
        made = sampler.fit_resample(np.vstack([scaled, scaled[:1]]), [0] * len(rows) + [1])[0][len(rows) + 1 :]
        # A category or a missing value cannot be interpolated: those come from the nearest real row.
        nearest = rows[sampler.nn_k_.kneighbors(made, 1, return_distance=False)[:, 0]]
        made = np.where(numeric & ~np.isnan(nearest), made * spread + mean, nearest)
        parts.append((made.astype(np.float32), np.full(len(made), label, labels.dtype)))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
