"""A method with its weights and its history, ready to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace

from goso_bench.errors import GosoError
from goso_bench.files import StrPath
from goso_models import runs
from goso_models.backbones import Backbone
from goso_models.methods.base import Method
from goso_models.methods.registry import METHODS, find_method, source_digest
from goso_models.settings import Settings, resolve_settings
from goso_models.weights import digest_of, load_tensors


@dataclass(frozen=True, repr=False)
class Model:
    method: Method
    config: runs.RunConfig
    training_images: Sequence[Sequence[str]] = ()

    def __repr__(self) -> str:
        return f"<Model {self.config.method} on {self.config.backbone}>"


def load_model(
    method_or_run: StrPath,
    backbone: str | None = None,
    *,
    checkpoint: StrPath | None = None,
    osf: bool | None = None,
    **settings: Any,
) -> Model:
    """A run (a folder, or `hf://owner/name`), or a method that needs no training on a `backbone`."""
    name = str(method_or_run)
    is_method = isinstance(method_or_run, str) and (name in METHODS or (":" in name and not Path(name).anchor))
    if name.startswith(runs.HUB_PREFIX) or not is_method or (backbone is None and Path(name, runs.CONFIG).is_file()):
        if backbone or checkpoint or any(value is not None for value in settings.values()):
            if not Path(name).exists() and not name.startswith(runs.HUB_PREFIX):
                find_method(name)
            raise GosoError(f"{name} is a run, which has its own backbone and settings. Only --osf can be changed.")
        return _load_run(runs.run_folder(name), osf)
    model = new_model(name, backbone, checkpoint, resolve_settings(name, changes=settings | {"osf": osf}), None)
    if model.method.trains_on:
        raise GosoError(f"{name} has to be trained. Run `goso-models train {name}`, then give that run's folder here.")
    return model


def new_model(
    name: str, backbone_name: str | None, checkpoint: StrPath | None, settings: Settings, training: runs.Training | None
) -> Model:
    """With a pretrained backbone, and everything else as the seed draws it."""
    backbone_name = backbone_name or find_method(name).method.default_backbone
    if backbone_name is None:
        raise GosoError(f"{name} needs a timm model, such as --backbone deit_tiny_patch16_224.fb_in1k.")
    backbone = _backbone(name, backbone_name, settings, checkpoint=Path(checkpoint) if checkpoint else None)
    config = runs.RunConfig(
        method=name,
        method_code=source_digest(name),
        backbone=backbone.name,
        backbone_checkpoint=Path(checkpoint).name if checkpoint else None,
        backbone_sha256=digest_of(backbone),
        settings=replace(settings, image_size=backbone.image_size),
        training=training,
    )
    method = build_method(config, backbone)
    method.derive_from_backbone()
    return Model(method, config)


def build_method(config: runs.RunConfig, backbone: Backbone) -> Method:
    class_count = len(config.training.class_names) if config.training else 1
    kind = find_method(config.method)
    method_class = kind.method if config.training else kind.untrained or kind.method
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.settings.seed)
        method = method_class(backbone, class_count, config.settings)
    if config.settings.osf and (not method.has_osf or method.reads_pixels):
        raise GosoError(
            f"{config.method} has no frozen backbone beside it whose cosine could be added. Leave out --osf."
        )
    if not method.reads_pixels and any(weight.requires_grad for weight in backbone.parameters()):
        raise GosoError(f"{config.method} trains its backbone, so it must set `reads_pixels = True`.")
    return method.eval()


def _backbone(method: str, name: str, settings: Settings, **weights: Any) -> Backbone:
    return Backbone(name, settings.image_size, any_shape=find_method(method).method.any_shape, **weights)


def _load_run(folder: Path, osf: bool | None) -> Model:
    config = runs.read_config(folder)
    if not runs.is_finished(folder):
        raise GosoError(f"The run {folder} has not finished. Repeat its `goso-models train` command to resume it.")
    if osf is not None:
        config = replace(config, settings=replace(config.settings, osf=osf))
    method = build_method(config, _backbone(config.method, config.backbone, config.settings, pretrained=False))
    try:
        method.load_state_dict(load_tensors(folder / runs.WEIGHTS))
    except RuntimeError as error:
        raise GosoError(
            f"The weights in {folder} do not fit its config: {' '.join(str(error).split())[:300]}"
        ) from None
    return Model(method, config, runs.read_training_images(folder))
