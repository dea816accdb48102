"""What a method reads of a set of images: the frozen backbone's features, cached where they fit, or pixels."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor

from goso_bench.arrays import Bools, Ints, in_blocks
from goso_bench.parallel import thread_map
from goso_bench.splits.images import Images
from goso_models.backbones import Backbone, Features, Tokens
from goso_models.feature_cache import FeatureCache
from goso_models.runtime import Runtime
from goso_models.weights import digest_of

logger = logging.getLogger(__name__)

_RESIDENT_BYTES = {"cpu": 1 << 31, "cuda": 1 << 32}
_NOT_CACHED = "The features of %s cannot all be cached (%s), so they are computed as needed."


class Extractor:
    """Runs a frozen backbone, which must be on the runtime's device."""

    def __init__(
        self, backbone: Backbone, runtime: Runtime, tokens: Tokens | None = None, reads_pixels: bool = False
    ) -> None:
        self.backbone, self.runtime, self.tokens, self.reads_pixels = backbone, runtime, tokens, reads_pixels

    def for_crops(self) -> Extractor:
        return self

    def pixels(self, image: Image.Image) -> Tensor:
        return self.backbone.pixels(image)

    def __call__(self, pixels: Tensor | Sequence[Tensor]) -> Features:
        pixels = torch.stack(list(pixels)).to(self.runtime.device)
        if self.reads_pixels:
            return {"pixels": pixels}
        size, batches = self.runtime.micro_batch_size, []
        for batch in torch.split(pixels, size):
            # Kernels round by batch size, so a full batch makes an image's features the same in any company.
            padded = torch.cat([batch, batch[:1].expand(size - len(batch), -1, -1, -1)])
            batches.append({name: feature[: len(batch)] for name, feature in self._run(padded).items()})
        return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}

    @cached_property
    def bytes_each(self) -> int:
        blank = torch.zeros(1, *[self.backbone.image_size] * 2, 3, device=self.runtime.device)
        return sum(feature.nbytes for feature in self._run(blank).values())

    @cached_property
    def caches(self) -> tuple[FeatureCache, FeatureCache]:
        """That of the method's features, and that of the pooled feature alone."""
        backbone, runtime = self.backbone, self.runtime
        kind = backbone.name, digest_of(backbone), backbone.image_size, runtime.precision, runtime.device.type
        return FeatureCache(*kind, timm.__version__, self.tokens), FeatureCache(*kind, timm.__version__, None)

    def _run(self, pixels: Tensor) -> Features:
        with self.runtime.inference():
            features = self.backbone(pixels, self.tokens)
        return {
            name: value.to(torch.float32 if name == "pooled" else self.runtime.dtype)
            for name, value in features.items()
        }


class FeatureSet:
    """With `mirrored`, item `len(images) + n` is the mirror image of item `n`."""

    def __init__(self, extractor: Extractor, images: Images, digests: Sequence[str], mirrored: bool = False) -> None:
        self.extractor, self.images, self.digests = extractor, images, digests
        keys = images.pixel_keys(digests)
        self.keys = [*keys, *(f"{key}-mirrored" for key in keys if mirrored)]
        self._cache: FeatureCache | None = None
        self._resident: tuple[Ints, Features] | None = None

    def __len__(self) -> int:
        return len(self.images)

    def items(self, positions: Ints, mirror: Bools) -> Ints:
        return positions + len(self) * mirror

    def fill_cache(self, label: str, items: Ints | None = None) -> None:
        """Compute what is not cached yet, each of a machine's processes its share, unless it would not fit."""
        extractor, runtime = self.extractor, self.extractor.runtime
        if extractor.reads_pixels or not runtime.cache_bytes:
            return
        wanted = list(range(len(self.keys))) if items is None else items.tolist()
        cache, fits = extractor.caches[0], False
        with _doing_without_the_cache(label):
            fits = cache.make_room({self.keys[item] for item in wanted}, extractor.bytes_each, runtime.cache_bytes)
            if not fits and runtime.is_main:
                gigabytes = len(wanted) * extractor.bytes_each / 1e9
                logger.warning(_NOT_CACHED, label, f"{gigabytes:.1f} GB do not fit")
        runtime.wait_for_everyone()
        if fits:
            with _doing_without_the_cache(label), cache.filling(runtime.accelerator.local_process_index):
                self._compute(label, [item for item in runtime.local_share(wanted) if self.keys[item] not in cache])
            self._cache = cache
        runtime.wait_for_everyone()

    def keep_in_memory(self, items: Ints) -> None:
        """Hold these ascending items' features on the device, if they are cached and few."""
        runtime = self.extractor.runtime
        limit = runtime.bytes_to_keep(_RESIDENT_BYTES.get(runtime.device.type, 0))
        if self._cache and len(items) * self.extractor.bytes_each <= limit:
            self._resident = items, self.load(items)

    def load(self, items: Ints) -> Features:
        parts = list(self.stream(items))
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def stream(self, items: Ints) -> Iterator[Features]:
        """Their features a micro-batch at a time, while threads read the next ones."""
        batches = in_blocks(items, self.extractor.runtime.micro_batch_size)
        return map(self.finish, batches, thread_map(self.fetch, batches), strict=True)

    def fetch(self, items: Ints) -> list[Features | Tensor]:
        """The reading half of `stream`, for any thread: each item's cached features, or else its pixels."""
        if self._resident:
            return []
        return [(self._cache and self._cache.read(self.keys[item])) or self._pixels(item) for item in items.tolist()]

    def finish(self, items: Ints, fetched: list[Features | Tensor]) -> Features:
        """The computing half of `stream`."""
        device = self.extractor.runtime.device
        if self._resident:
            rows = torch.from_numpy(np.searchsorted(self._resident[0], items)).to(device)
            return {name: feature[rows] for name, feature in self._resident[1].items()}
        pixels = [item for item in fetched if isinstance(item, Tensor)]
        computed = self.extractor(pixels) if pixels else {}
        if len(pixels) == len(fetched):
            return computed
        fresh = ({name: feature[row].cpu() for name, feature in computed.items()} for row in range(len(pixels)))
        each = [next(fresh) if isinstance(item, Tensor) else item for item in fetched]
        return {name: torch.stack([features[name] for features in each]).to(device) for name in each[0]}

    def _compute(self, label: str, items: list[int]) -> None:
        runtime, (cache, pooled_cache) = self.extractor.runtime, self.extractor.caches
        remaining = iter(items)
        with runtime.progress(f"Features of {label}", len(items)) as progress:
            for features in self.stream(np.array(items, int)):
                batch = list(islice(remaining, len(features["pooled"])))
                on_host = {name: feature.cpu() for name, feature in features.items()}
                for row, item in enumerate(batch):
                    cache.write(self.keys[item], {name: feature[row] for name, feature in on_host.items()})
                    if self.keys[item] not in pooled_cache:
                        pooled_cache.write(self.keys[item], {"pooled": on_host["pooled"][row]})
                progress.advance(len(batch))

    def _pixels(self, item: int) -> Tensor:
        mirror, position = divmod(item, len(self))
        pixels = self.extractor.pixels(self.images[position])
        return pixels.flip(1) if mirror else pixels


@contextmanager
def _doing_without_the_cache(label: str) -> Iterator[None]:
    """It only saves time, so a full or read-only disk under it ends no command."""
    try:
        yield
    except OSError as error:
        logger.warning(_NOT_CACHED, label, error)
