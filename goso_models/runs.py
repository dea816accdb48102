"""A run's folder: config.json, model.safetensors and training_images.json, as the Hugging Face Hub lays models out."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from torch import nn
lazy from huggingface_hub import snapshot_download

from goso_bench.errors import GosoError
from goso_bench.files import write_bytes
from goso_bench.versioned import encode_json
from goso_models.settings import Settings
from goso_models.text_files import read_json
from goso_models.weights import save_tensors

FORMAT_VERSION = 1
CONFIG, WEIGHTS, TRAINING_IMAGES = "config.json", "model.safetensors", "training_images.json"
HUB_PREFIX = "hf://"
MAX_TRAINING_IMAGES_BYTES = 1 << 30  # about ten million images


class Training(msgspec.Struct, frozen=True, kw_only=True):
    split: str
    fingerprint: str  # of the training tables
    class_names: list[str]
    pixel_rules: list[str] = []


class RunConfig(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    method: str
    method_code: str | None = None  # the SHA-256 of a `module:Class`'s file
    backbone: str
    backbone_checkpoint: str | None  # the file's name, without its folder
    backbone_sha256: str  # of the weights before training
    settings: Settings
    training: Training | None


class _TrainingImages(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    images: Sequence[Sequence[str]]


def run_folder(run: str) -> Path:
    """A local folder, or `hf://owner/name`, which is downloaded."""
    if not run.startswith(HUB_PREFIX):
        return Path(run)
    try:
        return Path(snapshot_download(run.removeprefix(HUB_PREFIX), allow_patterns=[CONFIG, WEIGHTS, TRAINING_IMAGES]))
    except Exception as error:  # The Hub's clients raise many kinds.
        raise GosoError(f"Could not download {run}: {error}") from None


def is_finished(folder: Path) -> bool:
    return (folder / WEIGHTS).is_file()


def read_config(folder: Path) -> RunConfig:
    if not (folder / CONFIG).is_file():
        raise GosoError(f"{folder} is not a run: it has no {CONFIG}. Make one with `goso-models train`.")
    return read_json(folder / CONFIG, RunConfig, FORMAT_VERSION)


def read_training_images(folder: Path) -> Sequence[Sequence[str]]:
    return read_json(folder / TRAINING_IMAGES, _TrainingImages, FORMAT_VERSION, MAX_TRAINING_IMAGES_BYTES).images


def check_resumable(folder: Path, config: RunConfig, images: Sequence[Sequence[str]]) -> None:
    """Only the same training may go on in a folder that is in use."""
    if not folder.exists() or not any(not path.name.startswith(".") for path in folder.iterdir()):
        return
    if not (folder / CONFIG).exists():
        raise GosoError(f"{folder} exists and is not a run. Choose another --out.")
    earlier, asked = _flat(read_config(folder)), _flat(config)
    differing = [name for name in asked if asked[name] != earlier[name]]
    if (folder / TRAINING_IMAGES).exists() and list(read_training_images(folder)) != list(images):
        differing.append("training images")
    if differing:
        raise GosoError(f"{folder} holds a run with other {', '.join(differing)}. Choose another --out, or delete it.")


def _flat(config: RunConfig) -> dict[str, object]:
    fields = msgspec.structs.asdict(config)
    del fields["settings"]
    return fields | msgspec.structs.asdict(config.settings)


def start(folder: Path, config: RunConfig, images: Sequence[Sequence[str]]) -> None:
    write_bytes(folder / CONFIG, encode_json(config))
    write_bytes(folder / TRAINING_IMAGES, msgspec.json.encode(_TrainingImages(images=images)))


def finish(folder: Path, method: nn.Module) -> None:
    """The backbone is stored too, so that a run needs no other file."""
    save_tensors(folder / WEIGHTS, method.state_dict())
