"""Writing wide predictions, whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from goso_bench.arrays import to_arrow, to_lists
from goso_bench.errors import GosoError
from goso_bench.files import StrPath, replacing
from goso_bench.scoring.description import Description
from goso_bench.scoring.matrices import Answers, as_matrix, checked_block, ids_of_rows
from goso_bench.scoring.ranking import Ranker, nan_error
from goso_bench.scoring.stamp import stamp_metadata
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split, as_split

_ROW_GROUP_CELLS = 1 << 22


class PredictionsWriter:
    """From `predictions_writer`."""

    def __init__(self, path: StrPath, split: Split, queries: QuerySet | None, description: Description | None) -> None:
        self._path, self._split, self._metadata = path, split, stamp_metadata(split, description)
        self.answers, self._ranker = Answers(split, queries), Ranker(split.truth, "judged")
        self._file: pq.ParquetWriter | None = None

    def add(self, query_ids: Any, scores: Any) -> None:
        """`scores` has a row for each of `query_ids`, in gallery order; NaN will do for a pair that is not judged."""
        queries, matrix = checked_block(self._split, query_ids, scores)
        self.answers.check_new(queries)
        group_rows = max(1, _ROW_GROUP_CELLS // matrix.shape[1])
        for start in range(0, len(queries), group_rows):
            rows, block = queries[start : start + group_rows], matrix[start : start + group_rows]
            if pair := self._ranker.first_nan(rows, block):
                raise nan_error(pair)
            values = block.astype(np.float32 if block.itemsize <= 4 else np.float64, copy=False).ravel()
            ids = self._split.truth.query_ids[rows]
            self._write(
                pa.table({"query_id": to_arrow(ids), "scores": to_lists(values, np.full(len(ids), block.shape[1]))})
            )
            self.answers.record(rows)

    def _write(self, table: pa.Table) -> None:
        if self._file is None:
            schema = table.schema.with_metadata(self._metadata)
            self._file = pq.ParquetWriter(self._path, schema, use_dictionary=False, write_statistics=False)
        if not table.schema.equals(self._file.schema):
            raise GosoError(
                "Blocks of scores came in different precisions. Give them all as float32 or all as float64."
            )
        self._file.write_table(table)

    def close(self) -> None:
        if self._file:
            self._file.close()


@contextmanager
def predictions_writer(
    path: StrPath, split: Split | StrPath, queries: QuerySet | None = None, description: Description | None = None
) -> Iterator[PredictionsWriter]:
    """Write block by block. The file replaces `path` only once every query of the set has come."""
    with replacing(path) as partial:
        writer = PredictionsWriter(partial, as_split(split), queries, description)
        try:
            yield writer
        finally:
            writer.close()
        writer.answers.complete_set()


def write_predictions(
    path: StrPath, split: Split | StrPath, scores: Any, description: Description | None = None
) -> None:
    """Write a queries × gallery array or tensor, for the small or the large set."""
    split, matrix = as_split(split), as_matrix(scores, "Scores")
    with predictions_writer(path, split, description=description) as writer:
        writer.add(ids_of_rows(split, len(matrix), None), matrix)
