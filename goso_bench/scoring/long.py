"""Assembling rows of scores from a table with one pair a row, in bounded memory."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from goso_bench.arrays import Bools, Floats, Ints, in_blocks, run_starts
from goso_bench.errors import GosoError
from goso_bench.parallel import thread_map
from goso_bench.scoring.bands import Cells, in_bands
from goso_bench.scoring.columns import id_values, number_values
from goso_bench.scoring.grid import Grid
from goso_bench.scoring.result import Missing
from goso_bench.scoring.scorer import Scorer

LONG = ("query_id", "image_id", "score")
BATCH_ROWS = 1 << 19
BAND_BYTES = 1 << 29


class _Pairs(NamedTuple):
    query_ids: Ints
    image_ids: Ints
    scores: Floats

    def part(self, rows: slice) -> _Pairs:
        return _Pairs(self.query_ids[rows], self.image_ids[rows], self.scores[rows])


class _Scattered(Exception):
    """A query's rows may go on elsewhere in the table."""


class LongReader:
    def __init__(
        self, batches: Callable[[int], Iterator[pa.RecordBatch]], dtype: np.dtype[Any], missing: Missing
    ) -> None:
        self._batches, self._dtype, self._missing = batches, dtype, missing

    def feed_if_grouped(self, scorer: Scorer) -> bool:
        """One pass, for the usual table that has each query's rows together. False if this one turns out not to."""
        try:
            for _ in thread_map(lambda pairs: self._feed_whole_queries(scorer, *pairs), self._whole_queries(scorer)):
                pass
        except _Scattered:
            return False
        return True

    def feed_in_bands(self, scorer: Scorer) -> None:
        """Any order: the scores of one band of queries at a time fit BAND_BYTES."""
        split, width = scorer.split, len(scorer.split.gallery_ids)
        wanted = np.flatnonzero(scorer.answers.wanted)
        first_cells = np.full(len(split.truth.query_ids), -width)
        first_cells[wanted] = np.arange(len(wanted)) * width
        given = np.zeros(len(first_cells), bool)

        def locate(pairs: _Pairs) -> tuple[Ints, Floats]:
            rows = split.query_rows(pairs.query_ids)
            given[rows] = True
            cells = first_cells.take(rows) + split.gallery_columns(pairs.image_ids)
            return (cells, pairs.scores) if cells.min() >= 0 else (cells[cells >= 0], pairs.scores[cells >= 0])

        band_rows = max(1, BAND_BYTES // (width * self._dtype.itemsize))
        bands = in_blocks(wanted, band_rows)
        parts = in_bands(
            lambda: thread_map(locate, self._bounded_pairs(len(given) * width)), len(bands), band_rows * width
        )
        for queries, cells in zip(bands, parts, strict=True):
            self._feed_band(scorer, queries, cells, given)

    def _bounded_pairs(self, pair_count: int) -> Iterator[_Pairs]:
        """Up to twice the split's pairs, so that a table that is given twice gets to have a repeat named."""
        rows = 0
        for pairs in self._pairs():
            if (rows := rows + len(pairs.scores)) > 2 * pair_count:
                raise GosoError(
                    f"The predictions have far more rows than the split's {pair_count:,} pairs. Keep one each."
                )
            yield pairs

    def _pairs(self) -> Iterator[_Pairs]:
        for batch in self._batches(BATCH_ROWS):
            yield _Pairs(
                id_values(batch["query_id"], "query_id"),
                id_values(batch["image_id"], "image_id"),
                number_values(batch["score"], "score"),
            )

    def _whole_queries(self, scorer: Scorer) -> Iterator[tuple[Ints, Ints, list[_Pairs]]]:
        """Queries, their numbers of rows, and those rows. A batch's last query waits for the next batch."""
        seen = np.zeros(len(scorer.split.truth.query_ids), bool)
        waiting: list[_Pairs] = []

        def whole(ids: Ints, lengths: Ints, parts: list[_Pairs]) -> tuple[Ints, Ints, list[_Pairs]]:
            queries, before = scorer.split.query_rows(ids), np.count_nonzero(seen)
            seen[queries] = True
            if np.count_nonzero(seen) != before + len(queries):
                raise _Scattered
            return queries, lengths, parts

        def waiting_query() -> tuple[Ints, Ints]:
            return waiting[0].query_ids[:1], np.array([sum(len(part.scores) for part in waiting)])

        for pairs in self._pairs():
            starts = run_starts(pairs.query_ids)
            if waiting and waiting[0].query_ids[0] == pairs.query_ids[0]:
                starts = starts[1:]
                waiting.append(pairs.part(slice(starts[0] if len(starts) else None)))
                if waiting_query()[1][0] > len(scorer.split.gallery_ids):
                    raise _Scattered
            if len(starts):
                ids, lengths = pairs.query_ids[starts[:-1]], np.diff(starts)
                if waiting:
                    ids, lengths = (np.concatenate(both) for both in zip(waiting_query(), (ids, lengths), strict=True))
                yield whole(ids, lengths, [*waiting, pairs.part(slice(starts[0], starts[-1]))])
                waiting = [pairs.part(slice(starts[-1], None))]
        if waiting:
            yield whole(*waiting_query(), waiting)

    def _feed_whole_queries(self, scorer: Scorer, queries: Ints, lengths: Ints, parts: list[_Pairs]) -> None:
        gallery_ids, width = scorer.split.gallery_ids, len(scorer.split.gallery_ids)
        image_ids = np.concatenate([part.image_ids for part in parts])
        scores = np.concatenate([part.scores for part in parts], dtype=self._dtype)
        if (lengths == width).all() and (image_ids.reshape(-1, width) == gallery_ids).all():
            scorer.add_block(queries, scores.reshape(-1, width))  # a flattened matrix
            return
        columns, bounds = scorer.split.gallery_columns(image_ids), np.concatenate([[0], np.cumsum(lengths)])
        for start in range(0, len(queries), scorer.block_rows):
            block = slice(start, min(start + scorer.block_rows, len(queries)))
            rows = slice(bounds[block.start], bounds[block.stop])
            grid = Grid(scorer, queries[block], self._dtype)
            cells = np.repeat(np.arange(len(grid.queries)) * width, lengths[block]) + columns[rows]
            if grid.put(cells, scores[rows]) != grid.filled() or (self._missing == "error" and grid.first_absent()):
                raise _Scattered  # The pass in bands sees the whole table, and can say what is wrong.
            scorer.add_block(grid.queries, grid.scores, nan_is_absent=True)

    def _feed_band(self, scorer: Scorer, queries: Ints, cells: Cells, given: Bools) -> None:
        """`given` marks the queries that have a row, once `cells` has been read."""
        grid = Grid(scorer, queries, self._dtype)
        if sum(thread_map(lambda batch: grid.put(*batch), cells())) != grid.filled():
            cell = _first_repeat((batch[0] for batch in cells()), grid.scores.size)
            raise GosoError(f"The pair of {grid.pair_name(cell)} has more than one row. Keep one.")

        def feed(start: int) -> None:
            block = grid.part(np.flatnonzero(given[queries[start : start + scorer.block_rows]]) + start)
            if self._missing == "error" and (pair := block.first_absent()):
                raise GosoError(
                    f"There is no score for {pair}. Score every judged pair, or, for top-k results, "
                    "rank the absent ones last with --missing last."
                )
            scorer.add_block(block.queries, block.scores, nan_is_absent=True)

        for _ in thread_map(feed, range(0, len(queries), scorer.block_rows)):
            pass


def _first_repeat(batches_of_cells: Iterator[Ints], cell_count: int) -> int:
    seen = np.zeros(cell_count, bool)
    for cells in map(np.sort, batches_of_cells):
        if len(repeated := np.concatenate([cells[seen[cells]], cells[1:][np.diff(cells) == 0]])):
            return int(repeated[0])
        seen[cells] = True
    raise GosoError("The predictions changed while they were read. Score them again.")
