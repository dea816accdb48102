"""The three metrics, from where each positive stands among the others. docs/protocol.md defines them."""

from typing import NamedTuple

import numpy as np

from goso_bench.arrays import Floats, Ints, run_starts

METRICS = ("map", "r_at_k", "auroc")


class Standing(NamedTuple):
    """For each positive, how many items score higher, and how many score higher or the same (itself included)."""

    above: Ints
    through: Ints


def standing_among_positives(rankings: Ints, ties: Ints, ranking_count: int) -> tuple[Standing, Ints]:
    """Also each ranking's number of positives. They come ranking by ranking, best first; equal scores share a `tie`."""
    bounds = np.searchsorted(rankings, np.arange(ranking_count + 1, dtype=rankings.dtype))
    counts = np.diff(bounds)
    above = np.arange(len(rankings)) - np.repeat(bounds[:-1], counts)
    through = above + 1
    repeats = np.flatnonzero((ties[1:] == ties[:-1]) & (rankings[1:] == rankings[:-1]))
    if len(repeats):
        # Consecutive repeats are one tie.
        starts = run_starts(repeats - np.arange(len(repeats)))
        lengths = np.diff(starts, append=len(repeats))
        first = repeats[starts]
        above[repeats + 1] = np.repeat(above[first], lengths)
        through[repeats] = np.repeat(through[first + lengths], lengths)
    return Standing(above, through), counts


def ranking_metrics(positives: Standing, negatives: Standing, positive_counts: Ints, negative_counts: Ints) -> Floats:
    """Rankings × METRICS, NaN for a ranking without positives."""
    above, through = positives.above + negatives.above, positives.through + negatives.through
    # scikit-learn's average_precision_score: the precision at each positive, a tie being one threshold.
    precision = positives.through / through
    # trec_eval's Rprec, where a tie that K cuts counts by its share inside the top K.
    in_top_k = np.clip((np.repeat(positive_counts, positive_counts) - above) / (through - above), 0, 1)
    # scikit-learn's roc_auc_score, as the Mann-Whitney statistic: a tied negative counts half.
    twice_outranked = negatives.above + negatives.through

    values = np.full((len(positive_counts), len(METRICS)), np.nan)
    filled = np.flatnonzero(positive_counts)
    if len(filled):
        counts = positive_counts[filled]
        starts = np.cumsum(counts) - counts
        values[filled, 0] = np.add.reduceat(precision, starts) / counts
        values[filled, 1] = np.add.reduceat(in_top_k, starts) / counts
        values[filled, 2] = 1 - np.add.reduceat(twice_outranked, starts) / (2 * counts * negative_counts[filled])
    return values


def chance_metrics(positive_counts: Ints, negative_counts: Ints) -> Floats:
    """Rankings × METRICS: the exact expected values under a uniformly random order."""
    total = positive_counts + negative_counts
    harmonic = np.cumsum(1 / np.arange(1, total.max(initial=1) + 1))[total - 1]
    average_precision = (harmonic + (positive_counts - 1) / np.maximum(total - 1, 1) * (total - harmonic)) / total
    return np.column_stack([average_precision, positive_counts / total, np.full(len(total), 0.5)])
