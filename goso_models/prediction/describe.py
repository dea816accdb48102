"""What a predictions file says about the model that made it."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from goso_bench import Description, Split
from goso_bench.splits.rules import QuerySet
from goso_models.backbones import default_image_size
from goso_models.methods.base import PairScorer
from goso_models.methods.registry import METHODS
from goso_models.model import Model
from goso_models.settings import STAGES, Settings, resolve_settings

_BEYOND_IMAGENET_1K = re.compile(r"in(12|21|22)k|lvd|laion|openai|webli|yfcc|ig1b|datacomp|dfn|metaclip|jft")


def describe(
    model: Model,
    split: Split,
    queries: QuerySet,
    rerank: int | None,
    expanded: bool,
    seen_images: int,
    flags: list[str],
) -> Description:
    config = model.config
    # Only its author knows whether another's method reads class names.
    ours = config.method in METHODS
    pretraining, scale = (None, None) if config.backbone_checkpoint else _pretraining(config.backbone.partition(".")[2])
    backbone = config.backbone + (f" ({config.backbone_checkpoint})" if config.backbone_checkpoint else "")
    return Description(
        name=f"{config.method}{''.join(f', {trait}' for trait in _traits(model, rerank, expanded))} on {backbone}",
        method=config.method,
        backbone=backbone,
        pretraining=pretraining,
        pretraining_scale=scale,
        training_split=config.training.split if config.training else "none",
        training_fingerprint=config.training.fingerprint if config.training else None,
        parameters=sum(weight.numel() for weight in model.method.parameters()),
        seed=config.settings.seed if config.training else None,
        uses_other_gallery_images=True if rerank or expanded else False if ours else None,
        uses_other_queries=False if ours else None,
        uses_class_names=False if ours else None,
        rerank_top_k=rerank,
        gallery_images_seen_in_training=seen_images,
        command=_command(model, ["--split", f"splits/{split.name}", "--queries", queries, *flags]),
    )


def _pretraining(tag: str) -> tuple[str | None, Literal["imagenet-1k", "larger"] | None]:
    """As far as timm's tag tells."""
    if _BEYOND_IMAGENET_1K.search(tag):
        return {"lvd142m": "LVD-142M"}.get(tag, tag), "larger"
    only_1k = all(stage.endswith("in1k") for stage in tag.split("_ft_"))
    return ("ImageNet-1k", "imagenet-1k") if only_1k else (None, None)


def _traits(model: Model, rerank: int | None, expanded: bool) -> Iterator[str]:
    method, settings = model.method, model.config.settings
    if method.tokens and model.config.method in METHODS:
        yield f"{settings.head} head"
    if isinstance(method, PairScorer) and settings.stages != STAGES:
        yield f"stages {'+'.join(map(str, settings.stages))}"
    if method.has_osf and not method.osf:
        yield "no OSF"
    if rerank:
        yield f"top {rerank}"
    yield from method.name_traits()
    if expanded:
        yield "expanded"


def _command(model: Model, prediction: list[str]) -> str:
    """Commands that make the same predictions, without the user's own paths."""
    config = model.config
    source = [config.method, "--backbone", config.backbone, *_options(config.method, config.backbone, config.settings)]
    if config.backbone_checkpoint:
        source += ["--checkpoint", config.backbone_checkpoint]
    commands = [["predict", *(["run"] if config.training else source), *prediction, "--out", "predictions.parquet"]]
    if config.training:
        commands.insert(0, ["train", *source, "--split", f"splits/{config.training.split}", "--out", "run"])
    return " && ".join(shlex.join(["goso-models", *command]) for command in commands)


def _options(method: str, backbone: str, settings: Settings) -> Iterator[str]:
    defaults = resolve_settings(method)
    defaults = replace(defaults, image_size=defaults.image_size or default_image_size(backbone))
    for name in Settings.__struct_fields__:
        value, option = getattr(settings, name), name.replace("_", "-")
        if name == "options":
            yield from (word for key, given in value.items() for word in ("--option", f"{key}={json.dumps(given)}"))
        elif isinstance(value, bool) and value != getattr(defaults, name):
            yield f"--{option}" if value else f"--no-{option}"
        elif value != getattr(defaults, name):
            yield from (f"--{option}", ",".join(map(str, value)) if isinstance(value, tuple) else str(value))
