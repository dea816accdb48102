"""A split's pixels, as sequences of RGB images that carry no labels."""

import copy
import hashlib
import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self, overload

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from goso_bench.arrays import Bools, Ints
from goso_bench.data import pixels
from goso_bench.data.image_sources import ImageSource
from goso_bench.errors import GosoError
from goso_bench.parallel import thread_map
from goso_bench.progress import Progress
from goso_bench.splits.tables import reading_table
lazy from goso_bench.data.masks import crop_with_mask


class Images(Sequence[Image.Image]):
    """Decoded when asked for. Safe to read from threads and from a DataLoader's workers."""

    def __init__(self, ids: Ints) -> None:
        self.ids = ids
        self._rows: Ints = np.arange(len(ids))

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, index: int) -> Image.Image: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Image.Image | Self:
        return self.subset(index) if isinstance(index, slice) else self._decode(int(self._rows[index]))

    def __iter__(self) -> Iterator[Image.Image]:
        return thread_map(self._decode, self._rows.tolist())

    def batches(self, size: int = 32) -> Iterator[list[Image.Image]]:
        """Consecutive lists of images, with progress."""
        self.prepare()
        with Progress("Images", len(self)) as progress:
            for start in range(0, len(self), size):
                batch = list(self[start : start + size])
                yield batch
                progress.advance(len(batch))

    def subset(self, positions: Ints | Bools | slice) -> Self:
        chosen = copy.copy(self)
        chosen.ids, chosen._rows = self.ids[positions], self._rows[positions]
        return chosen

    @abstractmethod
    def digests(self) -> list[str]:
        """A SHA-256 for each image, over what its pixels are made from. A photograph's is that of its file."""

    def pixel_keys(self, digests: Sequence[str]) -> list[str]:
        """From their `digests`, names that differ wherever the decoded pixels may."""
        return list(digests)

    @abstractmethod
    def prepare(self) -> None:
        """Download what is to be downloaded, and fail now if an image is missing."""

    @abstractmethod
    def _decode(self, row: int) -> Image.Image: ...

    def _hash_each(self, read: Callable[[int], bytes]) -> list[str]:
        self.prepare()
        digests = []
        with Progress("Hashing images", len(self)) as progress:
            for digest in thread_map(lambda row: hashlib.sha256(read(row)).hexdigest(), self._rows.tolist()):
                digests.append(digest)
                progress.advance()
        return digests


class Photographs(Images):
    """Whole images, from a table's `image` column or from the data root."""

    def __init__(
        self,
        ids: Ints,
        paths: Sequence[str],
        sizes: Ints,
        origin: ImageColumn | ImageSource,
        exif: pixels.ExifRule | None,
    ) -> None:
        super().__init__(ids)
        self._paths, self._sizes, self._origin, self._exif = paths, sizes, origin, exif

    @property
    def file_names(self) -> list[str]:
        return [self._paths[row] for row in self._rows]

    def file_bytes(self, position: int, check: bool) -> bytes:
        """With `check`, only once they are known to decode."""
        row = int(self._rows[position])
        content = self._read(row)
        if check:
            self._from_bytes(content, row)
        return content

    def prepare(self) -> None:
        if not isinstance(self._origin, ImageColumn):
            self._origin.prepare(self.file_names)

    def _read(self, row: int) -> bytes:
        origin = self._origin
        return origin.read(row) if isinstance(origin, ImageColumn) else origin.read(self._paths[row])

    def _from_bytes(self, content: bytes, row: int) -> Image.Image:
        width, height = self._sizes[row].tolist()
        return pixels.decode(content, self._paths[row], (width, height), self._exif)

    def _decode(self, row: int) -> Image.Image:
        return self._from_bytes(self._read(row), row)

    def digests(self) -> list[str]:
        return self._hash_each(self._read)

    def pixel_keys(self, digests: Sequence[str]) -> list[str]:
        # The recorded size and the rule decide whether an EXIF rotation applies.
        rule, sizes = "-exif" * (self._exif == "apply"), self._sizes[self._rows].tolist()
        return [f"{digest}-{width}x{height}{rule}" for digest, (width, height) in zip(digests, sizes, strict=True)]


class CutCrops(Images):
    """Crops cut from their photographs."""

    def __init__(
        self, ids: Ints, photographs: Photographs, images: Ints, boxes: Ints, masks: Sequence[str] | None
    ) -> None:
        super().__init__(ids)
        self._photographs, self._images, self._boxes, self._masks = photographs, images, boxes, masks
        # Training crops come photograph by photograph.
        self._last_decoded: tuple[int, Image.Image] | None = None

    def prepare(self) -> None:
        self._photographs.subset(np.unique(self._images[self._rows])).prepare()

    def _decode(self, row: int) -> Image.Image:
        position, last = int(self._images[row]), self._last_decoded
        photograph = last[1] if last and last[0] == position else self._photographs[position]
        self._last_decoded = position, photograph
        return self.cut_from(photograph, row)

    def cut_from(self, photograph: Image.Image, row: int) -> Image.Image:
        x0, y0, x1, y1 = self._boxes[row].tolist()
        if self._masks is None:
            return photograph.crop((x0, y0, x1, y1))
        return crop_with_mask(photograph, (x0, y0, x1, y1), self._masks[row])

    def digests(self) -> list[str]:
        used = self._photographs.subset(np.unique(self._images[self._rows]))
        source_digests = dict(zip(used._rows.tolist(), used.digests(), strict=True))  # once for all its crops
        return [self._digest(row, source_digests) for row in self._rows.tolist()]

    def _digest(self, row: int, source_digests: Mapping[int, str]) -> str:
        photographs, position = self._photographs, self._images[row]
        source = int(photographs._rows[position])
        frame = photographs._sizes[source].tolist(), photographs._exif
        recipe = source_digests[source], frame, self._boxes[row].tolist(), self._masks and self._masks[row]
        return hashlib.sha256(repr(recipe).encode()).hexdigest()


class StoredCrops(Images):
    """Crops from a table's `image` column."""

    def __init__(self, ids: Ints, column: ImageColumn) -> None:
        super().__init__(ids)
        self._column = column

    def prepare(self) -> None:
        """They are in the split."""

    def _decode(self, row: int) -> Image.Image:
        return pixels.decode(self._column.read(row), f"in row {row} of {self._column.path}")

    def digests(self) -> list[str]:
        return self._hash_each(self._column.read)


class ImageColumn:
    """Random access to the images of a Parquet file, a small row group at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self._version = path.resolve(), _version(path)
        with reading_table(path):
            metadata = pq.read_metadata(self.path)
        self._starts = np.cumsum([0] + [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)])

    def read(self, row: int) -> bytes:
        group = int(np.searchsorted(self._starts, row, "right")) - 1
        images = _read_row_group(self.path, self._version, os.getpid(), group)
        return bytes(images[row - int(self._starts[group])].as_py())


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


@lru_cache(maxsize=8)
def _open(path: Path, version: tuple[int, int], process: int) -> tuple[pq.ParquetFile, threading.Lock]:
    if _version(path) != version:
        raise GosoError(f"{path} was rebuilt while in use. Open the split again.")
    return pq.ParquetFile(path, pre_buffer=False), threading.Lock()


@lru_cache(maxsize=8)
def _read_row_group(path: Path, version: tuple[int, int], process: int, group: int) -> pa.Array:
    file, lock = _open(path, version, process)
    with lock, reading_table(path):
        return file.read_row_group(group, ["image.bytes"], use_threads=False)["image"].combine_chunks().field("bytes")
