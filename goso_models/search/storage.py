"""An index's folder: index.json, the model as a run, and shards of rows. A row describes one file content."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from goso_bench.errors import GosoError
from goso_bench.files import write_bytes
from goso_bench.versioned import decode_versioned
from goso_models.backbones import Features
from goso_models.methods.base import Encoding

# Raise it, and refuse older indexes, when the vectors of `regions` change.
FORMAT_VERSION = 1
CATALOGUE, MODEL, SHARDS = "index.json", "model", "shards"
SHARD_ROWS = 1024

# "sha256", "size" (width and height), "vectors" (8-bit) and their "scale", "grid", "cells"; if trained, "classes".
Rows = dict[str, Tensor]


class File(msgspec.Struct, frozen=True, array_like=True):
    size: int
    modified_ns: int
    sha256: str


class Catalogue(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    photos: str  # the folder
    files: dict[str, File]  # by path within it


def read_catalogue(folder: Path) -> Catalogue:
    path = folder / CATALOGUE
    if not path.is_file():
        raise GosoError(f"{folder} is not an index: it has no {CATALOGUE}. Make one with `goso-models index`.")
    return decode_versioned(path.read_bytes(), Catalogue, FORMAT_VERSION, path)


def write_catalogue(folder: Path, catalogue: Catalogue) -> None:
    write_bytes(folder / CATALOGUE, msgspec.json.encode(catalogue))


def shard_paths(folder: Path) -> list[Path]:
    return sorted((folder / SHARDS).glob("[0-9]" * 6 + ".safetensors"))


def new_shard_path(folder: Path) -> Path:
    number = max((int(path.stem) for path in shard_paths(folder)), default=0) + 1
    return folder / SHARDS / f"{number:06}.safetensors"


def read_shard(path: Path) -> Rows:
    """Mapped, not copied, so an index may be larger than memory."""
    try:
        return safetensors.torch.load_file(path)
    except SafetensorError as error:
        raise GosoError(f"{path} is damaged ({error}). Run `goso-models index` again to repair it.") from None


def digests_of(rows: Rows) -> list[str]:
    return rows["sha256"].numpy().tobytes().hex(" ", 32).split()


def quantised(regions: Tensor) -> tuple[Tensor, Tensor]:
    """8-bit vectors, and one scale an image, which can therefore be applied after its best region is found."""
    scale = regions.abs().amax((1, 2)) / 127
    return (regions / scale[:, None, None]).round().to(torch.int8), scale


def new_rows(digests: Sequence[str], sizes: Sequence[tuple[int, int]], features: Features, encoding: Encoding) -> Rows:
    vectors, scale = quantised(encoding[0])
    rows = {
        "sha256": torch.tensor([list(bytes.fromhex(digest)) for digest in digests], dtype=torch.uint8),
        "size": torch.tensor(sizes, dtype=torch.int32),
        "vectors": vectors,
        "scale": scale,
        "grid": features["grid"],
        "cells": features["cells"],
        **({"classes": encoding[1]} if len(encoding) > 1 else {}),
    }
    return {name: column.cpu() for name, column in rows.items()}


def joined(parts: Sequence[Rows]) -> Rows:
    return {name: torch.cat([rows[name] for rows in parts]) for name in parts[0]}
