"""The two kinds of method: those that embed each image once, and those that run a network on each pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from goso_models.backbones import Backbone, Features, Tokens
from goso_models.features import Extractor
from goso_models.runtime import Runtime
from goso_models.settings import Settings

# Tensors whose first axis runs over images.
Encoding = Sequence[Tensor]


@dataclass(frozen=True)
class ImageBatch:
    images: Features
    labels: Tensor  # images × classes: 1 present, 0 absent, -1 unjudged


@dataclass(frozen=True)
class PairBatch:
    crops: Features
    classes: Tensor  # each crop's
    images: Features  # crops × (1 + negatives) × ...: another image of the class, then images without it
    labels: Tensor | None = None  # of `images`, as in an ImageBatch


class Method(nn.Module):
    """Subclass `Embedder` or `PairScorer`."""

    # What `loss` gets: an ImageBatch, a PairBatch without or with negative images, or nothing, if there is no training.
    trains_on: Literal["images", "pairs", "pairs and negatives"] | None = None
    # The frozen backbone's features that the method gets: the pooled one, and the stages' tokens if this is set.
    tokens: Tokens | None = None
    # A method that trains its backbone gets {"pixels": ...} in place of features, and calls `self.backbone` itself.
    reads_pixels = False
    has_osf = False
    default_backbone: str | None = None
    # Whether its extractor gives the backbone images in their own shapes, which takes a ViT.
    any_shape = False
    # How many of a query's best images `expand_queries` reads, if the method has it.
    expansion_images = 0

    def __init__(self, backbone: Backbone, class_count: int, settings: Settings) -> None:
        super().__init__()
        self.backbone, self.class_count, self.settings = backbone, class_count, settings
        self.osf = self.has_osf and settings.osf is not False

    def derive_from_backbone(self) -> None:
        """Set what follows from the pretrained backbone. A run that is loaded has it among its weights."""

    def new_extractor(self, runtime: Runtime) -> Extractor:
        return Extractor(self.backbone, runtime, self.tokens, self.reads_pixels)

    def name_traits(self) -> list[str]:
        """What its name on a leaderboard must say besides."""
        return []

    def loss(self, batch: Any) -> Tensor:
        """The mean over the batch's samples."""
        raise NotImplementedError

    def forward(self, batch: ImageBatch | PairBatch) -> Tensor:
        return self.loss(batch)

    def encode(self, features: Features) -> Encoding:
        """All that scoring needs of each image alone."""
        raise NotImplementedError

    def encode_crops(self, features: Features) -> Encoding:
        """For a method that treats crops and photographs differently."""
        return self.encode(features)

    def score_all(self, crops: Encoding, images: Encoding) -> Tensor:
        """Crops × images."""
        raise NotImplementedError

    def expand_queries(self, crops: Encoding, best: Tensor) -> Encoding:
        """`best` is crops × images × ...: the first part of the encodings of each crop's best images."""
        raise NotImplementedError

    def to_probabilities(self, scores: Tensor, expanded: bool) -> Tensor | None:
        """In the scores' order; None from a method that is not calibrated."""
        return None


class Embedder(Method):
    """Scores by the cosine of `embed`, plus that of the frozen backbone under OSF."""

    def embed(self, features: Features) -> Tensor:
        raise NotImplementedError

    def encode(self, features: Features) -> Encoding:
        parts = [self.embed(features), *([features["pooled"]] if self.osf else [])]
        return [torch.cat([unit_length(part) for part in parts], -1)]

    def score_all(self, crops: Encoding, images: Encoding) -> Tensor:
        return inner_products(crops[0], images[0])


class PairScorer(Method):
    """Scores each pair alone, so prediction may skip pairs that are not judged."""

    # About how many numbers scoring one pair holds at once. It sets how many pairs are scored together.
    pair_cost = 1 << 14
    # Whether pairs may be scored in bfloat16. The last step must then be in float32, or most scores would tie.
    mixed_precision = False

    def score_pairs(self, crops: Encoding, images: Encoding) -> Tensor:
        """Each crop against the image in the same row."""
        raise NotImplementedError

    def score_all(self, crops: Encoding, images: Encoding) -> Tensor:
        rows, columns = len(crops[0]), len(images[0])
        repeated_crops = [part.repeat_interleave(columns, 0) for part in crops]
        return self.score_pairs(repeated_crops, [torch.cat([part] * rows) for part in images]).view(rows, columns)


def unit_length(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors.float(), dim=-1)


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """In float32 whatever the precision: bfloat16 would tie most scores."""
    with torch.autocast(left.device.type, enabled=False):
        return left @ right.mT


def multi_label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Binary cross-entropy, summed over each image's judged classes."""
    losses = functional.binary_cross_entropy_with_logits(logits.float(), (labels == 1).float(), reduction="none")
    return (losses * (labels >= 0)).sum(1).mean()


def multi_label_classifier(width: int, class_count: int) -> nn.Linear:
    """It starts by calling every class rare, so that the first steps do not push all features one way."""
    classifier = nn.Linear(width, class_count)
    nn.init.constant_(classifier.bias, -3.0)
    return classifier
