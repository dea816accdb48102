"""The stored runs' backbone, which importing this module adds to timm. Its own smallest ViT has 1.5 MB of weights."""

from timm.models import generate_default_cfgs, register_model
from timm.models.vision_transformer import VisionTransformer

default_cfgs = generate_default_cfgs({"stored_vit": {"input_size": (3, 32, 32), "fixed_input_size": True}})


@register_model
def stored_vit(pretrained=False, **options):
    options = {"img_size": 32} | {name: value for name, value in options.items() if "pretrained" not in name}
    options.pop("cache_dir", None)
    return VisionTransformer(patch_size=8, embed_dim=8, depth=4, num_heads=2, mlp_ratio=1, **options)
