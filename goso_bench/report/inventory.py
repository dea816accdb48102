"""What a split holds, in counts."""

from typing import Any

import msgspec
import numpy as np

from goso_bench.arrays import Ints
from goso_bench.files import StrPath
from goso_bench.splits import rules, tables
from goso_bench.splits.content import GroundTruth
from goso_bench.splits.split import Split, as_split
from goso_bench.text_output import aligned, officialness, printable

FORMAT_VERSION = 1
_SHORT_CLASSES_PRINTED = 20


class ClassCounts(msgspec.Struct, frozen=True):
    category_id: int
    category: str
    known: bool
    positive_images: int
    negative_images: int
    unjudged_images: int
    queries: dict[str, int]  # by query set
    query_sizes: dict[str, int]  # in the large set
    shortfall: str | None  # why it has fewer queries than the large set allows


class TrainingCounts(msgspec.Struct, frozen=True):
    images: int
    images_with_unknown_classes: int
    crops: int


class Inventory(msgspec.Struct, frozen=True):
    """`print` it for a summary."""

    split: str
    fingerprint: str
    official: bool
    seed: int
    crop: rules.CropStyle
    embedded_images: str
    gallery_images: int
    classes: dict[str, int]  # all, known, unknown
    pairs: dict[str, int]  # of an image and a class: positive, negative, unjudged
    queries: dict[str, dict[str, int]]  # by query set, then by group
    training: TrainingCounts | None
    per_class: list[ClassCounts]

    @property
    def short_classes(self) -> list[ClassCounts]:
        """Fewest queries first."""
        return sorted((row for row in self.per_class if row.shortfall), key=lambda row: row.queries["large"])

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"format_version": FORMAT_VERSION, **msgspec.to_builtins(self)}

    def facts(self) -> dict[str, str]:
        training = "none"
        if self.training:
            training = (
                f"{self.training.crops:,} crops and {self.training.images:,} images, "
                f"of which {self.training.images_with_unknown_classes:,} also show an unknown class"
            )
        return {
            "Gallery": f"{self.gallery_images:,} images",
            "Classes": "{all:,}: {known:,} known, {unknown:,} unknown".format(**self.classes),
            "Labels": "{positive:,} positive, {negative:,} negative and {unjudged:,} unjudged".format(**self.pairs)
            + " pairs of an image and a class",
            "Training": training,
            "Settings": f"seed {self.seed}, {self.crop} crops, embedded images: {self.embedded_images}",
        }

    def text(self, per_class: bool = False) -> str:
        heading = f"{printable(self.split)} ({officialness(self.official)}, fingerprint {self.fingerprint[:12]})"
        counts = [[f"{name} set", *(f"{n:,}" for n in groups.values())] for name, groups in self.queries.items()]
        short, full = self.short_classes, rules.QUERIES_PER_CLASS["large"]
        listed = self.per_class if per_class else short[:_SHORT_CLASSES_PRINTED]
        verdict = f"Classes with fewer than {full} queries: {len(short):,} of {len(self.per_class):,}."
        if len(listed) < len(short):
            verdict += f" Here are the {len(listed)} with the fewest; --per-class lists all."
        return "\n\n".join(
            [
                "\n".join([heading, *(f"{label + ':':12}{value}" for label, value in self.facts().items())]),
                aligned([["queries", *self.queries["large"]], *counts]),
                verdict,
                *([_classes_table(listed)] if listed else []),
            ]
        )

    def __repr__(self) -> str:
        return self.text()


def inspect_split(split: Split | StrPath) -> Inventory:
    """Count what a split holds. This needs none of its pixels."""
    opened = as_split(split)
    truth, manifest = opened.truth, opened.manifest
    positive, negative = int(truth.positive_counts.sum()), int(truth.negative_counts.sum())
    return Inventory(
        split=opened.name,
        fingerprint=opened.fingerprint,
        official=opened.official,
        seed=manifest.seed,
        crop=manifest.crop,
        embedded_images=manifest.images,
        gallery_images=len(truth.image_ids),
        classes=_by_kind(truth.classes.known.tolist()),
        pairs={"positive": positive, "negative": negative, "unjudged": truth.labels.size - positive - negative},
        queries={
            name: _by_kind(truth.classes.known[truth.crops.classes[rows]].tolist()) | _by_size(truth.crops.sizes[rows])
            for name in rules.QUERIES_PER_CLASS
            for rows in [truth.rows_of(name)]
        },
        training=_training_counts(opened) if manifest.training_fingerprint else None,
        per_class=[_class_counts(truth, row, queries) for row, queries in enumerate(queries_by_class(truth))],
    )


def queries_by_class(truth: GroundTruth) -> list[Ints]:
    """For each class, its queries' positions in the large set, ascending."""
    counts = np.bincount(truth.crops.classes, minlength=len(truth.classes))
    return np.split(np.argsort(truth.crops.classes, kind="stable"), np.cumsum(counts)[:-1])


def _by_kind(known: list[bool]) -> dict[str, int]:
    return {"all": len(known), "known": known.count(True), "unknown": known.count(False)}


def _by_size(sizes: Ints) -> dict[str, int]:
    return dict(zip(rules.SIZES, np.bincount(sizes, minlength=len(rules.SIZES)).tolist(), strict=True))


def _training_counts(split: Split) -> TrainingCounts:
    images, crops = (
        tables.read_columns(split.folder, table, ["contains_unknown"])["contains_unknown"]
        for table in (tables.TRAIN_GALLERY, tables.TRAIN_QUERIES)
    )
    return TrainingCounts(len(images), images.to_pylist().count(True), len(crops))


def _class_counts(truth: GroundTruth, row: int, queries: Ints) -> ClassCounts:
    positives, negatives = int(truth.positive_counts[row]), int(truth.negative_counts[row])
    return ClassCounts(
        category_id=int(truth.classes.ids[row]),
        category=truth.classes.names[row],
        known=bool(truth.classes.known[row]),
        positive_images=positives,
        negative_images=negatives,
        unjudged_images=len(truth.image_ids) - positives - negatives,
        queries={"small": int(truth.in_small_set[queries].sum()), "large": len(queries)},
        query_sizes=_by_size(truth.crops.sizes[queries]),
        shortfall=_shortfall(len(queries), positives, negatives),
    )


def _shortfall(queries: int, positives: int, negatives: int) -> str | None:
    if positives < rules.MIN_POSITIVE_IMAGES:
        return f"fewer than {rules.MIN_POSITIVE_IMAGES} positive images"
    if not negatives:
        return "no negative image"
    if queries < rules.QUERIES_PER_CLASS["large"]:
        return f"{'few' if queries else 'no'} boxes of at least {rules.MIN_CROP_SIDE}×{rules.MIN_CROP_SIDE}"
    return None


def _classes_table(classes: list[ClassCounts]) -> str:
    rows = [["class", "", "short because of", "small set", "large set", "positives", "negatives"]]
    for row in classes:
        counts = (f"{count:,}" for count in (*row.queries.values(), row.positive_images, row.negative_images))
        rows.append([row.category, "known" if row.known else "unknown", row.shortfall or "", *counts])
    return aligned(rows, left_columns=3)
