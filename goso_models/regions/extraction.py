"""From a ViT's patch tokens to a photograph's regions, and to a crop's summary."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from goso_models.backbones import Backbone, Features, resized_pixels
from goso_models.feature_cache import FeatureCache
from goso_models.features import Extractor
from goso_models.methods.base import unit_length
from goso_models.runtime import Runtime
from goso_models.weights import digest_of

# Part of every cache key: raise it when this file changes what it gives.
_VERSION = 1
REGIONS = 48
_CLUSTERING_ROUNDS = 3
_CROP_PATCHES = 196
_CROP_CENTRE_SPREAD = 0.35
_WIDEST_ASPECT = 4
_NOISE_SIDES = (3, 4, 6, 8, 12, 16)


class RegionExtractor(Extractor):
    """Keeps each image's shape, so images go through the backbone one by one.

    A photograph gives "pooled", "regions", and where those lie: "grid" (rows and columns of patches) and "cells"
    (each patch's region, row by row, then padding). A crop gives "pooled" and "patches", their centre-weighted mean.
    """

    def __init__(self, backbone: Backbone, runtime: Runtime) -> None:
        super().__init__(backbone, runtime)
        self._patch_side, self._patches = _patching(self.backbone)
        self._reads_crops = False
        # Autocast would convert every weight again for each image.
        self.network: Any = copy.deepcopy(self.backbone.network)
        for module in self.network.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                module.to(runtime.dtype)

    def for_crops(self) -> RegionExtractor:
        crops = copy.copy(self)
        for cached in ("bytes_each", "caches"):
            vars(crops).pop(cached, None)
        crops._reads_crops, crops._patches = True, min(self._patches, _CROP_PATCHES)
        return crops

    def pixels(self, image: Image.Image) -> Tensor:
        aspect = min(max(image.width / image.height, 1 / _WIDEST_ASPECT), _WIDEST_ASPECT)
        width, height = (
            self._patch_side * max(1, round(math.sqrt(self._patches * stretch))) for stretch in (aspect, 1 / aspect)
        )
        return resized_pixels(image, width, height)

    def __call__(self, pixels: Tensor | Sequence[Tensor]) -> Features:
        each = [self._run(image) for image in pixels]
        return {name: torch.stack([features[name] for features in each]) for name in each[0]}

    @cached_property
    def bytes_each(self) -> int:
        return sum(feature.nbytes for feature in self._run(self.pixels(Image.new("RGB", (1, 1)))).values())

    @cached_property
    def caches(self) -> tuple[FeatureCache, FeatureCache]:
        kind = self.backbone.name, digest_of(self.backbone), self.runtime.precision, self.runtime.device.type
        cache = FeatureCache(*kind, timm.__version__, "regions", _VERSION, self._patches, self._reads_crops)
        return cache, cache

    def tokens_of(self, pixels: Tensor) -> Tensor:
        """The backbone's forward pass."""
        with self.runtime.inference():
            return _tokens(self.network, self.backbone, pixels.to(self.runtime.device))

    def _run(self, pixels: Tensor) -> Features:
        grid, tokens = (
            (pixels.shape[0] // self._patch_side, pixels.shape[1] // self._patch_side),
            self.tokens_of(pixels),
        )
        with torch.autocast(tokens.device.type, enabled=False):
            return (_crop_features if self._reads_crops else self._photograph_features)(tokens, grid)

    def _photograph_features(self, tokens: Tensor, grid: tuple[int, int]) -> Features:
        pooled, patches = _pooled_and_patches(tokens, grid)
        regions, cells = cluster(patches, REGIONS)
        # Rounding each side up adds at most this many patches to a grid.
        room = self._patches + 2 * math.isqrt(self._patches) + 1
        return {
            "pooled": pooled,
            "regions": regions.bfloat16(),
            "grid": torch.tensor(grid, dtype=torch.int16, device=cells.device),
            "cells": functional.pad(cells.to(torch.uint8), (0, room - len(cells))),
        }


def cluster(patches: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Spherical k-means: the centres, and each patch's. It starts from far-apart patches, so small objects get one."""
    seeds = [patches[(patches @ patches.sum(0)).argmax()[None]]]
    closeness = patches @ seeds[0][0]
    for _ in range(count - 1):
        seeds.append(patches[closeness.argmin()[None]])
        closeness = torch.maximum(closeness, patches @ seeds[-1][0])
    centres = torch.cat(seeds)
    for _ in range(_CLUSTERING_ROUNDS):
        cells = (patches @ centres.T).argmax(1)
        members = functional.one_hot(cells, count).T.float()
        centres = torch.where(members.any(1, keepdim=True), unit_length(members @ patches), centres)
    return centres, cells


def blur_direction(backbone: Backbone) -> Tensor:
    """What the backbone makes of enlarged noise: the part of a small crop's vector that only says it is blurred."""
    generator, (patch_side, patches) = np.random.RandomState(0), _patching(backbone)
    count, vectors = math.isqrt(min(patches, _CROP_PATCHES)), []
    for side in _NOISE_SIDES:
        noise = generator.normal(120, 40, (side, side, 1)) + generator.normal(0, 12, (side, side, 3))
        pixels = resized_pixels(
            Image.fromarray(noise.clip(0, 255).astype(np.uint8)), count * patch_side, count * patch_side
        )
        features = _crop_features(_tokens(backbone.network, backbone, pixels), (count, count))
        vectors.append(unit_length(features["pooled"] + features["patches"]))
    return unit_length(torch.stack(vectors).mean(0))


def _patching(backbone: Backbone) -> tuple[int, int]:
    """A patch's side, and about how many of them a photograph gets."""
    side = backbone.network.patch_embed.patch_size[0]
    return side, max(1, round(backbone.image_size / side)) ** 2


def _tokens(network: Any, backbone: Backbone, pixels: Tensor) -> Tensor:
    tokens: Tensor = network.forward_features(((pixels.permute(2, 0, 1) - backbone.mean) / backbone.std)[None])[0]
    return tokens


def _pooled_and_patches(tokens: Tensor, grid: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The class token comes first, where the ViT has one."""
    prefix = len(tokens) - math.prod(grid)
    return unit_length(tokens[0] if prefix else tokens.mean(0)), unit_length(tokens[prefix:])


def _crop_features(tokens: Tensor, grid: tuple[int, int]) -> Features:
    pooled, patches = _pooled_and_patches(tokens, grid)
    down, across = ((torch.arange(count, device=tokens.device) + 0.5) / count - 0.5 for count in grid)
    weights = torch.exp(-(down[:, None] ** 2 + across**2) / (2 * _CROP_CENTRE_SPREAD**2)).flatten()
    return {"pooled": pooled, "patches": unit_length(weights @ patches)}
