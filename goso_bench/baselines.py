"""Methods that need no torch: chance, and colour histograms."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from goso_bench.arrays import Floats
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split

_HUE_BINS = 24


def random_scores(split: Split, queries: QuerySet = "large", seed: int = 0) -> Floats:
    shape = len(split.query_ids(queries)), len(split.gallery_ids)
    return np.random.RandomState(seed).random_sample(shape).astype(np.float32)


def colour_embeddings(images: Iterable[Image.Image]) -> Floats:
    """A histogram of each image's hues, in which vivid pixels count most."""
    histograms: list[Floats] = []
    for image in images:
        hue, saturation, value = np.asarray(image.convert("HSV")).reshape(-1, 3).T / 256
        histograms.append(np.bincount((hue * _HUE_BINS).astype(int), (saturation * value) ** 4, _HUE_BINS))
    return np.array(histograms) ** 0.25 + 1e-6  # The offset gives a grey image a direction too.
