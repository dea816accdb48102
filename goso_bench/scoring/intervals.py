"""Intervals from resampling classes. Queries of a class share their positives, so they are not independent."""

from functools import lru_cache

import numpy as np

from goso_bench.arrays import Floats, Ints

RESAMPLES = 2000
SEED = 0
CONFIDENCE = 0.95


def resampled_means(class_means: Floats, query_counts: Ints) -> Floats:
    """Resamples × columns: each column's query-weighted mean over classes drawn with replacement."""
    weights = _times_drawn(len(query_counts)) * query_counts
    # Not BLAS, whose rounding differs between machines.
    means: Floats = np.einsum("rc,kc->rk", weights, np.ascontiguousarray(class_means.T)) / weights.sum(axis=1)[:, None]
    return means


def percentile_intervals(class_means: Floats, query_counts: Ints) -> list[tuple[float, float]] | None:
    """One for each column; None below two classes."""
    if len(query_counts) < 2:
        return None
    ordered = np.sort(resampled_means(class_means, query_counts), axis=0)
    outside = round(RESAMPLES * (1 - CONFIDENCE) / 2)
    return list(zip(ordered[outside - 1].tolist(), ordered[-outside].tolist(), strict=True))


@lru_cache(maxsize=8)
def _times_drawn(class_count: int) -> Floats:
    # RandomState is the one NumPy generator whose stream is frozen across releases.
    drawn = np.random.RandomState(SEED).randint(2**32, size=(RESAMPLES, class_count), dtype=np.uint32)
    cells = (drawn.astype(np.int64) * class_count >> 32) + np.arange(RESAMPLES)[:, None] * class_count
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(np.float64)
