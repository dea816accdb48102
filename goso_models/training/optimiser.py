"""AdamW with the paper's schedule, and its state as a checkpoint."""

import math
from pathlib import Path

import torch
from torch import nn

from goso_models.settings import Settings
from goso_models.weights import load_tensors, save_tensors


def learning_rate(settings: Settings, step: int, steps_per_epoch: int) -> float:
    """Linear warm-up, then a cosine that reaches the final rate at the last step. Steps count from 0."""
    peak, total = settings.peak_learning_rate, settings.epochs * steps_per_epoch
    warmup = min(round(settings.warmup_epochs * steps_per_epoch), total)
    if step < warmup:
        return peak * (step + 1) / warmup
    final = min(settings.final_learning_rate, peak)
    return final + (peak - final) * (1 + math.cos(math.pi * (step + 1 - warmup) / (total - warmup))) / 2


class Optimiser:
    def __init__(self, method: nn.Module, settings: Settings) -> None:
        self._method, self._clip_norm = method, settings.clip_norm or math.inf
        self._weights = {name: weight for name, weight in method.named_parameters() if weight.requires_grad}
        matrices = [weight for weight in self._weights.values() if weight.ndim > 1]
        others = [weight for weight in self._weights.values() if weight.ndim <= 1]
        groups = [{"params": matrices, "weight_decay": settings.weight_decay}, {"params": others, "weight_decay": 0.0}]
        self._adamw = torch.optim.AdamW(groups, fused=True)

    def step(self, rate: float) -> float:
        """Returns the gradient's norm before clipping."""
        norm = nn.utils.clip_grad_norm_(self._weights.values(), self._clip_norm)
        for group in self._adamw.param_groups:
            group["lr"] = rate
        self._adamw.step()
        self._adamw.zero_grad()
        return float(norm)

    def save(self, path: Path, steps_done: int) -> None:
        frozen = {name for name, _ in self._method.named_parameters()} - self._weights.keys()
        tensors = {f"method/{name}": value for name, value in self._method.state_dict().items() if name not in frozen}
        for name, weight in self._weights.items():
            tensors |= {f"adamw/{name}/{part}": value for part, value in self._adamw.state.get(weight, {}).items()}
        save_tensors(path, tensors | {"steps_done": torch.tensor(steps_done)})

    def restore(self, path: Path) -> int:
        """Returns the number of steps done."""
        tensors = load_tensors(path, "Delete it, and training starts again from the first step.")
        steps_done, state = int(tensors.pop("steps_done")), self._method.state_dict()
        for key, value in tensors.items():
            owner, name, *part = key.split("/")
            if owner == "method":
                state[name].copy_(value)
            else:
                self._adamw.state[self._weights[name]][part[0]] = value.to(self._weights[name].device)
        return steps_done
