"""The examples of a search, as crops."""

import hashlib
import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageOps

from goso_bench.data.pixels import decode
from goso_bench.errors import GosoError
from goso_bench.files import StrPath
from goso_models.search.photos import read_photo

Example = StrPath | Image.Image


class Crop(NamedTuple):
    image: Image.Image
    source: str | None  # the SHA-256 of the file that it is from


def read_examples(examples: Example | Sequence[Example], boxes: Sequence[Sequence[float]]) -> list[Crop]:
    """Each example has one box, or none has, or the only example has them all."""
    listed = [examples] if isinstance(examples, str | PathLike | Image.Image) else list(examples)
    if not listed or (len(boxes) not in (0, len(listed)) and len(listed) > 1):
        raise GosoError(f"There are {len(listed)} examples and {len(boxes)} boxes. Give a box for each, or for none.")
    whole = [_read(example) for example in listed]
    if not len(boxes):
        return whole
    pairs = zip(whole * (len(boxes) // len(whole)), boxes, strict=True)
    return [Crop(_cut(image, box), source) for (image, source), box in pairs]


def _read(example: Example) -> Crop:
    if isinstance(example, Image.Image):
        return Crop(ImageOps.exif_transpose(example).convert("RGB"), None)
    content = read_photo(Path(example))
    return Crop(decode(content, str(example), exif="apply"), hashlib.sha256(content).hexdigest())


def _cut(image: Image.Image, box: Sequence[float]) -> Image.Image:
    try:
        x0, y0, x1, y1 = map(float, box)
    except TypeError, ValueError:
        raise GosoError(f"A box is four numbers, X0,Y0,X1,Y1, and not {box!r}.") from None
    # A box that an annotation tool rounded may stick out a little.
    if not (-1 <= x0 <= x1 - 2 and x1 <= image.width + 1 and -1 <= y0 <= y1 - 2 and y1 <= image.height + 1):
        raise GosoError(
            f"The box {x0:g},{y0:g},{x1:g},{y1:g} is no part of its {image.width}×{image.height} image. "
            "Give two corners in pixels, X0,Y0,X1,Y1, at least 2 apart; not a width and a height, nor fractions."
        )
    right, bottom = min(math.ceil(x1), image.width), min(math.ceil(y1), image.height)
    return image.crop((max(int(x0), 0), max(int(y0), 0), right, bottom))
