"""Object masks, kept as COCO's compressed run lengths over the whole photograph."""

import warnings
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from goso_bench.errors import GosoError


class _RunLengths(msgspec.Struct):
    size: tuple[int, int]
    counts: list[int] | str


_decode_segmentation = msgspec.json.Decoder(list[list[float]] | _RunLengths | None).decode


def encode_mask(segmentations: Sequence[msgspec.Raw], width: int, height: int, owner: str) -> str:
    """The union of the segmentations, so that twice-annotated objects do not depend on record order."""
    parts: list[Any] = []
    for raw in segmentations:
        try:
            segmentation = _decode_segmentation(raw)
        except msgspec.ValidationError as error:
            raise GosoError(f"The segmentation of {owner} is neither polygons nor run lengths: {error}.") from None
        if isinstance(segmentation, _RunLengths):
            counts = segmentation.counts
            if segmentation.size != (height, width) or (isinstance(counts, list) and sum(counts) != height * width):
                raise GosoError(f"The mask of {owner} does not cover its {width}×{height} image. Export it again.")
            lengths = {"size": [height, width], "counts": counts}
            parts.append(coco_mask.frPyObjects(lengths, height, width) if isinstance(counts, list) else lengths)
        elif polygons := [polygon for polygon in segmentation or [] if len(polygon) >= 6]:
            parts += coco_mask.frPyObjects(polygons, height, width)
    if not parts:
        raise GosoError(f"--crop mask needs a segmentation for {owner}, and the file has none. Use --crop box.")
    return str(coco_mask.merge(parts)["counts"].decode())


def crop_with_mask(image: Image.Image, box: tuple[int, int, int, int], mask: str) -> Image.Image:
    """The crop, black outside the object."""
    x0, y0, x1, y1 = box
    inside = coco_mask.decode({"size": [image.height, image.width], "counts": mask})[y0:y1, x0:x1]
    return Image.fromarray(np.asarray(image.crop(box)) * inside[:, :, None])


# pycocotools trips a NumPy 2 deprecation on every decode, which the user can do nothing about.
warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")
