"""Finding an opened split's pixels: in its tables, or under the data root."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from goso_bench.arrays import Ints, to_numpy
from goso_bench.data.image_sources import Folder, ImageSource
from goso_bench.errors import GosoError
from goso_bench.files import StrPath
from goso_bench.splits import tables
from goso_bench.splits.content import Crops
from goso_bench.splits.images import CutCrops, ImageColumn, Images, Photographs, StoredCrops
from goso_bench.splits.manifest import Manifest, read_manifest, read_sources
from goso_bench.splits.rules import digest

_TRAINING_TABLES = (tables.TRAIN_QUERIES, tables.TRAIN_GALLERY)


@dataclass(frozen=True)
class PixelAccess:
    folder: Path
    manifest: Manifest  # as it was when the split was opened
    root: StrPath | None  # in place of the one that the build recorded

    def photographs(self, table: tables.TableName, ids: Ints) -> Photographs:
        records = tables.read_columns(self.folder, table, ["file_name", "width", "height"])
        sizes = np.column_stack([to_numpy(records["width"]), to_numpy(records["height"])])
        origin = self._embedded(table) or self._source(table)
        return Photographs(ids, records["file_name"].to_pylist(), sizes, origin, self.manifest.exif)

    def crops(self, table: tables.TableName, ids: Ints, crops: Crops, photographs: Callable[[], Photographs]) -> Images:
        if column := self._embedded(table):
            return StoredCrops(ids, column)
        return CutCrops(ids, photographs(), crops.images, crops.boxes, self._masks(table))

    def rules(self, crops: tables.TableName) -> list[str]:
        rules = ["exif:apply"] * (self.manifest.exif == "apply")
        return [*rules, f"masks:{digest(*masks)}"] if (masks := self._masks(crops)) else rules

    def _masks(self, crops: tables.TableName) -> list[str] | None:
        if self.manifest.crop != "mask":
            return None
        return list(tables.read_columns(self.folder, crops, ["mask"])["mask"].to_pylist())

    def _embedded(self, table: tables.TableName) -> ImageColumn | None:
        if read_manifest(self.folder) != self.manifest:  # Its new pixels would be paired with the old ids.
            raise GosoError(f"{self.folder} was rebuilt while in use. Open the split again.")
        embedded = self.manifest.images in (("all",) if table in _TRAINING_TABLES else ("all", "test"))
        return ImageColumn(self.folder / tables.file_name(table)) if embedded else None

    def _source(self, table: tables.TableName) -> ImageSource:
        if self.root is not None:
            return Folder(str(Path(self.root).resolve()))
        sources = read_sources(self.folder)
        source = sources.train if table in _TRAINING_TABLES else sources.test
        if source is None:
            raise GosoError(f"{self.folder} does not embed these images. Give the folder that holds them with --root.")
        return source
