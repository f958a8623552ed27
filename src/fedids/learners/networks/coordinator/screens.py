"""Defences against poisoned updates that leave replies out."""

from collections.abc import Collection

import numpy as np

from fedids.learners.sums import SCREENED, Expected, Total
from fedids.recipes.combiners import FEWEST_TO_DEFEND
from fedids.recipes.network import Defence


def screened(
    total: Total, expected: Expected, settings: Defence, rng: np.random.Generator, suspects: Collection[str] = ()
) -> Total:
    """The total that the round should use. A screened site is not counted, so its state stays in step."""
    answers = {site: sums for site, sums in total.singles.items() if sums["weight"] > 0}
    if settings.screen == "none" or len(answers) < FEWEST_TO_DEFEND:
        return total
    sites = list(answers)
    hostile = settings.hostile_among(len(answers))
    updates = np.stack([sums["update"] / sums["weight"] for sums in answers.values()])
    kept = _SCREENS[settings.screen](updates, hostile, rng)
    if settings.screen == "outliers":
        if "chosen" in total.sums:
            kept &= _labels_agree(np.stack([sums["chosen"][0] for sums in answers.values()]), hostile)
        # Once let back in, a suspect pulls the model its way and stops standing out, so it stays out.
        trusted = kept & ~np.isin(sites, list(suspects))
        kept = trusted if trusted.any() else kept

    out = sorted(site for site, keep in zip(sites, kept, strict=True) if not keep)
    reason = "it was not drawn" if settings.screen == "subset" else SCREENED
    result = Total.empty(expected)
    result.left_out = total.left_out | dict.fromkeys(out, reason)
    for site in total.counted:
        if site not in result.left_out:
            result.add(site, total.singles[site], expected)
    return result


def _krum(updates: np.ndarray, hostile: int, rng: np.random.Generator) -> np.ndarray:
    """Multi-Krum (Blanchard et al. 2017): keep the updates that lie closest to their nearest neighbours."""
    products = updates.astype(np.float64) @ updates.T
    distances = np.sort(np.diag(products)[:, None] + np.diag(products) - 2 * products, axis=1)
    scores = distances[:, 1 : max(2, len(updates) - hostile - 1)].sum(axis=1)
    return scores.argsort(kind="stable").argsort() < len(updates) - hostile


def _outliers(updates: np.ndarray, hostile: int, rng: np.random.Generator) -> np.ndarray:
    distances = np.linalg.norm(updates - np.median(updates, axis=0), axis=1)
    return (distances <= 3 * np.median(distances)) | (distances.argsort().argsort() < len(updates) - hostile)


def _labels_agree(benign: np.ndarray, hostile: int) -> np.ndarray:
    """Poisoned labels give an ordinary update, but the model calls far more of that site's "benign" flows attacks.

    `benign` counts, for each site, the classes chosen for its benign validation rows.
    """
    rows = benign.sum(axis=1)
    alarms = benign[:, 1:].sum(axis=1)
    if (rows > 0).sum() < FEWEST_TO_DEFEND:
        return np.ones(len(rows), bool)
    allowed = rows * (2 * np.median(alarms[rows > 0] / rows[rows > 0]) + 0.02)
    excess = (alarms - allowed) / np.sqrt(allowed + 1)
    return (excess <= 3) | (excess.argsort().argsort() < len(rows) - hostile)


# From the updates and the number taken as hostile to a mask of those to keep.
_SCREENS = {
    "subset": lambda updates, hostile, rng: rng.permutation(len(updates)) >= hostile,
    "krum": _krum,
    "outliers": _outliers,
}
