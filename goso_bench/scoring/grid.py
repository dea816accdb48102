"""Rows of scores that fill up pair by pair."""

from typing import Any

import numpy as np

from goso_bench.arrays import Floats, Ints
from goso_bench.scoring.ranking import nan_error
from goso_bench.scoring.scorer import Scorer


class Grid:
    """Queries × gallery, NaN where no row has come. A row's own NaN, allowed for an unjudged pair, becomes 0."""

    def __init__(self, scorer: Scorer, queries: Ints, dtype: np.dtype[Any], scores: Floats | None = None) -> None:
        self._scorer, self.queries = scorer, queries
        self.scores = (
            np.full((len(queries), len(scorer.split.gallery_ids)), np.nan, dtype) if scores is None else scores
        )

    def part(self, rows: Ints) -> Grid:
        return Grid(self._scorer, self.queries[rows], self.scores.dtype, self.scores[rows])

    def put(self, cells: Ints, scores: Floats) -> int:
        if (is_nan := np.isnan(scores)).any():
            rows, columns = np.divmod(cells[is_nan], self.scores.shape[1])
            counted = self._scorer.answers.wanted[self.queries[rows]]
            if (counted := counted & self._scorer.ranker.is_judged(self.queries[rows], columns)).any():
                raise nan_error(self.pair_name(cells[is_nan][counted][0]))
            scores = np.where(is_nan, 0, scores)
        self.scores.reshape(-1)[cells] = scores
        return len(cells)

    def filled(self) -> int:
        return self.scores.size - int(np.count_nonzero(np.isnan(self.scores)))

    def first_absent(self) -> str | None:
        wanted = self._scorer.answers.wanted[self.queries]
        grid = self if wanted.all() else self.part(np.flatnonzero(wanted))
        return self._scorer.ranker.first_nan(grid.queries, grid.scores)

    def pair_name(self, cell: int) -> str:
        row, column = divmod(cell, self.scores.shape[1])
        return self._scorer.ranker.pair_name(self.queries[row], column)
