"""`regions` with training: detectors for the known classes, weighed against the best match by how known a crop looks.

Training never turns the vectors that are matched, so it cannot harm them for classes that it has not seen.
docs/regions.md gives the formulas, and the validation figures behind the constants.
"""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from goso_models.backbones import Backbone, Features
from goso_models.methods.base import Encoding, PairBatch, inner_products, multi_label_loss, unit_length
from goso_models.regions.extraction import REGIONS
from goso_models.regions.untrained import Regions, best_matches, mean_best_region
from goso_models.settings import Settings

MEMORY_IMAGES = 2000
_NEIGHBOURS = 7
# Photographs a little way down the memory's ranking (as shares of it) show what a crop has in common with anything.
_BYSTANDERS, _BYSTANDER_RANKS, _BYSTANDER_WEIGHT = 50, (0.04, 0.16), 0.3
_VOTERS, _VOTE_SHARPNESS, _VOTE_FLOOR = 30, 15.0, 0.03
_KNOWN_REGION_DISCOUNT = 0.2
_DETECTOR_SCALE, _DETECTOR_START = 15.0, -9.0
_DROPOUT, _LABEL_SMOOTHING = 0.3, 0.1
# The log-odds of a known class against "none of them".
_GATE_CLASSIFIER, _GATE_DETECTOR, _GATE_VOTES, _GATE_CLOSENESS, _GATE_OFFSET = 1.1, 0.35, 0.5, -7.5, 1.0
_MATCH_SLOPE, _MATCH_MIDPOINT = 12.0, 0.23


