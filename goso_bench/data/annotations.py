"""Reading a COCO- or LVIS-format file into arrays."""

import codecs
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from goso_bench.arrays import Bools, Floats, IdIndex, Ints
from goso_bench.data.image_sources import clean_path
from goso_bench.errors import GosoError, some_of

MAX_IMAGE_SIDE = 1_000_000
_BOXES_THAT_SHOW_A_FORMAT = 10


class Category(msgspec.Struct, gc=False):
    id: int
    name: str
    image_count: int | None = None


class ImageRecord(msgspec.Struct, gc=False):
    id: int
    file_name: str | None = None
    coco_url: str | None = None
    width: int | None = None
    height: int | None = None
    neg_category_ids: list[int] | None = None

    def url_path(self) -> str:
        return "/".join((self.coco_url or "").rsplit("/", 2)[-2:])


class _Box(msgspec.Struct, gc=False):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool | int | None = None


class _BoxWithMask(_Box, gc=False):
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class _File[AnyBox: _Box](msgspec.Struct):
    images: list[ImageRecord]
    annotations: list[AnyBox]
    categories: list[Category]


@dataclass(frozen=True)
class Annotations:
    """One file, images in ascending id. Each `box_*` array has an element per annotation."""

    name: str
    categories: list[Category]
    image_ids: Ints
    paths: list[str]
    sizes: Ints  # width and height; 0 where the record has none
    box_images: Ints  # positions in image_ids
    box_category_ids: Ints
    boxes: Floats  # x, y, w, h
    box_crowds: Bools
    box_segmentations: Sequence[msgspec.Raw]  # empty unless asked for
    negatives: tuple[Ints, Ints] | None  # image positions and category ids; None unless the file is federated


def parse_annotations(
    content: bytes, name: str, path_of: Callable[[ImageRecord], str | None], with_masks: bool = False
) -> Annotations:
    """`path_of` gives a record's path below the data root. Polygons are skipped unless `with_masks`."""
    shape: Any = _File[_BoxWithMask] if with_masks else _File[_Box]
    start = len(codecs.BOM_UTF8) * content.startswith(codecs.BOM_UTF8)
    try:
        file = msgspec.json.decode(memoryview(content)[start:], type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise GosoError(f"{name} is not in COCO or LVIS format: {error}.") from None
    except RecursionError:
        raise GosoError(f"{name} is not in COCO or LVIS format: its JSON is nested too deeply.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        # Python's `json` writes NaN and Infinity, which JSON lacks, and a byte's number alone would not show that.
        place = re.search(r"\(byte (\d+)\)", str(error))
        found = f" It goes on {content[start + int(place[1]) :][:20].decode(errors='replace')!r}." if place else ""
        raise GosoError(f"{name} is not whole, valid JSON in UTF-8: {error}.{found} Export it again.") from None
    del content
    try:
        return _to_arrays(file, name, path_of, with_masks)
    except OverflowError:
        raise GosoError(f"{name} has an id or a size that does not fit 64 bits. Renumber it.") from None


def check_box_format(file: Annotations) -> None:
    """Refuse fractions, and corners, which would make a split of the wrong crops. It needs the images' sizes."""
    if len(file.boxes) < _BOXES_THAT_SHOW_A_FORMAT:
        return
    starts, extents, fix = file.boxes[:, :2], file.boxes[:, 2:], "Write each as x, y, width, height in pixels."
    if 0 < file.boxes.max() <= 1:
        raise GosoError(f"The boxes of {file.name} look like fractions of the image: none has a value above 1. {fix}")
    if (extents >= starts).all():
        edges = file.sizes[file.box_images] + 2  # Tools round outward.
        if (extents <= edges).all() and (outside := (starts + extents > edges).any(axis=1).mean()) > 0.2:
            raise GosoError(
                f"The boxes of {file.name} look like corners, x0, y0, x1, y1: all fit their images that way, and "
                f"{outside:.0%} would otherwise leave them. {fix}"
            )


def _to_arrays(
    file: _File[Any], name: str, path_of: Callable[[ImageRecord], str | None], with_masks: bool
) -> Annotations:
    images = sorted(file.images, key=attrgetter("id"))
    categories = sorted(file.categories, key=attrgetter("id"))
    image_ids, category_ids = _unique_ids(images, "image", name), _unique_ids(categories, "category", name)

    records = file.annotations
    box_category_ids = _column(records, "category_id")
    _positions(category_ids, box_category_ids, f"{name} has annotations of category")
    boxes = np.fromiter(chain.from_iterable(map(attrgetter("bbox"), records)), np.float64, 4 * len(records))
    if not np.isfinite(boxes).all():
        raise GosoError(f"{name}: annotation number {np.argmin(np.isfinite(boxes)) // 4} has a box that is not finite.")

    negatives = None
    if any(image.neg_category_ids is not None for image in images):
        lists = [image.neg_category_ids or [] for image in images]
        negative_ids = np.fromiter(chain.from_iterable(lists), np.int64)
        _positions(category_ids, negative_ids, f"{name} has neg_category_ids with category")
        negatives = np.repeat(np.arange(len(images)), [len(ids) for ids in lists]), negative_ids

    widths, heights = [image.width or 0 for image in images], [image.height or 0 for image in images]
    sizes = np.column_stack([np.array(widths, np.int64), np.array(heights, np.int64)])
    if len(huge := image_ids[(sizes > MAX_IMAGE_SIDE).any(axis=1)]):
        raise GosoError(
            f"{name}: image {some_of(huge)} has a side above {MAX_IMAGE_SIDE:,} pixels. Correct its record."
        )
    paths = [path_of(image) for image in images]
    if not all(paths):
        nameless = (image.id for image, path in zip(images, paths, strict=True) if not path)
        raise GosoError(f"{name} gives no usable file_name or coco_url for image {some_of(nameless)}.")
    return Annotations(
        name=name,
        categories=categories,
        image_ids=image_ids,
        paths=[clean_path(path) for path in paths if path],
        sizes=sizes,
        box_images=_positions(image_ids, _column(records, "image_id"), f"{name} has annotations of image"),
        box_category_ids=box_category_ids,
        boxes=boxes.reshape(-1, 4),
        box_crowds=_column(records, "iscrowd", bool),
        box_segmentations=[record.segmentation for record in records] if with_masks else [],
        negatives=negatives,
    )


def _column(records: Sequence[Any], field: str, dtype: type = np.int64) -> Any:
    return np.fromiter(map(attrgetter(field), records), dtype, len(records))


def _unique_ids(ascending_records: Sequence[Any], kind: str, name: str) -> Ints:
    ids: Ints = _column(ascending_records, "id")
    if not len(ids):
        raise GosoError(f"{name} lists no {kind}.")
    if len(repeated := ids[1:][ids[1:] == ids[:-1]]):
        raise GosoError(f"{name} lists {kind} id {some_of(np.unique(repeated))} more than once. Give each its own id.")
    return ids


def _positions(ids: Ints, wanted: Ints, complaint: str) -> Ints:
    positions = IdIndex(ids).find(wanted)
    if (positions < 0).any():
        unlisted = some_of(np.unique(wanted[positions < 0]))
        raise GosoError(f"{complaint} {unlisted}, which it does not list. Add its record, or remove what refers to it.")
    return positions
