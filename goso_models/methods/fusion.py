"""`aaf`, `sa`, `sea` and our variants: a fusion layer on each stage of the frozen backbone, HFF and OSF."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from goso_models.backbones import Backbone, Features
from goso_models.layers.attention import Form, Side
from goso_models.layers.fusion import FusionLayer
from goso_models.layers.hff import fuse_stages
from goso_models.methods.base import Encoding, PairBatch, PairScorer, inner_products, unit_length
from goso_models.settings import Settings

_RANKING_TEMPERATURE = 0.1


class Fusion(PairScorer):
    form: Form
    ranking = False  # whether a ranking loss against negative images is added
    trains_on: Literal["pairs", "pairs and negatives"] = "pairs"
    has_osf = True
    mixed_precision = True

    def __init__(self, backbone: Backbone, class_count: int, settings: Settings) -> None:
        super().__init__(backbone, class_count, settings)
        lite, self.no_match_class = settings.head == "lite", settings.pairs == "both"
        if self.ranking or self.no_match_class:
            self.trains_on = "pairs and negatives"
        self.tokens = "7x7" if lite else "all"
        shapes = {stage: backbone.stage_shape(stage, self.tokens) for stage in settings.stages}
        layers = {stage: FusionLayer(self.form, width, backbone.width, lite) for stage, (_, width) in shapes.items()}
        self.layers = nn.ModuleDict({f"stage{stage}": layer for stage, layer in layers.items()})
        self.classifier = nn.Linear(backbone.width, class_count + self.no_match_class)
        self.pair_cost = max(
            count * (count * layers[stage].heads if lite else 4 * width) for stage, (count, width) in shapes.items()
        )

    def encode(self, features: Features) -> Encoding:
        """The frozen feature, then each layer's `Side`."""
        sides = (layer.prepare(features[name]) for name, layer in self.layers.items())  # type: ignore[operator]
        return [unit_length(features["pooled"]), *(part for side in sides for part in side)]

    def fuse(self, crops: Encoding, images: Encoding) -> tuple[Tensor, Tensor]:
        """B_q and B_g, each groups × crops × images × width, from encodings with a leading axis of groups."""
        crop_halves, image_halves, size = {}, {}, len(Side._fields)
        for index, (stage, layer) in enumerate(zip(self.settings.stages, self.layers.values(), strict=True)):
            parts = slice(1 + index * size, 1 + (index + 1) * size)
            crop_halves[stage], image_halves[stage] = layer(Side(*crops[parts]), Side(*images[parts]))
        return fuse_stages(crop_halves), fuse_stages(image_halves)

    def score_pairs(self, crops: Encoding, images: Encoding) -> Tensor:
        return self._score([part[:, None] for part in crops], [part[:, None] for part in images]).flatten()

    def score_all(self, crops: Encoding, images: Encoding) -> Tensor:
        return self._score([part[None] for part in crops], [part[None] for part in images])[0]

    def loss(self, batch: PairBatch) -> Tensor:
        """Eq. 1: one classifier names the class that the pair shares, from B_q, B_g, P_q and P_g."""
        crops = self.encode({name: feature[:, None] for name, feature in batch.crops.items()})
        fused_crops, fused_images = (half[:, 0] for half in self.fuse(crops, self.encode(batch.images)))
        shared = torch.stack(
            [fused_crops[:, 0], fused_images[:, 0], batch.crops["pooled"], batch.images["pooled"][:, 0]], 1
        )
        loss = self._cross_entropy(shared, batch.classes)
        if self.no_match_class:
            unmatched = torch.cat([fused_crops[:, 1:], fused_images[:, 1:]], 1)
            # Half, so that negative pairs weigh as much as the two fused features of the positive one.
            loss = loss + self._cross_entropy(unmatched, torch.full_like(batch.classes, self.class_count)) / 2
        if self.ranking:
            logits = _cosines(fused_crops, fused_images) / _RANKING_TEMPERATURE
            loss = loss - logits.log_softmax(1)[:, 0].mean()
        return loss

    def _score(self, crops: Encoding, images: Encoding) -> Tensor:
        scores = _cosines(*self.fuse(crops, images))
        return scores + inner_products(crops[0], images[0]) if self.osf else scores  # Eq. 7

    def _cross_entropy(self, features: Tensor, classes: Tensor) -> Tensor:
        logits = self.classifier(features).flatten(0, 1).float()
        return functional.cross_entropy(logits, classes[:, None].expand(features.shape[:2]).flatten())


class AAF(Fusion):
    form = "aaf"


class SA(Fusion):
    form = "sa"


class SEA(Fusion):
    form = "sea"


class MPA(Fusion):
    form = "mpa"


class RankingSEA(SEA):
    ranking = True


class RankingMPA(MPA):
    ranking = True


def _cosines(left: Tensor, right: Tensor) -> Tensor:
    return (unit_length(left) * unit_length(right)).sum(-1)
