"""Probabilities from a rehearsal: a second model, trained without some images and classes, is scored on those."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
lazy from scipy.optimize import minimize
lazy from scipy.special import expit

from goso_bench.arrays import Bools, Ints, in_blocks
from goso_bench.splits.training import TrainingData
from goso_models.features import Extractor, FeatureSet
from goso_models.prediction.rows import RowScorer
from goso_models.regions.trained import TrainedRegions, log_odds

# One image and one class in this many are held out.
_ONE_IN = 4
_MOST_IMAGES, _CROPS_PER_CLASS = 1000, 20
_LEAST_PAIRS = 50  # of positives, and of negatives
_BINS = 15


class Rehearsal(NamedTuple):
    training: TrainingData
    images: Ints  # held out, as positions in the whole training data
    crops: Ints  # of those images, and of every class


def plan_rehearsal(data: TrainingData, seed: int) -> Rehearsal:
    generator = np.random.RandomState(seed)
    held_out = np.sort(generator.permutation(len(data.images))[: min(len(data.images) // _ONE_IN, _MOST_IMAGES)])
    kept_images = ~np.isin(np.arange(len(data.images)), held_out)
    kept_classes = generator.permutation(len(data.class_names)) >= len(data.class_names) // _ONE_IN
    candidates = generator.permutation(np.flatnonzero(~kept_images[data.crop_images]))
    crops = [candidates[data.crop_classes[candidates] == row][:_CROPS_PER_CLASS] for row in range(len(kept_classes))]
    return Rehearsal(_subset(data, kept_images, kept_classes), held_out, np.sort(np.concatenate(crops)))


def calibrate(understudy: TrainedRegions, rehearsal: Rehearsal, data: TrainingData, extractor: Extractor) -> Tensor:
    """A value for `TrainedRegions.calibration`, NaN if too few pairs are held out."""
    sources = np.searchsorted(rehearsal.images, data.crop_images[rehearsal.crops])
    labels = data.labels[rehearsal.images].T[data.crop_classes[rehearsal.crops]]
    labels[np.arange(len(labels)), sources] = -1
    if min((labels == 0).sum(), (labels == 1).sum()) < _LEAST_PAIRS:
        return torch.full((2, 2), torch.nan)
    crops, images = data.crops.subset(rehearsal.crops), data.images.subset(rehearsal.images)
    sides = FeatureSet(extractor.for_crops(), crops, crops.digests()), FeatureSet(extractor, images, images.digests())
    for side, label in zip(sides, ("held-out crops", "held-out images"), strict=True):
        side.fill_cache(label)
    with extractor.runtime.inference():
        scorer, rows = RowScorer(understudy, *sides), np.arange(len(crops))
        blocks = in_blocks(rows, scorer.queries_at_once)
        plain = torch.cat([scorer.score(block, None, lambda _: None) for block in blocks])
        expanded = torch.cat([scorer.score_expanded(block, sources[block], lambda _: None) for block in blocks])
    judged, positive = torch.from_numpy(labels >= 0), torch.from_numpy(labels == 1)
    return torch.stack([platt_scaling(log_odds(scores[judged]), positive[judged]) for scores in (plain, expanded)])


def platt_scaling(values: Tensor, positive: Tensor) -> Tensor:
    """The slope and intercept of a logistic regression; NaN if higher values are not more often positive."""
    inputs, is_positive = np.column_stack([values.numpy(), np.ones(len(values))]), positive.numpy()
    # Platt's targets, which keep the slope finite when the scores separate the two kinds.
    targets = np.where(is_positive, 1 - 1 / (is_positive.sum() + 2), 1 / ((~is_positive).sum() + 2))

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        odds = inputs @ line
        return float(np.mean(np.logaddexp(0, odds) - targets * odds)), (expit(odds) - targets) @ inputs / len(odds)

    line = torch.from_numpy(minimize(loss, [1.0, 0.0], jac=True, tol=1e-9).x).float()
    return line if line[0] > 0 else torch.full((2,), torch.nan)


def calibration_error(probabilities: Tensor, positive: Tensor) -> float:
    """The expected calibration error: the gap between promised and found positives, over bins of equal width."""
    bins = (probabilities * _BINS).long().clamp(max=_BINS - 1)
    return float(torch.bincount(bins, probabilities.double() - positive.double()).abs().sum() / len(bins))


def _subset(data: TrainingData, images: Bools, classes: Bools) -> TrainingData:
    crops = images[data.crop_images] & classes[data.crop_classes]
    return TrainingData(
        class_ids=data.class_ids[classes],
        class_names=[name for name, kept in zip(data.class_names, classes, strict=True) if kept],
        images=data.images.subset(images),
        labels=data.labels[images][:, classes],
        crops=data.crops.subset(crops),
        crop_classes=(np.cumsum(classes) - 1)[data.crop_classes[crops]],
        crop_images=(np.cumsum(images) - 1)[data.crop_images[crops]],
        crop_boxes=data.crop_boxes[crops],
    )
