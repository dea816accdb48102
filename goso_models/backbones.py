"""Any timm model, as a pooled feature and four stages of tokens."""

import re
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from goso_bench.errors import GosoError
from goso_models.settings import STAGES
from goso_models.weights import load_backbone_checkpoint

# "pooled" is images × width. With tokens, "stage1" to "stage4" are images × tokens × the stage's width.
Features = dict[str, Tensor]
Tokens = Literal["all", "7x7"]

_GRID = 7
_NOT_A_VIT = "{} is no ViT that takes images of any shape, which `regions` needs. Use a ViT, DeiT or DINOv2."


class Backbone(nn.Module):
    """Frozen until a method says otherwise. Without `pretrained` or a `checkpoint`, its weights are still to be set."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        image_size: int | None = None,
        checkpoint: Path | None = None,
        pretrained: bool = True,
        any_shape: bool = False,
    ) -> None:
        super().__init__()
        config = pretrained_config(name)
        architecture = name.partition(".")[0]
        download = pretrained and checkpoint is None
        # A bare name stands for whichever weights timm prefers today, so record which those are.
        self.name = f"{architecture}.{config.tag}" if download and config.tag else name
        self.image_size = image_size or default_image_size(name)
        if download and not config.has_weights:
            raise GosoError(f"timm has no pretrained weights for {name}. Give your own with --checkpoint.")
        sized: dict[str, Any] = {"img_size": self.image_size} if config.fixed_input_size else {}
        if any_shape:
            sized = {"dynamic_img_size": True}
        try:
            self.network: Any = timm.create_model(self.name, pretrained=download, num_classes=0, **sized)
        except Exception as error:  # The Hub's clients raise many kinds.
            if isinstance(error, TypeError) and "dynamic_img_size" in str(error):
                raise GosoError(_NOT_A_VIT.format(name)) from None
            raise GosoError(f"Could not load {self.name}: {error}") from None
        if any_shape and not all(hasattr(self.network, part) for part in ("dynamic_img_size", "num_prefix_tokens")):
            raise GosoError(_NOT_A_VIT.format(name))
        if checkpoint:
            load_backbone_checkpoint(self.network, checkpoint, name)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, 255 * torch.tensor(getattr(config, statistic)).view(3, 1, 1))
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        """Batch statistics and drop path stay off, so that no result depends on how a batch is divided."""
        return super().train(False)

    def pixels(self, image: Image.Image) -> Tensor:
        """Height × width × 3 bytes. The whole image: a centre crop would cut targets out."""
        return resized_pixels(image, self.image_size, self.image_size)

    def forward(self, pixels: Tensor, tokens: Tokens | None = None) -> Features:
        images = (pixels.permute(0, 3, 1, 2) - self.mean) / self.std
        if tokens is None:
            return {"pooled": self.network.forward_head(self.network.forward_features(images), pre_logits=True)}
        final, maps = self._stage_maps(images)
        features = {"pooled": self.network.forward_head(final, pre_logits=True)}
        for stage, feature_map in zip(STAGES, maps, strict=True):
            if (tokens == "7x7" or not hasattr(self.network, "patch_embed")) and feature_map.shape[-1] > _GRID:
                feature_map = functional.adaptive_avg_pool2d(feature_map, _GRID)
            features[f"stage{stage}"] = feature_map.flatten(2).transpose(1, 2)
        return features

    @property
    def width(self) -> int:
        """Of the pooled feature."""
        return int(self.network.head_hidden_size)

    def stage_shape(self, stage: int, tokens: Tokens) -> tuple[int, int]:
        """Its number of tokens and their width."""
        count, width = self._full_shapes[f"stage{stage}"]
        return (count if tokens == "all" else min(count, _GRID**2)), width

    @cached_property
    def _full_shapes(self) -> dict[str, torch.Size]:
        blank = torch.zeros(1, self.image_size, self.image_size, 3, device=self.mean.device)
        try:
            with torch.no_grad():
                return {name: feature.shape[1:] for name, feature in self(blank, "all").items()}
        except (AttributeError, AssertionError, ValueError) as error:
            raise GosoError(f"{self.name} gives no four stages ({error}). Use a ResNet, ViT, DeiT or Swin.") from None

    def _stage_maps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        network, is_swin = self.network, type(self.network).__name__.startswith("SwinTransformer")
        indices: int | list[int] = len(STAGES)
        if hasattr(network, "patch_embed") and hasattr(network, "blocks"):
            indices = [len(network.blocks) * stage // len(STAGES) - 1 for stage in STAGES]
        final, maps = network.forward_intermediates(images, indices, norm=True)
        if is_swin:
            # The paper's Swin merged patches at the end of a stage; timm's does at the start of the next.
            for index, layer in enumerate(network.layers[1:]):
                maps[index] = layer.downsample(maps[index].permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return final, maps


def resized_pixels(image: Image.Image, width: int, height: int) -> Tensor:
    return torch.from_numpy(np.array(image.resize((width, height), Image.Resampling.BICUBIC)))


def default_image_size(name: str) -> int:
    stated = re.search(r"_(\d{3})$", name.partition(".")[0])
    # In other names, such as resnetv2_101, the number is a depth or a width.
    return int(stated[1]) if stated and int(stated[1]) == pretrained_config(name).input_size[-1] else 224


def pretrained_config(name: str) -> Any:
    try:
        if config := timm.get_pretrained_cfg(name):  # None for a name that timm has retired, too
            return config
    except RuntimeError:  # an unknown tag
        pass
    nearest = get_close_matches(name, timm.list_pretrained(), 3)
    advice = f"Did you mean {' or '.join(nearest)}?" if nearest else "`timm.list_pretrained()` lists them."
    raise GosoError(f"timm has no backbone named {name!r}. {advice}")
