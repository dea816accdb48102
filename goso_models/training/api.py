"""Training a method into a run's folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from goso_bench import Split
from goso_bench.errors import GosoError
from goso_bench.files import StrPath
from goso_bench.splits.split import as_split
from goso_models import provenance, runs
from goso_models.methods.registry import find_method
from goso_models.model import Model, load_model, new_model
from goso_models.runtime import Runtime
from goso_models.settings import resolve_settings
from goso_models.training.loop import delete_checkpoint
from goso_models.training.sampling import epoch_samples


def train(
    method: str,
    backbone: str | None,
    split: Split | StrPath,
    out: StrPath,
    *,
    recipe: str | None = None,
    config: StrPath | None = None,
    checkpoint: StrPath | None = None,
    runtime: Runtime | None = None,
    **changes: Any,
) -> Model:
    """Train, or resume, or load if finished. `changes` are fields of `Settings`, over `config`'s, over the recipe's."""
    settings, runtime, folder = resolve_settings(method, recipe, config, changes), runtime or Runtime(), Path(out)
    split = as_split(split)
    data = split.training(settings.drop_unknown)
    if not len(data.images) or not data.class_names:
        raise GosoError(f"{split} has no training images of known classes{' left' if settings.drop_unknown else ''}.")
    assert split.manifest.training_fingerprint
    training = runs.Training(
        split=split.name,
        fingerprint=split.manifest.training_fingerprint,
        class_names=data.class_names,
        pixel_rules=split.pixel_rules(training=True),
    )
    model = new_model(method, backbone, checkpoint, settings, training)
    if not (trains_on := model.method.trains_on):
        raise GosoError(f"{method} has nothing to train. Use `goso-models evaluate {method} --backbone {backbone}`.")
    epochs = [epoch_samples(data, trains_on, settings, epoch) for epoch in range(settings.epochs)]
    digests = data.images.digests()
    images = provenance.identities(data.images, digests)

    runs.check_resumable(folder, model.config, images)
    finished = runs.is_finished(folder)
    runtime.check_agreement("what to train", model.config, digests, runtime.precision, finished)
    if finished:
        delete_checkpoint(folder)  # in case it was killed at the very end
        return load_model(folder)
    with runtime.sole_user_of(folder):
        if runtime.is_main:
            runs.start(folder, model.config, images)
        find_method(method).train(model.method.to(runtime.device), data, digests, epochs, folder, runtime)
        # Each process has its own, such as batch statistics, and each goes on to predict a share.
        runtime.take_from_main(model.method.buffers())
        if runtime.is_main:
            runs.finish(folder, model.method)
            delete_checkpoint(folder)
    return replace(model, training_images=images)
