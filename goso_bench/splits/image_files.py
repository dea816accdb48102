"""The files that go into a split's image columns."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import IO

import numpy as np

from goso_bench.arrays import Ints, run_starts
from goso_bench.data.pixels import encode_losslessly
from goso_bench.parallel import thread_map
from goso_bench.progress import Progress
from goso_bench.splits.images import CutCrops, Photographs


class ImageFiles:
    """Decoding is most of a build's time, so a photograph is decoded once: that gives its crops, and checks it."""

    def __init__(self, photographs: Photographs, crops: CutCrops, sources: Ints) -> None:
        """`sources` has each crop's position among the photographs."""
        self._photographs, self._crops, self._sources = photographs, crops, sources
        self._by_photograph = np.argsort(sources, kind="stable")
        self._checked = np.zeros(len(photographs), bool)
        self._spooled: dict[int, tuple[int, int]] = {}  # each crop's start and length

    def of_photographs(self) -> Iterator[bytes]:
        def read(position: int) -> bytes:
            return self._photographs.file_bytes(position, check=not self._checked[position])

        return thread_map(read, range(len(self._photographs)))

    def of_crops(self, rows: Ints, spool: IO[bytes]) -> Iterator[bytes]:
        """Crops that are wanted in another order than their photographs' wait in `spool`, a temporary file."""
        if np.array_equal(rows, self._by_photograph):
            return self._cut()
        if not self._spooled:
            self._fill(spool)
        return (_read(spool, *self._spooled[row]) for row in rows.tolist())

    def _fill(self, spool: IO[bytes]) -> None:
        spool.seek(0, os.SEEK_END)
        with Progress("Cutting crops", len(self._crops)) as progress:
            for row, content in zip(self._by_photograph.tolist(), self._cut(), strict=True):
                self._spooled[row] = spool.tell(), spool.write(content)
                progress.advance()

    def _cut(self) -> Iterator[bytes]:
        def cut(rows: Ints) -> list[bytes]:
            source = int(self._sources[rows[0]])
            photograph = self._photographs[source]
            self._checked[source] = True
            return [encode_losslessly(self._crops.cut_from(photograph, row)) for row in rows.tolist()]

        groups = np.split(self._by_photograph, run_starts(self._sources[self._by_photograph]))[1:]
        return chain.from_iterable(thread_map(cut, groups))


def _read(spool: IO[bytes], start: int, length: int) -> bytes:
    spool.seek(start)
    return spool.read(length)
