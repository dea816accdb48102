"""An opened split."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from goso_bench.arrays import Bools, IdIndex, Ints
from goso_bench.errors import GosoError, check_choice, some_of
from goso_bench.files import StrPath
from goso_bench.splits import tables
from goso_bench.splits.content import GroundTruth, TrainingTruth
from goso_bench.splits.definitions import is_pinned
from goso_bench.splits.manifest import read_manifest
from goso_bench.splits.rules import UNJUDGED, QuerySet
lazy from goso_bench.splits.images import Images, Photographs
lazy from goso_bench.splits.pixel_access import PixelAccess
lazy from goso_bench.splits.training import TrainingData, open_training


class Split:
    """A folder that `build-splits` wrote. `root` and `train_root` say where its data is now, if that has moved."""

    def __init__(self, folder: StrPath, root: StrPath | None = None, train_root: StrPath | None = None) -> None:
        self.folder = Path(folder)
        self.manifest = read_manifest(self.folder)
        self.name, self.fingerprint = self.manifest.name, self.manifest.fingerprint
        self.official = self.manifest.from_official_archives or is_pinned(self.fingerprint)
        self._test_root, self._train_root = root, train_root or root
        if self.manifest.validation_fold is not None:
            self._test_root = self._train_root

    def __str__(self) -> str:
        return f"{self.name} ({self.fingerprint[:12]}, {'official' if self.official else 'not official'})"

    def __repr__(self) -> str:
        return f"<Split {self} at {self.folder}>"

    @property
    def gallery_ids(self) -> Ints:
        """Ascending: the order of a score matrix's columns."""
        return self.truth.image_ids

    def query_ids(self, query_set: QuerySet = "large") -> Ints:
        """Ascending: the order of a score matrix's rows."""
        return self.truth.query_ids[self._rows_of(query_set)]

    def queries(self, query_set: QuerySet = "large") -> Images:
        """The crops, in the order of `query_ids`."""
        rows, truth = self._rows_of(query_set), self.truth
        crops = self._pixels(self._test_root).crops(tables.LARGE_QUERIES, truth.query_ids, truth.crops, self.gallery)
        return crops.subset(rows)

    def gallery(self) -> Photographs:
        """The photographs, in the order of `gallery_ids`."""
        return self._pixels(self._test_root).photographs(tables.GALLERY, self.gallery_ids)

    def training(self, drop_unknown: bool = False) -> TrainingData:
        """Known classes' crops and labelled images. `drop_unknown` leaves out images that show an unknown class."""
        if self.manifest.training_fingerprint is None:
            raise GosoError(f"{self} was built without a training file. Build it again with one.")
        with self._reading():
            truth = tables.read_training_truth(self.folder)
            self._check(truth, self.manifest.training_fingerprint)
        return open_training(self._pixels(self._train_root), truth, drop_unknown)

    def pixel_rules(self, training: bool) -> list[str]:
        """What decides the pixels beside the photographs' files, and is in no fingerprint: the EXIF rule and masks."""
        return self._pixels(None).rules(tables.TRAIN_QUERIES if training else tables.LARGE_QUERIES)

    def source_image_ids(self, query_set: QuerySet = "large") -> Ints:
        """Each query's own photograph, which a method that looks across the gallery must leave out."""
        return self.gallery_ids[self.truth.crops.images[self._rows_of(query_set)]]

    def judged(self, query_ids: ArrayLike) -> Bools:
        """Queries × gallery: the pairs that count. This is a label: use it only to skip pairs that are scored alone."""
        rows, truth = self.query_rows(query_ids), self.truth
        judged: Bools = truth.labels[truth.crops.classes[rows]] != UNJUDGED
        judged[np.arange(len(rows)), truth.crops.images[rows]] = False
        return judged

    def query_rows(self, query_ids: ArrayLike) -> Ints:
        """Each query's position in the large set."""
        return self._positions(self._query_index, query_ids, "query")

    def gallery_columns(self, image_ids: ArrayLike) -> Ints:
        """Each image's position in the gallery."""
        return self._positions(self._gallery_index, image_ids, "image")

    @cached_property
    def truth(self) -> GroundTruth:
        """The answers, for the evaluator and for reports. No method may read them."""
        with self._reading():
            truth = tables.read_ground_truth(self.folder)
            self._check(truth, self.fingerprint)
        for array in (truth.image_ids, truth.query_ids, truth.labels):
            array.flags.writeable = False
        return truth

    @cached_property
    def _query_index(self) -> IdIndex:
        return IdIndex(self.truth.query_ids)

    @cached_property
    def _gallery_index(self) -> IdIndex:
        return IdIndex(self.gallery_ids)

    def _pixels(self, root: StrPath | None) -> PixelAccess:
        return PixelAccess(self.folder, self.manifest, root)

    def _rows_of(self, query_set: QuerySet) -> Ints:
        check_choice("The query set", query_set, get_args(QuerySet))
        return self.truth.rows_of(query_set)

    def _positions(self, index: IdIndex, ids: ArrayLike, kind: str) -> Ints:
        given: Any = np.atleast_1d(np.asarray(ids))
        if given.ndim != 1 or given.dtype.kind not in "iuf" or (given.dtype.kind == "f" and (given % 1 != 0).any()):
            raise GosoError(f"{kind.capitalize()} ids must be a flat list of whole numbers.")
        positions = index.find(given.astype(np.int64, copy=False))
        if positions.min(initial=0) < 0:
            foreign = np.unique(given[positions < 0])
            rounded = kind == "query" and not (foreign % 10**6).any() and foreign.min() > 10**9
            raise GosoError(
                f"The {kind} id(s) {some_of(foreign, 3)} are not in the split that was expected, {self}. "
                + (
                    "They look rounded, as by a spreadsheet: write them with all their digits."
                    if rounded
                    else "Give the split that the predictions were made for with --split."
                )
            )
        return positions

    def _check(self, truth: GroundTruth | TrainingTruth, fingerprint: str) -> None:
        if truth.fingerprint(self.manifest.crop) != fingerprint:
            raise GosoError(f"The tables in {self.folder} no longer match its fingerprint. Build the split again.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, IndexError, TypeError) as error:
            raise GosoError(f"The tables in {self.folder} were changed ({error}). Build the split again.") from None


def as_split(given: Split | StrPath) -> Split:
    return given if isinstance(given, Split) else Split(given)
