"""The evaluator: blocks of scores in, a result out. Every other way to score ends here."""

import threading
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from goso_bench.arrays import Floats, Ints
from goso_bench.errors import check_choice
from goso_bench.parallel import thread_map
from goso_bench.scoring.breakdown import QueryMetrics
from goso_bench.scoring.description import Description
from goso_bench.scoring.matrices import Answers, checked_block
from goso_bench.scoring.metrics import METRICS
from goso_bench.scoring.pooled import pooled_metrics
from goso_bench.scoring.ranking import TARGETS, Negatives, Ranker
from goso_bench.scoring.result import GroupFigures, Result, summarise_groups, summarise_target_sizes
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split

# Small enough to stay in the processor's cache, large enough that NumPy's calls cost nothing.
BLOCK_CELLS = 1 << 20


class Scorer:
    """Takes rows of scores in any order and keeps only their metrics, so memory stays small at any size."""

    def __init__(self, split: Split, queries: QuerySet | None = None, negatives: Negatives = "judged") -> None:
        check_choice("negatives", negatives, get_args(Negatives))
        self.split, self.query_set, self.negatives = split, queries, negatives
        self.ranker = Ranker(split.truth, negatives)
        self.answers = Answers(split, queries)
        self.block_rows = max(1, BLOCK_CELLS // len(split.gallery_ids))
        self._values = np.full((len(split.truth.query_ids), len(TARGETS), len(METRICS)), np.nan)
        self._tied_pairs = self._absent_pairs = 0
        self._pooled: list[tuple[Floats, Floats]] = []
        self._lock = threading.Lock()

    def add(self, query_ids: Any, scores: Any) -> None:
        """`scores` has a row for each of `query_ids`, in gallery order. Nothing of it is kept or changed."""
        queries, matrix = checked_block(self.split, query_ids, scores)
        blocks = list(self._blocks(queries, matrix))
        for _ in (thread_map if len(blocks) > 1 else map)(lambda block: self.add_block(*block), blocks):
            pass

    def add_block(self, queries: Ints, scores: Floats, nan_is_absent: bool = False) -> None:
        """For readers, from any thread: `queries` are positions in the large set."""
        if not (wanted := self.answers.wanted[queries]).all():
            queries, scores = queries[wanted], scores[wanted]
        if not len(queries):
            return
        measured = self.ranker.measure(queries, scores, nan_is_absent)
        with self._lock:
            self.answers.check_new(queries)
            self.answers.record(queries)
            self._values[queries] = measured.values
            self._tied_pairs += measured.tied_pairs
            self._absent_pairs += measured.absent_pairs
            self._pooled.append(measured.pooled)

    def result(self, description: Description | None = None) -> Result:
        """Fails unless every query of the set has come."""
        split, truth = self.split, self.split.truth
        query_set = self.answers.complete_set()
        rows = truth.rows_of(query_set)
        positives, negatives = self.ranker.counts(rows)
        by_query = QueryMetrics(
            truth.classes,
            truth.query_ids[rows],
            truth.crops.subset(rows),
            split.source_image_ids(query_set),
            self._values[rows],
            positives,
            negatives,
        )
        per_class = by_query.per_class()
        metrics = summarise_groups(per_class)
        judged_pairs = int(positives[:, 0].sum() + negatives.sum())
        tied_share = self._tied_pairs / max(judged_pairs - self._absent_pairs, 1)
        positive_costs, negative_costs = map(np.concatenate, zip(*self._pooled, strict=True))
        return Result(
            split=split.name,
            fingerprint=split.fingerprint,
            official=split.official,
            query_set=query_set,
            negatives=self.negatives,
            missing="last" if self._absent_pairs else "error",
            gallery_images=len(split.gallery_ids),
            judged_pairs=judged_pairs,
            absent_pairs=self._absent_pairs,
            tied_share=tied_share,
            metrics=metrics,
            target_sizes=summarise_target_sizes(per_class),
            pooled=pooled_metrics(positive_costs, negative_costs, self.ranker.pools_every_pair),
            hints=list(_hints(metrics["all"], tied_share)),
            description=description,
            per_class=per_class,
            _per_query=by_query.table,
        )

    def _blocks(self, queries: Ints, scores: Floats) -> Iterator[tuple[Ints, Floats]]:
        for start in range(0, len(queries), self.block_rows):
            yield queries[start : start + self.block_rows], scores[start : start + self.block_rows]


def _hints(overall: GroupFigures | None, tied_share: float) -> Iterator[str]:
    assert overall
    if overall.auroc < 0.45:
        yield "AUROC is well below 50%. If these scores are distances, negate them: higher must mean more alike."
    elif overall.auroc < 0.53:
        yield "AUROC is near chance. If that is unexpected, check that each row's scores are in ascending image_id."
    if tied_share > 0.5:
        yield f"{tied_share:.0%} of the scores are tied with another. Rounded or half-precision scores lose mAP."