class TrainedRegions(Regions):
    """An encoding's second part is the chance of each known class; a crop's ends with that of none of them."""

    trains_on: Literal["pairs and negatives"] = "pairs and negatives"
    expansion_images, expansion_weight = 3, 0.5

    crop_mean: Tensor
    region_mean: Tensor
    prototypes: Tensor  # where the detectors start
    memory: Tensor  # training photographs' regions
    memory_classes: Tensor  # whether each of them shows each known class
    usual_closeness: Tensor  # of a crop and its neighbours in the memory
    calibration: Tensor  # slope and intercept on the log-odds, without and with expansion; NaN until it is fitted

    def __init__(self, backbone: Backbone, class_count: int, settings: Settings) -> None:
        super().__init__(backbone, class_count, settings)
        width = backbone.network.num_features
        self.classifier, self.detectors = nn.Linear(2 * width, class_count), nn.Linear(width, class_count)
        for weight in self.detectors.parameters():
            nn.init.zeros_(weight)
        self.register_buffer("crop_mean", torch.zeros(2, width))
        self.register_buffer("region_mean", torch.zeros(width))
        self.register_buffer("prototypes", torch.zeros(class_count, width))
        self.register_buffer("memory", torch.zeros(0, REGIONS, width, dtype=torch.bfloat16))
        self.register_buffer("memory_classes", torch.zeros(0, class_count, dtype=torch.bool))
        self.register_buffer("usual_closeness", torch.zeros(()))
        self.register_buffer("calibration", torch.full((2, 2), torch.nan))
        self.register_load_state_dict_pre_hook(_fit_memory)  # type: ignore[no-untyped-call]

    def prepare(self, crops: Features, classes: Tensor, images: Features) -> None:
        """Before the first step, from a sample of the training data."""
        self.crop_mean = _crop_parts(crops).mean(0)
        self.region_mean = super().region_vectors(images).mean((0, 1))
        members = functional.one_hot(classes, self.class_count).T.float()
        self.prototypes = unit_length(members @ self.crop_vectors(crops))

    def loss(self, batch: PairBatch) -> Tensor:
        assert batch.labels is not None
        naming = functional.cross_entropy(
            self._classify(batch.crops).float(), batch.classes, label_smoothing=_LABEL_SMOOTHING
        )
        presence = self._detect(self.region_vectors(batch.images).flatten(0, 1)).logsumexp(1)
        return naming + multi_label_loss(presence, batch.labels.flatten(0, 1))

    def remember(self, crops: Features, own: Tensor, images: Features, labels: Tensor) -> None:
        """After the last step. `own` is crops × images, true for a crop's own photograph."""
        self.memory, self.memory_classes = self.region_vectors(images).bfloat16(), labels == 1
        matches = best_matches(self.crop_vectors(crops), self.memory).masked_fill(own, -1)
        self.usual_closeness = matches.topk(min(_NEIGHBOURS, len(self.memory) - 1)).values.mean()

    def region_vectors(self, features: Features) -> Tensor:
        return unit_length(super().region_vectors(features) - self.region_mean)

    def crop_vectors(self, features: Features) -> Tensor:
        return unit_length((_crop_parts(features) - self.crop_mean).sum(1))

    def encode(self, features: Features) -> Encoding:
        regions = self.region_vectors(features)
        detections = self._detect(regions)
        # Matches count for crops of no known class, which a region of a known class is unlikely to answer.
        lengths = 1 - _KNOWN_REGION_DISCOUNT * detections.logsumexp(2, keepdim=True).sigmoid()
        return [regions * lengths, detections.logsumexp(1).sigmoid()]

    def encode_crops(self, features: Features) -> Encoding:
        vectors = self.crop_vectors(features)
        closeness, ranked = best_matches(vectors, self.memory).sort(dim=1, descending=True, stable=True)
        bystanders = (torch.linspace(*_BYSTANDER_RANKS, _BYSTANDERS) * len(self.memory)).long()
        near, somewhat_near = (
            mean_best_region(vectors, self.memory[images].float())
            for images in (ranked[:, :_NEIGHBOURS], ranked[:, bystanders])
        )
        joined = unit_length(vectors + near)
        voices = (_VOTE_SHARPNESS * closeness[:, :_VOTERS, None]).softmax(1)
        votes = (voices * self.memory_classes[ranked[:, :_VOTERS]]).sum(1)
        odds = (
            _GATE_CLASSIFIER * self._classify(features).log_softmax(1)
            + _GATE_DETECTOR * self._detect(joined)
            + _GATE_VOTES * (votes + _VOTE_FLOOR).log()
            + _GATE_CLOSENESS * (closeness[:, :_NEIGHBOURS].mean(1, keepdim=True) - self.usual_closeness)
            + _GATE_OFFSET
        )
        return [unit_length(joined - _BYSTANDER_WEIGHT * somewhat_near), functional.pad(odds, (0, 1)).softmax(1)]

    def score_matches(self, matches: Tensor, crops: Encoding, images: Encoding) -> Tensor:
        known, other = crops[1][:, :-1], crops[1][:, -1:]
        alike = torch.sigmoid(_MATCH_SLOPE * (matches - (float(self.usual_closeness) + _MATCH_MIDPOINT)))
        return inner_products(known, images[1]).addcmul_(other, alike)

    @property
    def is_calibrated(self) -> bool:
        return bool(self.calibration.isfinite().all())

    def to_probabilities(self, scores: Tensor, expanded: bool) -> Tensor | None:
        if not self.is_calibrated:
            return None
        slope, intercept = self.calibration[int(expanded)].tolist()
        return torch.sigmoid(slope * log_odds(scores) + intercept)

    def _classify(self, crops: Features) -> Tensor:
        parts = (_crop_parts(crops) - self.crop_mean).flatten(1) * math.sqrt(self.crop_mean.shape[1])
        dropped = functional.dropout(parts, _DROPOUT, self.training)
        return inner_products(dropped, self.classifier.weight) + self.classifier.bias

    def _detect(self, vectors: Tensor) -> Tensor:
        cosines = inner_products(vectors, self.prototypes + self.detectors.weight) + self.detectors.bias
        return _DETECTOR_SCALE * cosines + _DETECTOR_START


def log_odds(scores: Tensor) -> Tensor:
    return torch.logit(scores.double(), 1e-12)


def _crop_parts(features: Features) -> Tensor:
    return torch.stack([features["pooled"], features["patches"]], 1)


def _fit_memory(method: TrainedRegions, state: dict[str, Tensor], *_: Any) -> None:
    """Its length is that of the training data, which a run's config does not hold."""
    for name in {"memory", "memory_classes"} & state.keys():
        empty = method.get_buffer(name)
        setattr(method, name, empty.new_empty(len(state[name]), *empty.shape[1:]))
