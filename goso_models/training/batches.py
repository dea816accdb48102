"""Turning samples into the batches that a method's loss takes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from goso_bench.arrays import Ints
from goso_bench.parallel import thread_map
from goso_bench.splits.training import TrainingData
from goso_models.backbones import Features
from goso_models.features import Extractor, FeatureSet
from goso_models.methods.base import ImageBatch, PairBatch
from goso_models.training.sampling import Samples


class Batches:
    """It holds the training data and nothing else of the split."""

    def __init__(
        self, data: TrainingData, extractor: Extractor, image_digests: Sequence[str], epochs: Sequence[Samples]
    ) -> None:
        self._data, self._device = data, extractor.runtime.device
        # Only the crops that some epoch draws.
        self._used_crops = np.unique(np.concatenate([samples.crops for samples in epochs]))
        crops = data.crops.subset(self._used_crops)
        self._images = FeatureSet(extractor, data.images, image_digests, mirrored=True)
        self._crops = FeatureSet(extractor.for_crops(), crops, crops.digests(), mirrored=True)
        image_items, crop_items = (
            np.unique(np.concatenate(items)) for items in zip(*map(self._items, epochs), strict=True)
        )
        for features, label, items in (
            (self._images, "training images", image_items),
            (self._crops, "training crops", crop_items),
        ):
            if len(items):
                features.fill_cache(label, items)
                features.keep_in_memory(items)

    def features(self, samples: Samples) -> tuple[Features, Features]:
        """Of some crops and, apart from them, some images. An epoch must draw each, mirrored as it is here."""
        image_items, crop_items = self._items(samples)
        return self._crops.load(crop_items), self._images.load(image_items)

    def stream(self, batches: Iterable[Samples]) -> Iterator[ImageBatch | PairBatch]:
        def fetch(samples: Samples) -> tuple[Samples, list[Features | Tensor], list[Features | Tensor]]:
            image_items, crop_items = self._items(samples)
            return samples, self._images.fetch(image_items), self._crops.fetch(crop_items)

        for samples, fetched_images, fetched_crops in thread_map(fetch, batches):
            image_items, crop_items = self._items(samples)
            images = self._images.finish(image_items, fetched_images)
            if not len(crop_items):
                yield ImageBatch(images, torch.from_numpy(self._data.labels[samples.images[:, 0]]).to(self._device))
            else:
                yield PairBatch(
                    self._crops.finish(crop_items, fetched_crops),
                    torch.from_numpy(self._data.crop_classes[samples.crops]).to(self._device),
                    {name: torch.unflatten(feature, 0, samples.images.shape) for name, feature in images.items()},
                    torch.from_numpy(self._data.labels[samples.images]).to(self._device),
                )

    def _items(self, samples: Samples) -> tuple[Ints, Ints]:
        return (
            self._images.items(samples.images, samples.mirror_images).ravel(),
            self._crops.items(np.searchsorted(self._used_crops, samples.crops), samples.mirror_crops),
        )
