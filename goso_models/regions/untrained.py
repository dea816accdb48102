"""`regions` without training: the cosine of a crop and the photograph's region that is most like it."""

import torch
from torch import Tensor

from goso_models.backbones import Backbone, Features
from goso_models.methods.base import Encoding, Method, inner_products, unit_length
from goso_models.regions.extraction import RegionExtractor, blur_direction
from goso_models.runtime import Runtime
from goso_models.settings import Settings

_SCENE_WEIGHT = 0.5
# Cosines held at once: what a processor's cache takes, and enough to keep a GPU busy.
_CPU_TILE, _GPU_TILE = 1 << 20, 1 << 28


class Regions(Method):
    """The first part of a crop's encoding is its vector, and of a photograph's its regions' vectors."""

    default_backbone = "vit_small_patch14_dinov2.lvd142m"
    any_shape = True
    expansion_images, expansion_weight = 5, 1.0
    blur: Tensor  # a direction that says nothing of what a crop shows

    def __init__(self, backbone: Backbone, class_count: int, settings: Settings) -> None:
        super().__init__(backbone, class_count, settings)
        if not self.trains_on:  # Training subtracts the crops' real mean instead.
            self.register_buffer("blur", torch.zeros(backbone.network.num_features))

    def derive_from_backbone(self) -> None:
        if not self.trains_on:
            self.blur = blur_direction(self.backbone)

    def new_extractor(self, runtime: Runtime) -> RegionExtractor:
        return RegionExtractor(self.backbone, runtime)

    def name_traits(self) -> list[str]:
        return ["trained" if self.trains_on else "untrained", f"{self.settings.image_size} px"]

    def encode(self, features: Features) -> Encoding:
        return [self.region_vectors(features)]

    def encode_crops(self, features: Features) -> Encoding:
        return [self.crop_vectors(features)]

    def region_vectors(self, features: Features) -> Tensor:
        return unit_length(features["regions"].float() + _SCENE_WEIGHT * features["pooled"].unsqueeze(-2))

    def crop_vectors(self, features: Features) -> Tensor:
        vectors = features["pooled"] + features["patches"]
        return unit_length(vectors - (vectors * self.blur).sum(1, keepdim=True) * self.blur)

    def score_all(self, crops: Encoding, images: Encoding) -> Tensor:
        return self.score_matches(best_matches(crops[0], images[0]), crops, images)

    def score_matches(self, matches: Tensor, crops: Encoding, images: Encoding) -> Tensor:
        """Scores from `best_matches`. It reads no vectors, which an index keeps in another form."""
        return matches

    def expand_queries(self, crops: Encoding, best: Tensor) -> Encoding:
        return [unit_length(crops[0] + self.expansion_weight * mean_best_region(crops[0], best)), *crops[1:]]


def best_matches(vectors: Tensor, regions: Tensor) -> Tensor:
    """Vectors × images: each one's largest inner product with a region of each image."""
    tile = _CPU_TILE if regions.device.type == "cpu" else _GPU_TILE
    images_at_once = max(1, tile // (regions.shape[1] * max(len(vectors), regions.shape[2])))
    return torch.cat(
        [
            # With the regions on the left, many vectors' product can take half as long again.
            inner_products(vectors, part.flatten(0, 1).float()).view(len(vectors), len(part), -1).amax(2)
            for part in torch.split(regions, images_at_once)
        ],
        dim=1,
    )


def mean_best_region(vectors: Tensor, regions: Tensor) -> Tensor:
    """For each vector, the mean of its best region in each of its own images: vectors × images × regions × width."""
    best = (regions * vectors[:, None, None]).sum(-1).argmax(2)
    return regions.take_along_dim(best[:, :, None, None], 2).mean((1, 2))
