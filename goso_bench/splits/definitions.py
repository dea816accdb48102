"""The named benchmarks, as the files under `splits/` define them."""

from functools import cache
from importlib.resources import files

import msgspec

from goso_bench.data.archives import Archive


class PartDefinition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    member: str  # the annotation file's path in its archive
    archive: Archive
    image_folder: str | None = None  # without one, a record's coco_url names its folder
    image_archive: Archive | None = None


class Definition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    known: dict[str, int]
    unknown: dict[str, int]
    images_url: str = ""
    test: PartDefinition | None = None
    train: PartDefinition | None = None
    fingerprint: str | None = None


DEFINED = ("coco-60-20", "lvis-400", "toy")


@cache
def definition(name: str) -> Definition:
    return msgspec.toml.decode(files("goso_definitions").joinpath(f"{name}.toml").read_bytes(), type=Definition)


def is_pinned(fingerprint: str) -> bool:
    return any(definition(name).fingerprint == fingerprint for name in DEFINED)
