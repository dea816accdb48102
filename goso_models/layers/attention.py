"""The four ways in which a crop's and a photograph's tokens attend to each other.

Shapes: B independent groups, each pairing every one of A asking images with every one of O others;
H heads of width D; I asking tokens and J answering ones.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Form = Literal["aaf", "sa", "sea", "mpa"]

_LOGITS_IN_CACHE = 1 << 20


class Side(NamedTuple):
    """What a fusion layer needs of one image alone, so that it is computed once and not for every pair."""

    tokens: Tensor  # B, images, tokens, width
    queries: Tensor  # B, images, H, tokens, D
    keys: Tensor
    values: Tensor


Attend = Callable[[Form, Side, Side], Tensor]


def exchange(form: Form, attend: Attend, crops: Side, photographs: Side) -> tuple[Tensor, Tensor]:
    """The crop's half and the photograph's half, each B × crops × photographs × tokens × width."""
    crop_asks, photograph_asks = attend(form, crops, photographs), attend(form, photographs, crops).transpose(1, 2)
    # In `mpa` a side keeps its own values, pooled by the other's attention to them.
    return (photograph_asks, crop_asks) if form == "mpa" else (crop_asks, photograph_asks)


def attend_by_token(form: Form, asker: Side, other: Side) -> Tensor:
    """B, A, O, I, width."""
    pairs = (*asker.queries.shape[:2], other.queries.shape[1])

    def paired(tensor: Tensor, new_axis: int) -> Tensor:
        return tensor.unsqueeze(new_axis).expand(*pairs, -1, -1, -1).flatten(0, 2)

    keys = paired(other.keys, 1)
    values = paired(asker.values, 2) if form == "sea" else paired(other.values, 1)  # Eq. 3: A_g V_q
    if form == "aaf":  # Eq. 2: over the tokens of both
        keys, values = torch.cat([paired(asker.keys, 2), keys], 2), torch.cat([paired(asker.values, 2), values], 2)
    attended = _attention(paired(asker.queries, 2), keys, values)
    return attended.transpose(1, 2).reshape(*pairs, attended.shape[2], -1)


def attend_on_average(form: Form, asker: Side, other: Side) -> Tensor:
    """B, A, O, 1, width: the token mean of `attend_by_token`, from the attention maps' column means alone."""
    count, width = asker.queries.shape[-2:]
    scaled = asker.queries * width**-0.5
    # One large product for all pairs. With A last, the softmax and the mean run along whole vectors.
    queries = scaled.permute(0, 2, 4, 3, 1)  # B, H, D, I, A
    keys = other.keys.transpose(1, 2)  # B, H, O, J, D
    if form == "aaf":  # The asker's own tokens are the same in every pair, so one more key stands for them all.
        keys = functional.pad(keys, (0, 0, 0, 1))
    logits = (keys.flatten(2, 3) @ queries.flatten(3)).view(*keys.shape[:4], *queries.shape[3:])  # B, H, O, J, I, A
    if form == "aaf":
        own_logits = scaled @ asker.keys.mT  # B, A, H, I, I
        logits[:, :, :, -1] = own_logits.logsumexp(-1).permute(0, 2, 3, 1).unsqueeze(2)
    maps = logits.softmax(3, dtype=logits.dtype)
    weights = maps.sum(4, dtype=logits.dtype) / count  # B, H, O, J, A
    if form == "sea":
        attended = torch.einsum("bhoja,bahjd->baohd", weights, asker.values)
    else:
        attended = torch.einsum("bhoja,bohjd->baohd", weights[:, :, :, : other.values.shape[3]], other.values)
    if form == "aaf":
        own = own_logits.softmax(-1, dtype=logits.dtype) @ asker.values
        attended = attended + torch.einsum("bhoia,bahid->baohd", maps[:, :, :, -1] / count, own)
    return attended.flatten(3).unsqueeze(3)


def _attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if queries.device.type != "cpu" or queries.dtype != torch.bfloat16:
        return functional.scaled_dot_product_attention(queries, keys, values)
    # On a CPU, torch's fused kernel is no faster in bfloat16 than in float32. Plain products are twice as fast.
    maps_at_once = max(1, _LOGITS_IN_CACHE // (queries.shape[-2] * keys.shape[-2]))
    pieces = (
        torch.split(part.flatten(0, 1), maps_at_once) for part in (queries * queries.shape[-1] ** -0.5, keys, values)
    )
    return torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in zip(*pieces, strict=True)]).view(queries.shape)
