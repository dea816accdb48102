"""Object masks, kept as COCO's compressed run lengths over the whole photograph."""

import warnings
from collections.abc import Sequence
from operator import sub
from typing import Any

import msgspec
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from goso_bench.errors import GosoError

# pycocotools counts pixels in 32 bits. It also walks every pixel of an outline, and crashes on an absurd one.
_MAX_PIXELS = 1 << 28
_MAX_OUTLINE_PIXELS = 5_000_000
_POLYGON_REACH = 10  # in image sides


class _RunLengths(msgspec.Struct):
    size: tuple[int, int]
    counts: list[int] | str


_decode_segmentation = msgspec.json.Decoder(list[list[float]] | _RunLengths | None).decode


def encode_mask(segmentations: Sequence[msgspec.Raw], width: int, height: int, owner: str) -> str:
    """The union of the segmentations, so that twice-annotated objects do not depend on record order."""
    if width * height > _MAX_PIXELS:
        raise GosoError(f"The image of {owner} has more than {_MAX_PIXELS:,} pixels, too many for --crop mask.")
    parts: list[Any] = []
    for raw in segmentations:
        try:
            segmentation = _decode_segmentation(raw)
        except msgspec.ValidationError as error:
            raise GosoError(f"The segmentation of {owner} is neither polygons nor run lengths: {error}.") from None
        if isinstance(segmentation, _RunLengths):
            counts = segmentation.counts
            runs = counts if isinstance(counts, list) else _uncompressed(counts)
            if segmentation.size != (height, width) or sum(runs) != height * width or min(runs) < 0:
                raise GosoError(f"The mask of {owner} does not cover its {width}×{height} image. Export it again.")
            parts.append(coco_mask.frPyObjects({"size": [height, width], "counts": runs}, height, width))
        elif polygons := [polygon for polygon in segmentation or [] if len(polygon) >= 6]:
            if max(max(map(abs, polygon)) for polygon in polygons) > _POLYGON_REACH * max(width, height):
                raise GosoError(f"The polygon of {owner} lies far outside its image. Export it again.")
            if sum(map(_outline_pixels, polygons)) > _MAX_OUTLINE_PIXELS:
                raise GosoError(f"The polygon of {owner} is longer than {_MAX_OUTLINE_PIXELS:,} pixels. Simplify it.")
            parts += coco_mask.frPyObjects(polygons, height, width)
    if not parts:
        raise GosoError(f"--crop mask needs a segmentation for {owner}, and the file has none. Use --crop box.")
    return str(coco_mask.merge(parts)["counts"].decode())


def _outline_pixels(polygon: list[float]) -> float:
    return float(sum(map(abs, map(sub, polygon, polygon[2:] + polygon[:2], strict=True))))


def _uncompressed(counts: str) -> list[int]:
    """pycocotools trusts compressed run lengths, and reads beyond its buffers if they are damaged."""
    runs: list[int] = []
    value = shift = 0
    for character in counts:
        code = ord(character) - 48  # five bits, low ones first; 0x20 says that more follow
        value, shift = value | (code & 0x1F) << shift, shift + 5
        if shift > 64:  # no image's run
            return []
        if not code & 0x20:
            value -= (1 << shift) if code & 0x10 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def crop_with_mask(image: Image.Image, box: tuple[int, int, int, int], mask: str) -> Image.Image:
    """The crop, black outside the object."""
    x0, y0, x1, y1 = box
    inside = coco_mask.decode({"size": [image.height, image.width], "counts": mask})[y0:y1, x0:x1]
    return Image.fromarray(np.asarray(image.crop(box)) * inside[:, :, None])


# pycocotools trips a NumPy 2 deprecation on every decode, which the user can do nothing about.
warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")
