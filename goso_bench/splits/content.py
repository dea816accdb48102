"""What a split says, apart from its pixels, and the fingerprints of that."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from goso_bench.arrays import Bools, Ints
from goso_bench.splits.rules import CROWD_ONLY, NEGATIVE, CropStyle, QuerySet, size_indices


@dataclass(frozen=True)
class Classes:
    """In ascending id."""

    ids: Ints
    names: list[str]
    known: Bools

    def __len__(self) -> int:
        return len(self.ids)

    def subset(self, keep: Bools) -> Classes:
        return Classes(self.ids[keep], [self.names[row] for row in np.flatnonzero(keep)], self.known[keep])


@dataclass(frozen=True)
class Crops:
    """Objects, as positions in a list of classes and of images."""

    classes: Ints
    images: Ints
    boxes: Ints

    def __len__(self) -> int:
        return len(self.classes)

    def subset(self, rows: Ints | Bools) -> Crops:
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows
        # `take` moves whole rows, five times as fast as indexing does.
        return Crops(self.classes[positions], self.images[positions], self.boxes.take(positions, axis=0))

    @cached_property
    def sizes(self) -> Ints:
        return size_indices(self.boxes)


@dataclass(frozen=True)
class Labelled:
    """Images in ascending id, their label for each class, and crops cut from them."""

    classes: Classes
    image_ids: Ints
    labels: NDArray[np.uint8]  # classes × images, in the codes of `rules`
    crops: Crops

    @cached_property
    def positive_counts(self) -> Ints:
        return np.array([np.count_nonzero(row >= CROWD_ONLY) for row in self.labels], np.int64)

    @cached_property
    def negative_counts(self) -> Ints:
        return np.array([np.count_nonzero(row == NEGATIVE) for row in self.labels], np.int64)

    def _fingerprint(self, heading: str, *more: Ints | Bools) -> str:
        crops = self.crops
        sha = hashlib.sha256(f"{heading}\n".encode())
        for numbers in (
            np.array([len(self.classes), len(self.image_ids), len(crops)]),
            self.classes.ids,
            self.classes.known,
            self.image_ids,
            self.classes.ids[crops.classes],
            self.image_ids[crops.images],
            crops.boxes,
            *more,
        ):
            sha.update(np.ascontiguousarray(numbers, "<i8").data)
        sha.update(np.ascontiguousarray(self.labels).data)
        return sha.hexdigest()


@dataclass(frozen=True)
class GroundTruth(Labelled):
    """The test protocol. `crops` are the large set's queries, in ascending id: an order that hides their classes."""

    query_ids: Ints
    in_small_set: Bools

    def rows_of(self, query_set: QuerySet) -> Ints:
        return np.flatnonzero(self.in_small_set) if query_set == "small" else np.arange(len(self.query_ids))

    def fingerprint(self, crop: CropStyle) -> str:
        return self._fingerprint(f"goso-test-1:{crop}", self.query_ids, self.in_small_set)


@dataclass(frozen=True)
class TrainingTruth(Labelled):
    """Known classes only. `crops` are every candidate."""

    contains_unknown: Bools

    def fingerprint(self, crop: CropStyle) -> str:
        return self._fingerprint(f"goso-train-1:{crop}", self.contains_unknown)
