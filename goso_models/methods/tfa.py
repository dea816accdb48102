"""`tfa`: one self-attention layer on the frozen backbone's last tokens, trained like `ft`."""

from timm.models.vision_transformer import Block
from torch import Tensor

from goso_models.backbones import Backbone, Features
from goso_models.layers.fusion import head_count
from goso_models.methods.base import Embedder, ImageBatch, multi_label_classifier, multi_label_loss
from goso_models.settings import STAGES, Settings


class TwoStageFineTuned(Embedder):
    trains_on = "images"
    has_osf = True

    def __init__(self, backbone: Backbone, class_count: int, settings: Settings) -> None:
        super().__init__(backbone, class_count, settings)
        self.tokens = "7x7" if settings.head == "lite" else "all"
        _, width = backbone.stage_shape(STAGES[-1], self.tokens)
        self.layer = Block(width, head_count(width), qkv_bias=True)
        self.classifier = multi_label_classifier(width, class_count)

    def embed(self, features: Features) -> Tensor:
        tokens: Tensor = self.layer(features[f"stage{STAGES[-1]}"])
        return tokens.mean(1)

    def loss(self, batch: ImageBatch) -> Tensor:
        return multi_label_loss(self.classifier(self.embed(batch.images)), batch.labels)
