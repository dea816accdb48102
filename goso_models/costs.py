"""A method's size and work, counted as the paper counts them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from goso_models.layers.fusion import FusionLayer
from goso_models.methods.base import Method, PairScorer


class Costs(NamedTuple):
    parameters: int
    gmac: float  # for one pair: both images through everything; attention products not counted


def score_as_costed(method: Method, crops: Tensor, images: Tensor) -> Tensor:
    """Score pairs of pixels with nothing shared or skipped: both backbone passes, and every layer on every token."""
    layers = [module for module in method.modules() if isinstance(module, FusionLayer)]
    for layer in layers:
        layer.mean_last = True
    try:
        left, right = (
            encode({"pixels": pixels} if method.reads_pixels else method.backbone(pixels, method.tokens))
            for encode, pixels in ((method.encode_crops, crops), (method.encode, images))
        )
        return (
            method.score_pairs(left, right) if isinstance(method, PairScorer) else method.score_all(left, right).diag()
        )
    finally:
        for layer in layers:
            layer.mean_last = False


def count_costs(method: Method) -> Costs:
    blank = torch.zeros(1, *[method.backbone.image_size] * 2, 3, device=method.backbone.mean.device)
    products: dict[nn.Module, int] = {}

    def count(module: nn.Module, inputs: object, output: Tensor) -> None:
        assert isinstance(module.weight, Tensor)
        # Set, not added: a layer runs once for each image, though we run Swin's merging layers twice.
        products[module] = output.numel() * module.weight[0].numel()

    hooks = [
        module.register_forward_hook(count) for module in method.modules() if isinstance(module, nn.Linear | nn.Conv2d)
    ]
    try:
        with torch.no_grad():
            score_as_costed(method, blank, blank)
    finally:
        for hook in hooks:
            hook.remove()
    return Costs(sum(weight.numel() for weight in method.parameters()), 2 * sum(products.values()) / 1e9)
