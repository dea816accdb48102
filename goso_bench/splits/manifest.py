"""A split's manifest, and the note of where its photographs lie on this machine."""

from pathlib import Path
from typing import Literal

import msgspec

from goso_bench.data.image_sources import ImageSource
from goso_bench.data.pixels import ExifRule
from goso_bench.errors import GosoError
from goso_bench.folders import restore_folder, restore_folders_in
from goso_bench.splits.rules import CropStyle
from goso_bench.versioned import decode_versioned, encode_json

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
# Hub uploads skip this folder, so a split can be shared without the paths of the machine that built it.
SOURCES = ".cache/huggingface/goso-bench-sources.json"
GIT_IGNORE = ".cache/huggingface/.gitignore"  # the same for `git push`

EmbeddedImages = Literal["none", "test", "all"]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: str
    benchmark: str
    fingerprint: str
    official: bool
    training_fingerprint: str | None
    seed: int
    crop: CropStyle
    images: EmbeddedImages
    exif: ExifRule | None
    validation_fold: int | None
    from_official_archives: bool  # with default settings
    gallery_images: int
    queries: dict[str, int]
    classes_without_queries: list[str]


class Sources(msgspec.Struct, frozen=True):
    test: ImageSource | None = None
    train: ImageSource | None = None
    format_version: int = FORMAT_VERSION


def split_folders(parent: Path) -> list[Path]:
    restore_folders_in(parent)
    return sorted(path.parent for path in parent.glob(f"[!.]*/{MANIFEST}"))


def read_manifest(folder: Path) -> Manifest:
    restore_folder(folder)
    if not (folder / MANIFEST).is_file():
        inside = list(map(str, split_folders(folder)))
        advice = f"Did you mean {' or '.join(inside)}?" if inside else "Build one with `goso-bench build-splits`."
        raise GosoError(f"{folder} is not a split: it has no {MANIFEST}. {advice}")
    return decode_versioned((folder / MANIFEST).read_bytes(), Manifest, FORMAT_VERSION, folder / MANIFEST)


def read_sources(folder: Path) -> Sources:
    path = folder / SOURCES
    return decode_versioned(path.read_bytes(), Sources, FORMAT_VERSION, path) if path.is_file() else Sources()


def write_manifest(folder: Path, manifest: Manifest, sources: Sources) -> None:
    (folder / MANIFEST).write_bytes(encode_json(manifest))
    (folder / SOURCES).parent.mkdir(parents=True)
    (folder / SOURCES).write_bytes(encode_json(sources))
    (folder / GIT_IGNORE).write_bytes(b"*\n")
