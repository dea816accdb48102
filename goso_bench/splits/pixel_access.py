"""Finding an opened split's pixels: in its tables, or under the data root."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from goso_bench.arrays import Ints, to_numpy
from goso_bench.data.image_sources import Folder, ImageSource
from goso_bench.errors import GosoError
from goso_bench.files import StrPath
from goso_bench.splits import tables
from goso_bench.splits.content import Crops
from goso_bench.splits.images import CutCrops, ImageColumn, Images, Photographs, StoredCrops
from goso_bench.splits.manifest import read_manifest, read_sources
from goso_bench.splits.split import Split


def open_photographs(split: Split, table: tables.TableName, ids: Ints, root: StrPath | None) -> Photographs:
    records = tables.read_columns(split.folder, table, ["file_name", "width", "height"])
    sizes = np.column_stack([to_numpy(records["width"]), to_numpy(records["height"])])
    origin = _embedded(split, table) or _source(split, table, root)
    return Photographs(ids, records["file_name"].to_pylist(), sizes, origin, split.manifest.exif)


def open_crops(
    split: Split, table: tables.TableName, ids: Ints, crops: Crops, photographs: Callable[[], Photographs]
) -> Images:
    if column := _embedded(split, table):
        return StoredCrops(ids, column)
    masks = None
    if split.manifest.crop == "mask":
        masks = tables.read_columns(split.folder, table, ["mask"])["mask"].to_pylist()
    return CutCrops(ids, photographs(), crops.images, crops.boxes, masks)


def _is_training(table: tables.TableName) -> bool:
    return table in (tables.TRAIN_QUERIES, tables.TRAIN_GALLERY)


def _embedded(split: Split, table: tables.TableName) -> ImageColumn | None:
    if read_manifest(split.folder) != split.manifest:  # Its new pixels would be paired with the old ids.
        raise GosoError(f"{split.folder} was rebuilt while in use. Open the split again.")
    embedded = split.manifest.images in (("all",) if _is_training(table) else ("all", "test"))
    return ImageColumn(split.folder / tables.file_name(table)) if embedded else None


def _source(split: Split, table: tables.TableName, root: StrPath | None) -> ImageSource:
    if root is not None:
        return Folder(str(Path(root).resolve()))
    sources = read_sources(split.folder)
    source = sources.train if _is_training(table) else sources.test
    if source is None:
        raise GosoError(f"{split.folder} does not embed these images. Give the folder that holds them with --root.")
    return source
