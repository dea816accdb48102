"""The protocol's arithmetic: digests, pixel boxes and sizes. docs/protocol.md states each rule."""

import hashlib
from collections.abc import Iterable
from typing import Literal

import numpy as np

from goso_bench.arrays import Floats, Ints

QuerySet = Literal["small", "large"]
CropStyle = Literal["box", "mask"]

SIZES = ("small", "medium", "large")
QUERIES_PER_CLASS: dict[QuerySet, int] = {"small": 20, "large": 100}
MIN_CROP_SIDE = 8
MIN_POSITIVE_IMAGES = 2
FOLDS = 4
MAX_VALIDATION_IMAGES = 5000

# What an image is to a class. A positive's label is POSITIVE + its target's index in SIZES.
UNJUDGED, NEGATIVE, CROWD_ONLY, POSITIVE = 0, 1, 2, 3


def digest(*values: int | str) -> str:
    return hashlib.sha256(":".join(map(str, values)).encode()).hexdigest()


def query_id(key: str) -> int:
    return int(key[-12:], 16)


def in_digest_order(ids: Iterable[int], seed: int, purpose: str) -> list[int]:
    return sorted(ids, key=lambda value: digest(seed, purpose, value))


def pixel_boxes(boxes: Floats, image_sizes: Ints) -> Ints:
    """From rows of x, y, w, h to rows of x0, y0, x1, y1: rounded outward, clipped to the image."""
    corners: Ints = np.rint(np.clip(boxes, -1e15, 1e15) * 100).astype(np.int64)  # in hundredths
    for start, end in zip(corners.T[:2], corners.T[2:], strict=True):
        end += start + 99
    corners //= 100
    return corners.clip(0, np.tile(image_sizes, 2), out=corners)


def box_sides(boxes: Ints) -> tuple[Ints, Ints]:
    """Widths, and heights."""
    return np.maximum(boxes[:, 2] - boxes[:, 0], 0), np.maximum(boxes[:, 3] - boxes[:, 1], 0)


def size_indices(boxes: Ints) -> Ints:
    """Each pixel box's index in SIZES."""
    area: Ints = np.multiply(*box_sides(boxes))
    return (area > 32**2).astype(np.uint8) + (area >= 96**2)


def validation_image_ids(image_ids: Iterable[int], seed: int) -> list[int]:
    ordered = in_digest_order(image_ids, seed, "validation")
    return ordered[: min(len(ordered) // 5, MAX_VALIDATION_IMAGES)]


def validation_unknown_ids(known_ids: Iterable[int], seed: int, fold: int) -> list[int]:
    return in_digest_order(known_ids, seed, "fold")[fold::FOLDS]
