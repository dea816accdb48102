"""From blocks of scores to each query's metrics: one sort of the rows, then a bisection for the positives."""

from typing import Literal, NamedTuple, cast

import numpy as np

from goso_bench.arrays import Bools, Floats, Ints
from goso_bench.errors import GosoError
from goso_bench.scoring import pooled
from goso_bench.scoring.metrics import METRICS, Standing, ranking_metrics, standing_among_positives
from goso_bench.splits import rules
from goso_bench.splits.content import GroundTruth

Negatives = Literal["judged", "all"]
# Which positives count: every one, or those whose target has one size.
TARGETS = ("any", *rules.SIZES)


class Measured(NamedTuple):
    values: Floats  # queries × TARGETS × METRICS
    tied_pairs: int
    absent_pairs: int
    pooled: tuple[Floats, Floats]  # the costs of some positives, and of some negatives


class Ranker:
    """Queries are named by their position in the large set."""

    def __init__(self, truth: GroundTruth, negatives: Negatives) -> None:
        self._truth = truth
        class_count, image_count = truth.labels.shape
        classes, self._positive_columns = np.nonzero(truth.labels >= rules.CROWD_ONLY)
        self._positive_targets = truth.labels[classes, self._positive_columns] - np.uint8(rules.CROWD_ONLY)
        self._positive_starts = np.cumsum(truth.positive_counts) - truth.positive_counts
        self._negative_counts = image_count - truth.positive_counts if negatives == "all" else truth.negative_counts
        self._target_counts = np.bincount(classes * len(TARGETS) + self._positive_targets, minlength=class_count * 4)

        self._judged_counts = truth.positive_counts + self._negative_counts
        self._judged_columns: Ints | None = None
        if self._judged_counts[truth.crops.classes].min() < image_count:
            # Judged columns first, so that a federated split sorts hundreds of scores a query and not all.
            self._judged_columns = np.argsort(truth.labels == rules.UNJUDGED, axis=1, kind="stable")
        # By the large set, since the set that is being scored may be known only at the end.
        asked = truth.crops.classes
        self._thin_positives = pooled.Thinning(int((truth.positive_counts[asked] - 1).sum()), pooled.MOST_POSITIVES)
        self._thin_negatives = pooled.Thinning(int(self._negative_counts[asked].sum()), pooled.MOST_NEGATIVES)
        self.pools_every_pair = self._thin_positives.step == self._thin_negatives.step == 1

    def counts(self, queries: Ints) -> tuple[Ints, Ints]:
        """Positives (queries × TARGETS) and negatives, without each query's source image."""
        crops = self._truth.crops.subset(queries)
        positives = self._target_counts.reshape(-1, len(TARGETS))[crops.classes]
        positives[np.arange(len(crops)), self._truth.labels[crops.classes, crops.images] - rules.CROWD_ONLY] -= 1
        positives[:, 0] = positives.sum(axis=1)
        return positives, self._negative_counts[crops.classes]

    def is_judged(self, queries: Ints, columns: Ints) -> Bools:
        """Whether each pair counts."""
        truth = self._truth
        judged: Bools = truth.crops.images[queries] != columns
        if self._judged_columns is not None:
            judged &= truth.labels[truth.crops.classes[queries], columns] != rules.UNJUDGED
        return judged

    def first_nan(self, queries: Ints, scores: Floats) -> str | None:
        """Name a judged pair whose score is NaN."""
        unscored, crops = np.isnan(scores), self._truth.crops
        unscored[np.arange(len(queries)), crops.images[queries]] = False
        if self._judged_columns is not None:
            unscored &= self._truth.labels[crops.classes[queries]] != rules.UNJUDGED
        if not unscored.any():
            return None
        row, column = divmod(int(unscored.argmax()), scores.shape[1])
        return self.pair_name(queries[row], column)

    def pair_name(self, query: int, column: int) -> str:
        return f"query {self._truth.query_ids[query]} and image {self._truth.image_ids[column]}"

    def measure(self, queries: Ints, scores: Floats, nan_is_absent: bool = False) -> Measured:
        """With `nan_is_absent`, NaN ranks below every score; otherwise NaN for a judged pair is an error."""
        classes, sources = self._truth.crops.classes[queries], self._truth.crops.images[queries]
        judged_counts = self._judged_counts[classes] - 1
        costs = self._sorted_costs(scores, classes, sources)
        row_starts = np.arange(len(costs)) * costs.shape[1]
        scored_counts = judged_counts
        if np.isnan(costs.take(row_starts + judged_counts - 1)).any():
            if not nan_is_absent:
                raise nan_error(self.first_nan(queries, scores))
            scored_counts = costs.shape[1] - np.isnan(costs).sum(axis=1)

        rows, columns, targets = self._positives(classes, sources)
        positive_costs = np.negative(scores[rows, columns], dtype=costs.dtype)
        # A place is an index into the flattened costs; a tie's is that of its first member.
        places = _bisect(costs, row_starts[rows], positive_costs, np.less)
        absent = np.flatnonzero(np.isnan(positive_costs))
        places[absent] = (row_starts + scored_counts)[rows[absent]]
        packed = np.sort((places << 2 | targets).astype(np.int32 if costs.size < 2**29 else np.int64))
        places, targets = (packed >> 2).astype(np.intp), (packed & 3).astype(np.uint8)

        same_as_next = np.zeros(costs.size, bool)
        np.equal(costs.ravel()[:-1], costs.ravel()[1:], out=same_as_next[:-1])  # every row ends in NaN
        ends = places + 1
        tied = np.flatnonzero(same_as_next.take(places))
        ends[tied] = _bisect(costs, row_starts[rows[tied]], costs.take(places[tied]), np.less_equal)
        if len(absent):
            absent = np.flatnonzero(np.isnan(costs.take(places)))
            ends[absent] = (row_starts + judged_counts)[rows[absent]]

        starts = row_starts[rows]
        values = _metrics(rows, targets, Standing(places - starts, ends - starts), self._negative_counts[classes])
        tied_pairs = np.count_nonzero(same_as_next[1:] | same_as_next[:-1]) + same_as_next[0]
        kept = self._pooled_costs(queries, costs, places)
        return Measured(values, int(tied_pairs), int((judged_counts - scored_counts).sum()), kept)

    def _pooled_costs(self, queries: Ints, costs: Floats, positive_places: Ints) -> tuple[Floats, Floats]:
        classes, order = self._truth.crops.classes[queries], np.arange(len(positive_places))
        counts = self._truth.positive_counts[classes] - 1
        positives = positive_places[self._thin_positives(queries, np.cumsum(counts) - counts, counts)]
        # Tied positives share a place, so give each its own among the tie's.
        is_positive = np.zeros(costs.size, bool)
        is_positive[np.maximum.accumulate(positive_places - order) + order] = True
        judged = self._thin_negatives(queries, np.arange(len(costs)) * costs.shape[1], self._judged_counts[classes] - 1)
        return costs.take(positives), costs.take(judged[~is_positive[judged]])

    def _sorted_costs(self, scores: Floats, classes: Ints, sources: Ints) -> Floats:
        """Negated scores, ascending: the best comes first, and what does not count, as NaN, comes last."""
        dtype = np.promote_types(scores.dtype, np.float32)
        if self._judged_columns is None:
            costs = np.negative(scores, dtype=dtype, order="C")
            costs[np.arange(len(costs)), sources] = np.nan
        else:
            counts = self._judged_counts[classes]
            columns = self._judged_columns[classes, : counts.max()]
            costs = np.negative(np.take_along_axis(scores, columns, axis=1), dtype=dtype, order="C")
            costs[(columns == sources[:, None]) | (np.arange(costs.shape[1]) >= counts[:, None])] = np.nan
        costs.sort(axis=1)
        return cast(Floats, costs)

    def _positives(self, classes: Ints, sources: Ints) -> tuple[Ints, Ints, Ints]:
        """The row, the column and the target (0 for a crowd) of each positive, row by row."""
        counts = self._truth.positive_counts[classes]
        rows = np.repeat(np.arange(len(classes)), counts)
        entries = np.arange(len(rows)) + (self._positive_starts[classes] - (np.cumsum(counts) - counts))[rows]
        columns = self._positive_columns[entries]
        kept = columns != sources[rows]
        return rows[kept], columns[kept], self._positive_targets[entries[kept]]


