"""A few queries' rows of scores, from predictions of any shape and size."""

from typing import Any

import numpy as np

from goso_bench.arrays import Floats, Ints
from goso_bench.scoring.matrices import as_matrix, ids_of_rows
from goso_bench.scoring.predictions import Predictions
from goso_bench.scoring.result import Result
from goso_bench.scoring.scorer import Scorer
from goso_bench.splits.split import Split


class _RowKeeper(Scorer):
    def __init__(self, split: Split, result: Result, queries: Ints) -> None:
        super().__init__(split, result.query_set, result.negatives)
        self.answers.wanted = np.isin(np.arange(len(self.answers.wanted)), queries)
        self.rows: dict[int, Floats] = {}

    def add_block(self, queries: Ints, scores: Floats, nan_is_absent: bool = False) -> None:
        for row in np.flatnonzero(self.answers.wanted[queries]):
            self.rows[int(queries[row])] = scores[row].copy()  # A view would keep the whole block alive.


def read_rows(split: Split, predictions: Any, result: Result, query_ids: list[int]) -> dict[int, Floats]:
    """By query id, in gallery order, NaN where absent. This is a second pass: only `result` tells which to keep."""
    if not isinstance(predictions, Predictions):
        matrix = as_matrix(predictions, "Scores")
        rows = np.searchsorted(ids_of_rows(split, len(matrix), result.query_set), query_ids)
        return dict(zip(query_ids, matrix[rows], strict=True))
    queries = split.query_rows(query_ids)
    kept = predictions.feed(lambda: _RowKeeper(split, result, queries), result.missing).rows
    return {query_id: kept[query] for query_id, query in zip(query_ids, queries.tolist(), strict=True)}
