"""Reading, writing and identifying weights, never through pickled code."""

import hashlib
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from goso_bench.errors import GosoError, some_of
from goso_bench.files import write_bytes

# MoCo's query encoder, then what DistributedDataParallel adds.
_PREFIXES = ("module.encoder_q.", "encoder_q.", "module.base_encoder.", "module.", "")


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    # Cloned, since safetensors refuses tensors that share memory.
    copies = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    write_bytes(path, safetensors.torch.save(copies))


def load_tensors(path: Path, advice: str = "Copy or download it again.") -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(path.read_bytes())
    except SafetensorError as error:
        raise GosoError(f"{path} is damaged or incomplete ({error}). {advice}") from None


def digest_of(module: nn.Module) -> str:
    sha = hashlib.sha256()
    for name, tensor in module.state_dict().items():
        sha.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        sha.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return sha.hexdigest()


def load_backbone_checkpoint(network: nn.Module, path: Path, name: str) -> None:
    """Set every weight from a torchvision-, timm-, MoCo- or ReLabel-style file. Its classifier is ignored."""
    stored, wanted = _read_checkpoint(path), network.state_dict()
    prefix = max(_PREFIXES, key=lambda prefix: sum(prefix + key in stored for key in wanted))
    found = {key: stored[prefix + key] for key in wanted if isinstance(stored.get(prefix + key), Tensor)}
    unset = [key for key in wanted if key not in found and not key.endswith("num_batches_tracked")]
    misshapen = [key for key, tensor in found.items() if tensor.shape != wanted[key].shape]
    # A deeper network of the same family has every key, and more blocks.
    parts = {key.split(".")[0] for key in wanted}
    surplus = [
        key
        for key in (key.removeprefix(prefix) for key in stored if key.startswith(prefix))
        if key not in wanted and key.split(".")[0] in parts and key.endswith(".weight")
    ]
    for keys, complaint in ((unset, "lacks"), (misshapen, "has other shapes for"), (surplus, "has no place for")):
        if keys:
            subject = name if keys is surplus else "it"
            raise GosoError(
                f"{path} does not fit {name}: {subject} {complaint} {len(keys)} weight(s): {some_of(keys, 3)}. "
                "Name the checkpoint's own architecture with --backbone."
            )
    network.load_state_dict(wanted | found)


def _read_checkpoint(path: Path) -> Mapping[str, Any]:
    if path.suffix == ".safetensors":
        return load_tensors(path)
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, ValueError:
        raise GosoError(
            f"{path} is damaged, or holds more than tensors, and pickled code is never run. "
            "Save its state_dict alone, or as safetensors."
        ) from None
    for key in ("state_dict", "model"):
        if isinstance(stored, Mapping) and isinstance(stored.get(key), Mapping):
            stored = stored[key]
    if not isinstance(stored, Mapping):
        raise GosoError(f"{path} holds no state_dict.")
    return stored