def nan_error(pair: str | None) -> GosoError:
    return GosoError(f"The score of {pair} is NaN or null. Every judged pair needs a number; infinities will do.")


def _bisect(costs: Floats, row_starts: Ints, keys: Floats, goes_before: np.ufunc) -> Ints:
    """`searchsorted` in many rows at once. A call for each row would spend its time passing the GIL around."""
    flat, places, span = costs.ravel(), row_starts.copy(), costs.shape[1]
    while span > 1:
        half = span // 2
        places += goes_before(flat[half - 1 :].take(places), keys) * half
        span -= half
    return places


def _metrics(rows: Ints, targets: Ints, among_all: Standing, negative_counts: Ints) -> Floats:
    count = len(negative_counts)
    positives, positive_counts = standing_among_positives(rows, among_all.above, count)
    negatives = Standing(among_all.above - positives.above, among_all.through - positives.through)
    any_target = ranking_metrics(positives, negatives, positive_counts, negative_counts)

    # One ranking for each size and query; leaving the other positives out does not move the negatives.
    order = np.argsort(targets, kind="stable")[len(targets) - np.count_nonzero(targets) :]
    rankings = (targets[order].astype(np.intp) - 1) * count + rows[order]
    sizes = len(rules.SIZES)
    positives, positive_counts = standing_among_positives(rankings, among_all.above[order], sizes * count)
    negatives = Standing(negatives.above[order], negatives.through[order])
    by_size = ranking_metrics(positives, negatives, positive_counts, np.tile(negative_counts, sizes))
    return np.concatenate([any_target, by_size]).reshape(len(TARGETS), count, len(METRICS)).transpose(1, 0, 2)
