"""The photographs and crops of a page, made small enough to embed."""

import io
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from goso_bench.data.pixels import encode_losslessly
from goso_bench.errors import GosoError
from goso_bench.progress import Progress
from goso_bench.report.page import data_address
from goso_bench.splits import tables
from goso_bench.splits.images import Images
from goso_bench.splits.split import Split
from goso_bench.text_output import printable

logger = logging.getLogger(__name__)

_PHOTOGRAPH_SIDE = 384
_CROP_SIDE = 160
_LOSSLESS_AREA = 64**2  # JPEG's blocks would hide what a method saw of a tiny crop.


@dataclass(frozen=True)
class Scene:
    """What the split records of a gallery image."""

    image_id: int
    width: int
    height: int
    objects: list[dict[str, Any]]  # category_id, box, crowd
    class_names: list[str]


@dataclass(frozen=True)
class Pictures:
    scenes: dict[int, Scene]  # by gallery column
    photographs: dict[int, str]  # data addresses, by image id
    crops: dict[int, str]  # by query id
    unreadable: bool
    licensed: bool


def gather_pictures(split: Split, columns: Iterable[int], query_ids: list[int], with_pixels: bool) -> Pictures:
    """Without the pixels, where they cannot be read. The cause names local paths, so it is logged and not kept."""
    wanted = sorted(set(columns))
    photographs, crops, unreadable = {}, {}, False
    if with_pixels:
        try:
            photographs, crops = (
                _thumbnails(split.gallery().subset(np.array(wanted, int)), _PHOTOGRAPH_SIDE),
                _thumbnails(split.queries().subset(np.sort(split.query_rows(query_ids))), _CROP_SIDE),
            )
        except (GosoError, OSError) as error:
            logger.warning("The page has no pictures. %s", printable(str(error)))
            unreadable = True
    licensed = bool(photographs) and split.manifest.benchmark != "toy"
    return Pictures(_scenes(split, wanted), photographs, crops, unreadable, licensed)


def _scenes(split: Split, columns: list[int]) -> dict[int, Scene]:
    classes = split.truth.classes
    name_of = dict(zip(classes.ids.tolist(), classes.names, strict=True))
    table = tables.read_columns(split.folder, tables.GALLERY, ["image_id", "width", "height", "objects"])
    records = {column: table.slice(column, 1).to_pylist()[0] for column in columns}
    return {
        column: Scene(**record, class_names=sorted({name_of[box["category_id"]] for box in record["objects"]}))
        for column, record in records.items()
    }


def _thumbnails(images: Images, side: int) -> dict[int, str]:
    images.prepare()
    addresses = {}
    with Progress("Pictures", len(images)) as progress:
        for image_id, image in zip(images.ids.tolist(), images, strict=True):
            addresses[image_id] = thumbnail(image, side)
            progress.advance()
    return addresses


def thumbnail(image: Image.Image, side: int) -> str:
    image.thumbnail((side, side))
    if image.width * image.height <= _LOSSLESS_AREA:
        return data_address("image/png", encode_losslessly(image))
    content = io.BytesIO()
    image.info = {}  # Pillow would copy the photograph's comment.
    image.save(content, "JPEG", quality=75, optimize=True)
    return data_address("image/jpeg", content.getvalue())
