"""Scoring two sets of encodings against each other, in pieces that suit the device."""

import math
from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor

from goso_models.methods.base import Encoding, Method, PairScorer
from goso_models.prediction.lanes import for_each

# Numbers held at once: what a processor's cache takes, and enough to keep a GPU busy.
_CPU_BUDGET, _GPU_BUDGET = 1 << 22, 1 << 29
_GATHERED_BYTES = {True: 1 << 26, False: 1 << 31}


def encoding_bytes(encoding: Encoding) -> int:
    """Of one image."""
    return sum(part[0].nbytes for part in encoding)


def score_block(
    method: Method, crops: Encoding, images: Encoding, wanted: Tensor | None, advance: Callable[[int], object]
) -> Tensor:
    """Crops × images in float32. A pair scorer leaves NaN where `wanted` is false."""
    rows, columns, device = len(crops[0]), len(images[0]), crops[0].device
    if not isinstance(method, PairScorer):
        advance(rows * columns)
        return method.score_all(crops, images).float()
    if not method.mixed_precision and torch.is_autocast_enabled(device.type):
        crops, images = (
            [part.float() if part.is_floating_point() else part for part in side] for side in (crops, images)
        )
        with torch.autocast(device.type, enabled=False):
            return score_block(method, crops, images, wanted, advance)
    on_cpu = device.type == "cpu"
    at_once = max(1, (_CPU_BUDGET if on_cpu else _GPU_BUDGET) // method.pair_cost)
    if wanted is not None or type(method).score_all is PairScorer.score_all:  # Each pair gets a copy of its encodings.
        at_once = max(1, min(at_once, _GATHERED_BYTES[on_cpu] // encoding_bytes(crops)))
    scores = torch.full((rows, columns), torch.nan, device=device)

    def score_listed(pairs: Tensor) -> None:
        row, column = pairs.T
        scores[row, column] = method.score_pairs(
            [part[row] for part in crops], [part[column] for part in images]
        ).float()
        advance(len(pairs))

    def score_tile(tile: tuple[slice, slice]) -> None:
        scores[tile] = method.score_all([part[tile[0]] for part in crops], [part[tile[1]] for part in images])
        advance(scores[tile].numel())

    if wanted is None:
        height = min(rows, 1 << (math.isqrt(at_once).bit_length() - 1))
        width = 1 << ((at_once // height).bit_length() - 1)
        for_each(score_tile, product(_slices(rows, height), _slices(columns, width)), device)
    elif wanted.any():
        for_each(score_listed, torch.split(wanted.nonzero().to(device), at_once), device)
    return scores


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
