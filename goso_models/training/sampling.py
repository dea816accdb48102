"""Which samples each epoch has. It follows from the seed and the epoch alone, whatever the devices."""

from typing import NamedTuple

import numpy as np

from goso_bench.arrays import Bools, Ints
from goso_bench.errors import GosoError
from goso_bench.splits.training import TrainingData
from goso_models.settings import Settings


class Samples(NamedTuple):
    images: Ints  # samples × images each: one, and for a crop its negatives after that
    mirror_images: Bools
    crops: Ints  # empty when training on whole images
    mirror_crops: Bools

    def rows(self, chosen: Ints) -> Samples:
        crop_rows = chosen if len(self.crops) else chosen[:0]
        return Samples(
            self.images[chosen], self.mirror_images[chosen], self.crops[crop_rows], self.mirror_crops[crop_rows]
        )


def epoch_samples(data: TrainingData, trains_on: str, settings: Settings, epoch: int) -> Samples:
    # RandomState, whose stream no NumPy release changes.
    generator = np.random.RandomState([settings.seed, epoch])
    crops: Ints = np.empty(0, int)
    if trains_on == "images":
        images: Ints = generator.permutation(len(data.images))[:, None]
    else:
        negatives = settings.negatives if trains_on == "pairs and negatives" else 0
        crops, images = _pairs(data, settings.crops_per_class, negatives, generator)
    chance = 0.5 * settings.flip
    return Samples(images, generator.rand(*images.shape) < chance, crops, generator.rand(len(crops)) < chance)


def _pairs(data: TrainingData, cap: int, negative_count: int, generator: np.random.RandomState) -> tuple[Ints, Ints]:
    all_crops, all_images = [], []
    for class_row, labels in enumerate(data.labels.T):
        positives, negatives = np.flatnonzero(labels == 1), np.flatnonzero(labels == 0)
        if len(positives) < 2 or (negative_count and not len(negatives)):
            continue
        crops = generator.permutation(np.flatnonzero(data.crop_classes == class_row))[:cap]
        # Any positive but the crop's own photograph.
        steps = generator.randint(1, len(positives), len(crops))
        others = positives[(np.searchsorted(positives, data.crop_images[crops]) + steps) % len(positives)]
        all_crops.append(crops)
        all_images.append(np.column_stack([others, generator.choice(negatives, (len(crops), negative_count))]))
    if not sum(map(len, all_crops)):
        raise GosoError(
            "No known class has a crop, a second image and an image without it, so there are no pairs to train on."
        )
    order = generator.permutation(sum(map(len, all_crops)))
    return np.concatenate(all_crops)[order], np.concatenate(all_images)[order]
