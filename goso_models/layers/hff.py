"""Hierarchical Feature Fusion (Eq. 5)."""

from collections.abc import Mapping

import torch
from torch import Tensor

from goso_models.settings import STAGES


def fuse_stages(pooled_stages: Mapping[int, Tensor]) -> Tensor:
    """B^k = (k - 1) / N · B^(k-1) + GAP(Z^k), in float32. A stage that is left out adds nothing."""
    fused = torch.zeros_like(next(iter(pooled_stages.values())), dtype=torch.float32)
    for stage in STAGES:
        fused = fused * ((stage - 1) / len(STAGES))
        if stage in pooled_stages:
            fused = fused + pooled_stages[stage]
    return fused
