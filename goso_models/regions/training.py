"""What `regions` does before and after the training loop."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from goso_bench.errors import GosoError
from goso_bench.splits.training import TrainingData
from goso_models.regions.calibration import calibrate, plan_rehearsal
from goso_models.regions.extraction import RegionExtractor
from goso_models.regions.trained import MEMORY_IMAGES, TrainedRegions
from goso_models.runtime import Runtime
from goso_models.training.batches import Batches
from goso_models.training.loop import fit
from goso_models.training.sampling import Samples, epoch_samples

logger = logging.getLogger(__name__)

_REHEARSAL = "rehearsal"
_SAMPLED_CROPS, _CROPS_FOR_CLOSENESS = 20_000, 1000


def train_regions(
    method: TrainedRegions,
    data: TrainingData,
    digests: Sequence[str],
    epochs: Sequence[Samples],
    folder: Path,
    runtime: Runtime,
) -> None:
    settings, extractor = method.settings, method.new_extractor(runtime)
    rehearsal = plan_rehearsal(data, settings.seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        understudy = TrainedRegions(method.backbone, len(rehearsal.training.class_names), settings).to(runtime.device)
    _fit(method, data, digests, epochs, extractor, folder)
    try:
        fewer = [epoch_samples(rehearsal.training, method.trains_on, settings, n) for n in range(settings.epochs)]
    except GosoError:  # Nothing is left to train on.
        pass
    else:
        kept_digests = np.delete(digests, rehearsal.images).tolist()
        _fit(understudy, rehearsal.training, kept_digests, fewer, extractor, folder / _REHEARSAL)
        method.calibration.copy_(calibrate(understudy, rehearsal, data, extractor))
    runtime.wait_for_everyone()
    if runtime.is_main:
        shutil.rmtree(folder / _REHEARSAL, ignore_errors=True)
        if not method.is_calibrated:
            logger.warning("The training data is too little to calibrate on, so this run gives no probabilities.")


def _fit(
    method: TrainedRegions,
    data: TrainingData,
    digests: Sequence[str],
    epochs: Sequence[Samples],
    extractor: RegionExtractor,
    folder: Path,
) -> None:
    runtime, batches = extractor.runtime, Batches(data, extractor, digests, epochs)
    sample = _sample(epochs, method.settings.seed)
    crops, images = batches.features(sample)
    method.prepare(crops, torch.from_numpy(data.crop_classes[sample.crops]).long().to(runtime.device), images)
    fit(method, batches, epochs, folder, runtime)
    own = torch.from_numpy(data.crop_images[sample.crops[:_CROPS_FOR_CLOSENESS], None] == sample.images)
    labels = torch.from_numpy(data.labels[sample.images]).to(runtime.device)
    method.remember({name: part[: len(own)] for name, part in crops.items()}, own.to(runtime.device), images, labels)


def _sample(epochs: Sequence[Samples], seed: int) -> Samples:
    """Crops with classes as balanced as training sees them, and distinct images for the memory."""
    images = np.concatenate([samples.images.ravel() for samples in epochs])
    mirrored = np.concatenate([samples.mirror_images.ravel() for samples in epochs])
    chosen = np.random.RandomState(seed).permutation(np.unique(images, return_index=True)[1])[:MEMORY_IMAGES]
    first = epochs[0]
    return Samples(images[chosen], mirrored[chosen], first.crops[:_SAMPLED_CROPS], first.mirror_crops[:_SAMPLED_CROPS])
