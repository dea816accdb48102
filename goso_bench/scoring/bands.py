"""Sorting a matrix's cells into bands through a temporary file, so that a table is read once however many there are."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from goso_bench.arrays import Floats, Ints, run_starts
from goso_bench.errors import GosoError

# Each call reads them anew: batches of places in a flattened matrix, and their scores.
Cells = Callable[[], Iterator[tuple[Ints, Floats]]]


class _Piece(NamedTuple):
    start: int
    rows: int
    record: np.dtype[Any]


def in_bands(cells: Cells, band_count: int, band_cells: int) -> Iterator[Cells]:
    """Each band's cells, numbered from its own start."""
    if band_count == 1:
        yield cells
        return
    try:
        with tempfile.TemporaryFile() as file:
            for pieces in _write(file, cells, band_count, band_cells):
                yield partial(_read, file, pieces)
    except OSError as error:
        raise GosoError(
            f"The predictions cannot be sorted in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a larger "
            "disk, or keep each query's rows together."
        ) from None


def _write(file: IO[bytes], cells: Cells, band_count: int, band_cells: int) -> list[list[_Piece]]:
    pieces: list[list[_Piece]] = [[] for _ in range(band_count)]
    for numbers, scores in cells():
        bands, within = np.divmod(numbers, band_cells)
        records = np.empty(len(scores), [("cell", np.min_scalar_type(band_cells)), ("score", scores.dtype)])
        records["cell"], records["score"] = within, scores
        order = np.argsort(bands.astype(np.min_scalar_type(band_count)), kind="stable")
        for rows in filter(len, np.split(order, run_starts(bands[order]))):
            pieces[bands[rows[0]]].append(_Piece(file.tell(), len(rows), records.dtype))
            file.write(records.take(rows).tobytes())
    file.flush()
    return pieces


def _read(file: IO[bytes], pieces: list[_Piece]) -> Iterator[tuple[Ints, Floats]]:
    for start, rows, record in pieces:
        file.seek(start)
        records = np.frombuffer(file.read(rows * record.itemsize), record)
        yield records["cell"].astype(np.intp), records["score"]
