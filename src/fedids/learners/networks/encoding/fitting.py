"""Fitting an encoder from sums alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedids.fields import Field
from fedids.learners import grid
from fedids.learners.networks.encoding.encoder import MISSING, Encoder
from fedids.learners.networks.encoding.selection import reduce_inputs
from fedids.learners.networks.encoding.statistics import Ask, transformed
from fedids.recipes.network import Inputs


class _Input(NamedTuple):
    field: int
    low: float
    slope: float = 0
    mean: float = 0
    # Whether it tests the field for equality with `low`.
    indicator: bool = False


def fit_encoder(settings: Inputs, fields: Sequence[Field], ask: Ask, histogram: np.ndarray | None = None) -> Encoder:
    """`histogram` is that of the training rows, where it is known already."""
    numeric = grid.is_numeric(fields)
    encoder = Encoder.identity(len(fields))
    if settings.outliers:
        encoder = encoder._replace(fences=_fences(settings.outliers, numeric, encoder, ask))
    if histogram is None:
        histogram = ask("histogram", encoder)["histogram"]
    if settings.encoding == "piecewise":
        encoder = _piecewise(encoder, numeric, histogram, settings.edges)
    else:
        encoder = _scaled(encoder, numeric, histogram, settings.encoding, ask)
    if settings.scaling != "federation":
        reference = _range(encoder, ask) if _by_range(settings) else _mean_and_deviation(encoder, ask)
        encoder = encoder._replace(reference=reference.astype(np.float32))
    return reduce_inputs(settings, encoder, ask)


def align(encoder: Encoder, settings: Inputs, fields: Sequence[Field], values: np.ndarray) -> Encoder:
    """Map one site's location and spread onto the federation's. It needs no labels."""
    if encoder.reference is None or len(values) < 2:
        return encoder
    own = np.ma.masked_invalid(transformed(values, encoder))
    location, spread = (own.min(0), own.max(0) - own.min(0)) if _by_range(settings) else (own.mean(0), own.std(0))
    scale = np.ma.filled(encoder.reference[1] / np.ma.masked_equal(spread, 0), 1)
    shift = np.ma.filled(encoder.reference[0] - location * scale, 0)
    return encoder._replace(alignment=np.where(grid.is_numeric(fields), [scale, shift], [[1], [0]]).astype(np.float32))


def inside_fences(values: np.ndarray, labels: np.ndarray, fences: np.ndarray) -> np.ndarray:
    """Which rows stay. Attacks are often the outliers, so a class that would lose every row keeps them all."""
    inside = ~((values < fences[0]) | (values > fences[1])).any(axis=1)
    return inside | ~np.isin(labels, labels[inside])


def exact_quantiles(shares: Sequence[float], encoder: Encoder, ask: Ask) -> np.ndarray:
    """Order statistics of the pooled rows, found a byte at a time from summed counts."""
    prefixes = np.zeros((len(shares), len(encoder.fill)), np.int64)
    for shift in (24, 16, 8, 0):
        running = ask("digits", encoder, prefixes=prefixes, shift=np.asarray(shift))["digits"].cumsum(axis=2)
        if shift == 24:
            present = running[..., -1]
            ranks = np.floor(np.array(shares)[:, None] * (present - 1))
        below = running <= ranks[..., None]
        ranks -= np.where(below, running, 0).max(axis=2)
        prefixes = prefixes << 8 | below.sum(axis=2).clip(max=255)
    bits = np.where(prefixes >> 31, prefixes ^ 1 << 31, prefixes ^ 0xFFFFFFFF)
    return np.where(present > 0, bits.astype(np.uint32).view(np.float32), 0).astype(np.float64)


def _by_range(settings: Inputs) -> bool:
    return settings.scaling == "site" and settings.encoding == "minmax"


def _fences(factor: float, numeric: np.ndarray, encoder: Encoder, ask: Ask) -> np.ndarray:
    lower, upper = exact_quantiles([0.25, 0.75], encoder, ask)
    # With equal quartiles, every other value would be an outlier.
    reach = np.where(numeric & (upper > lower), factor * (upper - lower), np.inf)
    return np.stack([lower - reach, upper + reach]).clip(-3e38, 3e38).astype(np.float32)


def _range(encoder: Encoder, ask: Ask) -> np.ndarray:
    low, high = exact_quantiles([0, 1], encoder, ask)
    return np.stack([low, high - low])


def _mean_and_deviation(encoder: Encoder, ask: Ask) -> np.ndarray:
    sums = ask("moments", encoder)
    mean, squares = (sums[name] / np.maximum(sums["present"], 1) for name in ("sum", "squares"))
    variance = squares - mean**2
    # What is left of a constant column is rounding error.
    return np.stack([mean, np.sqrt(np.where(variance > 1e-12 * squares, variance, 0))])


def _piecewise(encoder: Encoder, numeric: np.ndarray, histogram: np.ndarray, pieces: int) -> Encoder:
    logs = grid.centres(histogram)
    inputs: list[_Input] = []
    fill = np.full(len(numeric), MISSING, np.float32)
    for field, row in enumerate(histogram):
        counts = row[:-1]
        missing = row[-1]
        rows = max(row.sum(), 1)
        if numeric[field]:
            edges = logs[grid.quantile_bins(counts, pieces)]
            for low, width in zip(edges, np.diff(edges), strict=False):
                mean = ((logs - low) / width).clip(0, 1) @ counts / rows
                inputs.append(_Input(field, low, 1 / width, mean))
        else:
            inputs += _one_hot(field, counts / rows)
        if 0 < missing < rows:
            inputs.append(_Input(field, MISSING, mean=missing / rows, indicator=True))
        elif numeric[field]:
            # Training never saw this field missing, so a missing value should say nothing.
            fill[field] = logs[grid.median_bin(counts)]
    return _with_inputs(encoder._replace(fill=fill, logged=numeric), inputs)


def _scaled(encoder: Encoder, numeric: np.ndarray, histogram: np.ndarray, kind: str, ask: Ask) -> Encoder:
    mean, deviation = _mean_and_deviation(encoder, ask)
    present = 1 - histogram[:, -1] / histogram.sum(axis=1).clip(1)
    # Imputed values sit at the mean, which narrows the deviation.
    low, spread = _range(encoder, ask) if kind == "minmax" else (mean, deviation * np.sqrt(present))
    inputs: list[_Input] = []
    for field, counts in enumerate(histogram[:, :-1]):
        if numeric[field]:
            inputs.append(_Input(field, low[field], 1 / max(spread[field] or 1, 1e-30)))
        else:
            inputs += [each._replace(mean=0) for each in _one_hot(field, counts)]
    fill = np.where(numeric, mean, histogram[:, :-1].argmax(axis=1))
    return _with_inputs(encoder._replace(fill=fill.astype(np.float32)), inputs)


def _one_hot(field: int, shares: np.ndarray) -> list[_Input]:
    return [_Input(field, int(code), mean=shares[code], indicator=True) for code in np.flatnonzero(shares)]


def _with_inputs(encoder: Encoder, inputs: list[_Input]) -> Encoder:
    # A model needs an input even when no field varies.
    source, low, slope, centre, indicator = np.array(inputs or [_Input(0, 0)], np.float32).T.copy()
    return encoder._replace(
        source=None if np.array_equal(source, np.arange(len(encoder.fill))) else source.astype(np.int32),
        low=low,
        slope=slope,
        centre=centre if centre.any() else None,
        indicator=indicator.astype(bool) if indicator.any() else None,
    )
