"""`frozen`: the cosine of the pretrained backbone's pooled features."""

from torch import Tensor

from goso_models.backbones import Features
from goso_models.methods.base import Embedder


class Frozen(Embedder):
    def embed(self, features: Features) -> Tensor:
        return features["pooled"]
