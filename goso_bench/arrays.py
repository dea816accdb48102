"""Array types, and crossings between Arrow and NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """View a null-free numeric or boolean column. Arrow's own `to_numpy` imports pandas, which doubles start-up."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_boolean(column.type):
        return np.from_dlpack(column.cast(pa.uint8())).astype(bool)
    return np.from_dlpack(column)


def to_arrow(values: NDArray[Any], valid: Bools | None = None) -> pa.Array:
    """Wrap a flat numeric or boolean array, again without pandas. It is null where `valid` is false."""
    if values.dtype == bool:
        return to_arrow(values.view(np.uint8), valid).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [bitmap, buffer])


def to_binary(values: Sequence[bytes]) -> pa.Array:
    """`pa.array` on a Python list imports pandas too."""
    offsets = np.cumsum([0, *map(len, values)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.large_binary(), len(values), buffers).cast(pa.binary())


def to_strings(values: Sequence[str]) -> pa.Array:
    return to_binary([value.encode() for value in values]).view(pa.string())


def to_lists(values: NDArray[Any], lengths: Ints) -> pa.Array:
    """Cut flat `values` into consecutive lists."""
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pa.ListArray.from_arrays(to_arrow(offsets), to_arrow(values))


def from_lists(column: pa.ChunkedArray) -> tuple[Ints, NDArray[Any]]:
    """Flatten a list column into each element's row and its value."""
    lists = column.combine_chunks()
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
