"""Building a split folder."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from goso_bench.data.pixels import ExifRule
from goso_bench.errors import GosoError, check_choice
from goso_bench.files import StrPath
from goso_bench.folders import replacing_folder
from goso_bench.splits import benchmarks, labelling, tables
from goso_bench.splits.assembly import test_tables, training_tables
from goso_bench.splits.card import dataset_card
from goso_bench.splits.definitions import DEFINED, definition, is_pinned
from goso_bench.splits.export import write_tables
from goso_bench.splits.manifest import (
    GIT_IGNORE,
    MANIFEST,
    SOURCES,
    EmbeddedImages,
    Manifest,
    Sources,
    read_manifest,
    write_manifest,
)
from goso_bench.splits.rules import FOLDS, CropStyle
from goso_bench.splits.split import Split

logger = logging.getLogger(__name__)

_CARD = "README.md"
_OUR_FILES = {MANIFEST, SOURCES, GIT_IGNORE, _CARD, *map(tables.file_name, tables.ALL_TABLES)}


def build_split(
    benchmark: str = "coco-60-20",
    *,
    root: StrPath | None = None,
    out: StrPath = "splits",
    images: EmbeddedImages = "test",
    crop: CropStyle = "box",
    seed: int = 0,
    validation: int | None = None,
    name: str | None = None,
    test: StrPath | None = None,
    train: StrPath | None = None,
    train_root: StrPath | None = None,
    unknown: Sequence[str] = (),
    exif: ExifRule | None = None,
) -> Split:
    """Write `<out>/<name>/` and open it. The arguments are those of `goso-bench build-splits`."""
    check_choice("benchmark", benchmark, (*DEFINED, "custom"))
    check_choice("images", images, get_args(EmbeddedImages))
    check_choice("crop", crop, get_args(CropStyle))
    check_choice("validation", validation, (None, *range(FOLDS)))
    check_choice("exif", exif, (None, *get_args(ExifRule)))
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise GosoError(f"seed is {seed!r}; it must be a whole number from 0 to 2**63 - 1.")
    # Digests spell these out, so True or 1.0 would give another split than 1.
    seed, validation = int(seed), None if validation is None else int(validation)
    name = (name or benchmark) + ("" if validation is None else f"-val{validation}")
    folder = _checked_folder(Path(out), name)

    # COCO's and LVIS's boxes are read as pycocotools reads them: on the pixels as stored.
    exif = exif or (None if benchmark == "custom" else "ignore")
    reading = benchmarks.Reading(crop == "mask", exif)
    if benchmark == "custom":
        if test is None:
            raise GosoError("`custom` needs a COCO- or LVIS-format file: give it with --test.")
        named = [unknown] if isinstance(unknown, str) else unknown
        chosen = benchmarks.custom_benchmark(Path(test), _path(root), _path(train), _path(train_root), named, reading)
    elif test or train or train_root or unknown:
        raise GosoError(f"--test, --train, --train-root and --unknown are for `custom`, not for {benchmark}.")
    elif benchmark == "toy":
        chosen = benchmarks.toy_benchmark(reading)
    else:
        chosen = benchmarks.named_benchmark(benchmark, _path(root), seed, reading)
    if validation is not None:
        chosen = benchmarks.validation_benchmark(chosen, seed, validation)

    truth = labelling.ground_truth(chosen.test.part, chosen.classes, seed)
    contents = test_tables(chosen.test, truth, reading, embedded=images != "none")
    training = None
    if chosen.train:
        training = labelling.training_truth(chosen.train.part, chosen.classes)
        contents |= training_tables(chosen.train, training, reading, embedded=images == "all")

    fingerprint = truth.fingerprint(crop)
    verified = all(side.from_official_archive for side in (chosen.test, chosen.train) if side)
    verified = verified and (seed, crop, exif) == (0, "box", "ignore")
    if verified:
        _compare_with_pin(benchmark, fingerprint)
    manifest = Manifest(
        name=name,
        benchmark=benchmark,
        fingerprint=fingerprint,
        official=verified or is_pinned(fingerprint),
        training_fingerprint=training.fingerprint(crop) if training else None,
        seed=seed,
        crop=crop,
        images=images,
        exif=exif,
        validation_fold=validation,
        from_official_archives=verified,
        gallery_images=len(truth.image_ids),
        queries={"small": int(truth.in_small_set.sum()), "large": len(truth.query_ids)},
        classes_without_queries=truth.classes.subset(~np.isin(range(len(truth.classes)), truth.crops.classes)).names,
    )
    with replacing_folder(folder, _OUR_FILES) as fresh:
        hashes = write_tables(fresh, contents)
        (fresh / _CARD).write_bytes(dataset_card(manifest, hashes).encode())
        write_manifest(fresh, manifest, Sources(chosen.test.source, chosen.train.source if chosen.train else None))
    return Split(folder)


def _checked_folder(out: Path, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise GosoError(f"{name!r} cannot name a split's folder. Use letters, digits, '-', '_' and '.' in --name.")
    folder = out / name
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        try:
            read_manifest(folder)
        except GosoError:
            raise GosoError(
                f"{folder} exists and is no split that can be replaced. Choose another --out or --name."
            ) from None
    return folder


def _compare_with_pin(benchmark: str, fingerprint: str) -> None:
    pinned = definition(benchmark).fingerprint
    if pinned not in (None, fingerprint):
        logger.warning(
            "WARNING: THE PINNED FINGERPRINT OF %s IS WRONG. The official archives give %s, not %s. The archives are "
            "right and this split is official. Please report both values to the goso-bench maintainers.",
            *(benchmark, fingerprint, pinned),
        )


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)
