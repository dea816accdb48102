"""Metrics under one threshold for all queries, in bounded memory. docs/protocol.md defines them."""

import math

import msgspec
import numpy as np

from goso_bench.arrays import Floats, Ints

FALSE_POSITIVE_RATE = 0.01
# About the most scores that are kept. Only a hundredth of the negatives place the threshold, so they need more.
MOST_POSITIVES, MOST_NEGATIVES = 1 << 18, 1 << 20


class Pooled(msgspec.Struct, frozen=True):
    """Fractions from 0 to 1, over all judged pairs together."""

    auroc: float
    recall_at_1_percent_fpr: float
    exact: bool  # false if they come from evenly spaced ranks of each query


class Thinning:
    """Keeps every nth rank of each query, so what it keeps depends on neither the scores' scale nor the rows' order."""

    def __init__(self, total: int, most: int) -> None:
        self.step = max(1, math.ceil(total / most))

    def __call__(self, queries: Ints, starts: Ints, counts: Ints) -> Ints:
        """The kept ones among the places from each query's start to its start plus its count."""
        # Each query begins at another rank, which spreads the ranks evenly over any run of queries.
        firsts = (queries * (math.sqrt(5) - 1) / 2 % 1 * self.step).astype(np.intp)
        kept = -((firsts - counts) // self.step)
        origins = starts + firsts - self.step * (np.cumsum(kept) - kept)
        places: Ints = np.repeat(origins, kept) + self.step * np.arange(kept.sum())
        return places


def pooled_metrics(positives: Floats, negatives: Floats, exact: bool) -> Pooled | None:
    """From costs, which are sorted in place: the lowest ranks first, and NaN last."""
    if not len(positives) or not len(negatives):
        return None
    positives.sort()
    negatives.sort()
    # Mann-Whitney: a tie counts half. The second search is needed only where there is one.
    ahead = np.searchsorted(negatives, positives)
    tied = np.flatnonzero(~(negatives.take(ahead, mode="clip") > positives))
    ties = np.searchsorted(negatives, positives[tied], "right") - ahead[tied]
    auroc = 1 - (int(ahead.sum()) + int(ties.sum()) / 2) / (len(positives) * len(negatives))

    # A tie that the threshold cuts counts by its share inside, as in R@K.
    allowed = FALSE_POSITIVE_RATE * len(negatives)
    threshold = negatives[int(allowed)]
    (false, false_with_tie), (found, found_with_tie) = (
        (int(np.searchsorted(costs, threshold)), int(np.searchsorted(costs, threshold, "right")))
        for costs in (negatives, positives)
    )
    recall = (found + (found_with_tie - found) * (allowed - false) / (false_with_tie - false)) / len(positives)
    return Pooled(auroc, recall, exact)
