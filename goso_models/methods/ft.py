"""`ft`: the whole backbone, fine-tuned to name the known classes in a photograph."""

from torch import Tensor

from goso_models.backbones import Backbone, Features
from goso_models.methods.base import Embedder, ImageBatch, multi_label_classifier, multi_label_loss
from goso_models.settings import Settings


class FineTuned(Embedder):
    trains_on = "images"
    reads_pixels = True

    def __init__(self, backbone: Backbone, class_count: int, settings: Settings) -> None:
        super().__init__(backbone.requires_grad_(True), class_count, settings)
        self.classifier = multi_label_classifier(backbone.width, class_count)

    def embed(self, features: Features) -> Tensor:
        pooled: Tensor = self.backbone(features["pixels"])["pooled"]
        return pooled

    def loss(self, batch: ImageBatch) -> Tensor:
        return multi_label_loss(self.classifier(self.embed(batch.images)), batch.labels)
