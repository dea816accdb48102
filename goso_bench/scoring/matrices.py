"""Score matrices as callers hand them over, and the query set that they answer."""

from typing import Any

import numpy as np

from goso_bench.arrays import Bools, Floats, Ints
from goso_bench.errors import GosoError, some_of
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split


def as_array(values: Any) -> Any:
    """A NumPy array from anything array-like, a torch tensor on any device included."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_array(row) for row in values]
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bfloat16.
            values = values.float()
    if hasattr(values, "filled"):  # A masked array, whose mask `asarray` would drop.
        values = values.astype(np.result_type(values.dtype, np.float16)).filled(np.nan)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise GosoError(f"The rows are not all of one length ({error}).") from None


def as_matrix(values: Any, what: str) -> Floats:
    """Floats with the same order and ties as `values`."""
    matrix = as_array(values)
    if matrix.ndim != 2 or not np.can_cast(matrix.dtype, np.longdouble):
        raise GosoError(f"{what} must be a matrix of real numbers, not {matrix.dtype} of shape {matrix.shape}.")
    if matrix.dtype.kind in "iu" and max(int(matrix.max(initial=0)), -int(matrix.min(initial=0))) > 2**53:
        raise GosoError(f"{what} hold integers beyond 2**53, which floats cannot tell apart. Scale them down.")
    floats: Floats = matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64)
    return floats


def checked_block(split: Split, query_ids: Any, scores: Any) -> tuple[Ints, Floats]:
    """The queries' positions in the large set, and their scores."""
    queries, array = split.query_rows(as_array(query_ids)), as_array(scores)
    matrix = as_matrix(array[None] if array.ndim == 1 else array, "Scores")
    expected = (len(queries), len(split.gallery_ids))
    if matrix.shape != expected:
        raise GosoError(f"The scores have shape {matrix.shape}; {split} needs {expected}: queries × gallery images.")
    return queries, matrix


def ids_of_rows(split: Split, row_count: int, query_set: QuerySet | None) -> Ints:
    """The queries that a matrix without ids answers, told by its number of rows."""
    large, small = split.query_ids("large"), split.query_ids("small")
    if row_count == len(large):
        return large
    if row_count == len(small) and query_set != "large":
        return small
    raise GosoError(
        f"There are {row_count:,} rows, but {split} has {len(small):,} queries in its small set and {len(large):,} in "
        f"its large one. Give one row for each query of the {query_set or 'small or the large'} set."
    )


class Answers:
    """Which queries have come so far."""

    def __init__(self, split: Split, query_set: QuerySet | None) -> None:
        self._split, self._asked = split, query_set
        self.wanted: Bools = np.isin(split.truth.query_ids, split.query_ids(query_set or "large"), assume_unique=True)
        self._given = np.zeros(len(self.wanted), bool)

    def check_new(self, queries: Ints) -> None:
        ordered = np.sort(queries)
        repeated = np.concatenate([ordered[1:][ordered[1:] == ordered[:-1]], queries[self._given[queries]]])
        if len(repeated):
            ids = self._split.truth.query_ids[np.unique(repeated)]
            raise GosoError(f"Query {some_of(ids, 3)} has scores twice. Give each query one row.")

    def record(self, queries: Ints) -> None:
        self._given[queries] = True

    def complete_set(self) -> QuerySet:
        """The set that was asked for, or else the one that the ids tell. An absent query is an error."""
        truth = self._split.truth
        beyond_small = self._given[~truth.in_small_set].any() or truth.in_small_set.all()
        query_set = self._asked or ("large" if beyond_small else "small")
        rows = truth.rows_of(query_set)
        if len(absent := rows[~self._given[rows]]):
            has_small = self._given[truth.in_small_set].all()
            raise GosoError(
                f"{len(absent):,} of the {len(rows):,} queries in the {query_set} set of {self._split} have no scores: "
                f"{some_of(truth.query_ids[absent], 3)}. Score every query"
                + (", or score the small set with --queries small." if has_small else ".")
            )
        return query_set
