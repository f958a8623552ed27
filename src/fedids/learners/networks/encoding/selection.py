"""Fewer inputs: Pearson pruning, random-forest selection, recursive elimination and PCA, all from sums."""

import numpy as np

from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.encoding.statistics import Ask
from fedids.learners.scores import f1_scores
from fedids.recipes.network import Inputs

# The shares of the inputs that are tried.
_SIZES = (0.8, 0.6, 0.45, 0.3)


def reduce_inputs(settings: Inputs, encoder: Encoder, ask: Ask) -> Encoder:
    if settings.min_correlation:
        strength = np.abs(label_correlations(encoder, ask))
        encoder = encoder.select(np.flatnonzero(strength >= min(settings.min_correlation, strength.max())))
    if settings.selection != "none":
        encoder = _best_subset(encoder, ask, rerank=settings.selection == "rfe")
    return _project(encoder, ask, settings.pca) if settings.pca else encoder


def label_correlations(encoder: Encoder, ask: Ask) -> np.ndarray:
    _, covariance = _covariance(encoder, ask)
    variances = np.diag(covariance).clip(1e-12)
    return covariance[-1, :-1] / np.sqrt(variances[:-1] * variances[-1])


def _covariance(encoder: Encoder, ask: Ask) -> tuple[np.ndarray, np.ndarray]:
    """Means and covariances of the inputs and, last, the binary label."""
    products = ask("covariance", encoder)["products"]
    products = products / max(products[-1, -1], 1)
    mean = products[-1, :-1]
    return mean, products[:-1, :-1] - np.outer(mean, mean)


def _best_subset(encoder: Encoder, ask: Ask, rerank: bool) -> Encoder:
    inputs = np.arange(encoder.width)
    sums = ask("forest", encoder)
    importance = sums["importance"]
    best = encoder
    best_score = f1_scores(sums["confusion"]).sum()
    for share in _SIZES:
        top = np.sort(np.argsort(-importance, kind="stable")[: max(1, round(share * encoder.width))])
        inputs = inputs[top]
        smaller = encoder.select(inputs)
        sums = ask("forest", smaller)
        importance = sums["importance"] if rerank else importance[top]
        score = f1_scores(sums["confusion"]).sum()
        if score >= best_score:
            best, best_score = smaller, score
    return best


def _project(encoder: Encoder, ask: Ask, share: float) -> Encoder:
    mean, covariance = _covariance(encoder, ask)
    variances, axes = np.linalg.eigh(covariance[:-1, :-1])
    count = np.searchsorted(variances[::-1].clip(0).cumsum(), share * variances.clip(0).sum()) + 1
    centre = mean[:-1] + (0 if encoder.centre is None else encoder.centre)
    return encoder._replace(centre=centre.astype(np.float32), projection=axes[:, ::-1][:, :count].astype(np.float32))
