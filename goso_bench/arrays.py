"""Array types, and crossings between Arrow and NumPy.

Arrow's own conversions import pandas, and its `cast` and `take` import pyarrow.compute: too slow for a small command.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goso_bench.errors import GosoError

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """View a null-free numeric or boolean column."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_boolean(column.type):
        return np.from_dlpack(column.cast(pa.uint8())).astype(bool)
    return np.from_dlpack(column)


def to_arrow(values: NDArray[Any], valid: Bools | None = None) -> pa.Array:
    """Wrap a flat numeric or boolean array. It is null where `valid` is false."""
    buffers = [None if valid is None else _buffer(valid), _buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _buffer(values: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(
        np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    )


def to_binary(values: Sequence[bytes]) -> pa.Array:
    return _cut(b"".join(values), np.array([len(value) for value in values], np.int64), pa.binary())


def to_strings(values: Sequence[str], rows: Ints | slice = slice(None)) -> pa.Array:
    """Those of `values` at `rows`."""
    lengths = np.array([len(value.encode()) for value in values], np.int64)
    return _cut("".join(np.array(values, object)[rows].tolist()).encode(), lengths[rows], pa.string())


def _cut(content: bytes, lengths: Ints, arrow_type: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(arrow_type, len(lengths), [None, _buffer(_offsets(lengths)), pa.py_buffer(content)])


def _offsets(lengths: Ints) -> Ints:
    if (total := int(lengths.sum())) >= 2**31:
        raise GosoError(f"A column would hold {total:,} bytes or numbers; the limit is 2**31 - 1. Use fewer images.")
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)


def to_lists(values: NDArray[Any], lengths: Ints) -> pa.Array:
    """Cut flat `values` into consecutive lists."""
    return pa.ListArray.from_arrays(to_arrow(_offsets(lengths)), to_arrow(values))


def from_lists(lists: pa.Array) -> tuple[Ints, NDArray[Any]]:
    """Flatten a list column into each element's row and its value."""
    return np.repeat(np.arange(len(lists)), np.diff(to_numpy(lists.offsets))), to_numpy(lists.flatten())


def in_blocks(values: Ints, size: int) -> list[Ints]:
    """Consecutive blocks of `size`; the last may be shorter."""
    return [values[start : start + size] for start in range(0, len(values), size)]


def run_starts(values: NDArray[Any]) -> Ints:
    """Where each run of equal neighbours begins."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return np.flatnonzero(starts)


class IdIndex:
    """Finds ids in an ascending array. A table on the low bits answers most, ten times faster than bisection."""

    def __init__(self, ids: Ints) -> None:
        self.ids = ids
        self._low_bits = (1 << min(20, len(ids).bit_length() + 7)) - 1
        self._table = np.zeros(self._low_bits + 1, np.int32)
        self._table[ids & self._low_bits] = np.arange(len(ids))

    def find(self, wanted: Ints) -> Ints:
        """Each wanted id's position, or -1."""
        if not len(self.ids):
            return np.full(len(wanted), -1)
        positions = self._table.take(wanted & self._low_bits).astype(np.intp)
        missed = np.flatnonzero(self.ids.take(positions) != wanted)
        nearest = np.searchsorted(self.ids[:-1], wanted[missed])
        positions[missed] = np.where(self.ids[nearest] == wanted[missed], nearest, -1)
        return positions
