"""Scoring that also keeps rows of scores, since only its result tells which queries a report will show."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from goso_bench.arrays import Floats, Ints
from goso_bench.scoring.api import feed
from goso_bench.scoring.embeddings import feed_cosines
from goso_bench.scoring.predictions import Predictions
from goso_bench.scoring.ranking import Negatives
from goso_bench.scoring.result import Missing
from goso_bench.scoring.scorer import Scorer
from goso_bench.scoring.sources import is_table
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split

# COCO's large set fits, even in float64. A row that does not is read again if it is wanted.
KEPT_BYTES = 320 << 20


class _RowKeeper(Scorer):
    """Keeps rows until KEPT_BYTES is used up, or else takes `only` some queries and keeps them all."""

    def __init__(self, split: Split, queries: QuerySet | None, negatives: Negatives, only: Ints | None = None) -> None:
        super().__init__(split, queries, negatives)
        self.rows: dict[int, Floats] = {}
        self._keeps_all = only is not None
        if only is not None:
            self.answers.wanted = np.isin(np.arange(len(self.answers.wanted)), only)

    def add_block(self, queries: Ints, scores: Floats, nan_is_absent: bool = False) -> None:
        super().add_block(queries, scores, nan_is_absent)
        if self._keeps_all or len(self.rows) * scores.shape[1] * scores.itemsize < KEPT_BYTES:
            wanted = self.answers.wanted[queries]
            self.rows.update(zip(queries[wanted].tolist(), scores[wanted], strict=True))


class ScoredRows:
    """The result of `score`, or with `embeddings` that of `score_embeddings`, and any query's scores."""

    def __init__(
        self,
        split: Split,
        predictions: Any,
        embeddings: tuple[Any, Any] | None = None,
        queries: QuerySet | None = None,
        negatives: Negatives = "judged",
        missing: Missing = "error",
    ) -> None:
        given = Predictions(predictions) if is_table(predictions) else predictions
        self._split, self._feed = split, partial(_feed, given, embeddings, missing)
        self._new_keeper = partial(_RowKeeper, split, queries, negatives)
        keeper = self._feed(self._new_keeper)
        self.result = keeper.result(given.description if isinstance(given, Predictions) else None)
        self._rows = keeper.rows

    def rows(self, query_ids: list[int]) -> dict[int, Floats]:
        """By query id, in gallery order, NaN where absent."""
        queries = self._split.query_rows(query_ids).tolist()
        if unkept := [query for query in queries if query not in self._rows]:
            self._rows |= self._feed(partial(self._new_keeper, np.array(unkept))).rows
        return {query_id: self._rows[query] for query_id, query in zip(query_ids, queries, strict=True)}


def _feed(
    predictions: Any, embeddings: tuple[Any, Any] | None, missing: Missing, new_keeper: Callable[[], _RowKeeper]
) -> _RowKeeper:
    if not embeddings:
        return feed(new_keeper, predictions, missing)
    feed_cosines(keeper := new_keeper(), *embeddings)
    return keeper
