"""What a method may train on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from goso_bench.arrays import Ints
from goso_bench.splits import rules, tables
from goso_bench.splits.content import TrainingTruth
from goso_bench.splits.images import Images, Photographs
from goso_bench.splits.pixel_access import PixelAccess


@dataclass(frozen=True)
class TrainingData:
    """Known classes only, numbered from 0 in the order of `class_ids`."""

    class_ids: Ints
    class_names: list[str]
    images: Photographs
    labels: NDArray[np.int8]  # images × classes: 1 present, 0 absent, -1 unjudged
    crops: Images
    crop_classes: Ints
    crop_images: Ints  # each crop's position in `images`
    crop_boxes: Ints  # x0, y0, x1, y1


def open_training(pixels: PixelAccess, truth: TrainingTruth, drop_unknown: bool) -> TrainingData:
    images = pixels.photographs(tables.TRAIN_GALLERY, truth.image_ids)
    crops = pixels.crops(tables.TRAIN_QUERIES, np.arange(len(truth.crops)), truth.crops, lambda: images)
    kept_images = ~(truth.contains_unknown & drop_unknown)
    kept_crops = kept_images[truth.crops.images]
    kept = truth.crops.subset(kept_crops) if drop_unknown else truth.crops
    return TrainingData(
        class_ids=truth.classes.ids,
        class_names=truth.classes.names,
        images=images.subset(kept_images),
        labels=truth.labels.T[kept_images].astype(np.int8) - np.int8(rules.NEGATIVE),
        crops=crops.subset(kept_crops),
        crop_classes=kept.classes,
        crop_images=(np.cumsum(kept_images) - 1)[kept.images],
        crop_boxes=kept.boxes,
    )
