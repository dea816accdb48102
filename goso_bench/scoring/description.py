"""What a method says about itself. It travels in a predictions file, into the result and onto the leaderboard."""

from typing import Literal

import msgspec


class Description(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Every field is optional; None means undeclared."""

    name: str | None = None
    method: str | None = None
    backbone: str | None = None
    pretraining: str | None = None  # the data's name
    pretraining_scale: Literal["none", "imagenet-1k", "larger"] | None = None
    training_split: str | None = None  # "none" for a method that was not trained
    training_fingerprint: str | None = None
    parameters: int | None = None
    seed: int | None = None
    uses_other_gallery_images: bool | None = None
    uses_other_queries: bool | None = None
    uses_class_names: bool | None = None
    rerank_top_k: int | None = None
    gallery_images_seen_in_training: int | None = None
    command: str | None = None
    paper_url: str | None = None
    code_url: str | None = None
    weights_url: str | None = None
