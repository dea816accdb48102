"""Applying the protocol to one annotation file: labels, candidates and queries."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from goso_bench.arrays import Bools, IdIndex, Ints
from goso_bench.data.annotations import Annotations
from goso_bench.errors import GosoError, some_of
from goso_bench.splits import rules
from goso_bench.splits.content import Classes, Crops, GroundTruth, Labelled, TrainingTruth
lazy from goso_bench.data.masks import encode_mask

MAX_LABELS = 2 * 10**9


@dataclass(frozen=True)
class Part:
    """Some of a file's images, read in the split's classes."""

    file: Annotations
    image_rows: Ints  # ascending positions in the file's images
    class_ids: Mapping[int, int]  # from the file's category ids to the split's; other categories are dropped

    def box_classes(self, classes: Classes) -> Ints:
        """Each annotation's position in `classes`, or -1."""
        return self.class_rows(self.file.box_category_ids, classes)

    def class_rows(self, file_category_ids: Ints, classes: Classes) -> Ints:
        row_of = {class_id: row for row, class_id in enumerate(classes.ids.tolist())}
        file_ids = [category.id for category in self.file.categories]
        rows = np.array([row_of.get(self.class_ids[id_], -1) if id_ in self.class_ids else -1 for id_ in file_ids])
        return np.take(rows, IdIndex(np.array(file_ids)).find(file_category_ids))

    def image_columns(self, file_image_rows: Ints) -> Ints:
        """Each image's position in this part, or -1."""
        columns: Ints = np.full(len(self.file.image_ids), -1)
        columns[self.image_rows] = np.arange(len(self.image_rows))
        return columns[file_image_rows]

    def objects(self, classes: Classes) -> tuple[Crops, Ints]:
        """This part's annotations of `classes`, and where each stands in the file."""
        file = self.file
        class_rows, columns = self.box_classes(classes), self.image_columns(file.box_images)
        kept = np.flatnonzero((class_rows >= 0) & (columns >= 0))
        boxes = rules.pixel_boxes(file.boxes.take(kept, axis=0), file.sizes.take(file.box_images[kept], axis=0))
        return Crops(class_rows[kept], columns[kept], boxes), kept


def ground_truth(part: Part, classes: Classes, seed: int) -> GroundTruth:
    labelled = _label(part, classes)
    candidates = labelled.crops
    eligible = (labelled.positive_counts >= rules.MIN_POSITIVE_IMAGES) & (labelled.negative_counts > 0)
    fields = np.column_stack([labelled.image_ids[candidates.images], classes.ids[candidates.classes], candidates.boxes])
    chosen: list[tuple[int, int, bool]] = []
    by_class = np.argsort(candidates.classes)
    starts = np.searchsorted(candidates.classes[by_class], np.arange(len(classes) + 1))
    for class_row in np.flatnonzero(eligible):
        rows = by_class[starts[class_row] : starts[class_row + 1]]
        keys = [rules.digest(seed, *values) for values in fields[rows].tolist()]
        lowest = sorted(zip(keys, rows.tolist(), strict=True))[: rules.QUERIES_PER_CLASS["large"]]
        chosen += [
            (rules.query_id(key), row, rank < rules.QUERIES_PER_CLASS["small"])
            for rank, (key, row) in enumerate(lowest)
        ]
    if not chosen:
        raise _no_queries(part.file, labelled)
    query_ids, query_rows, in_small_set = map(np.array, zip(*sorted(chosen), strict=True))
    if len(repeated := query_ids[1:][np.diff(query_ids) == 0]):
        raise GosoError(f"Two queries collide on the id {repeated[0]}. Build with another --seed.")
    crops = candidates.subset(query_rows)
    return GroundTruth(classes, labelled.image_ids, labelled.labels, crops, query_ids, in_small_set)


def _no_queries(file: Annotations, labelled: Labelled) -> GosoError:
    side, without = rules.MIN_CROP_SIDE, "without it" if file.negatives is None else "with it in neg_category_ids"
    lacks = {
        "is in fewer than two images": labelled.positive_counts < rules.MIN_POSITIVE_IMAGES,
        f"has no image {without}": labelled.negative_counts == 0,
        f"has no box of {side}×{side} pixels or more": np.ones(len(labelled.classes), bool),
    }
    reasons = (
        f"{name!r} {next(reason for reason, lacking in lacks.items() if lacking[row])}"
        for row, name in enumerate(labelled.classes.names)
    )
    return GosoError(
        f"No class of {file.name} can have queries: {some_of(reasons)}. A class needs two images with it, one "
        f"{without}, and a box that is no crowd. Add such images."
    )


def training_truth(part: Part, classes: Classes) -> TrainingTruth:
    labelled = _label(part, classes.subset(classes.known))
    shows_unknown = np.zeros(len(part.file.image_ids), bool)
    shows_unknown[part.file.box_images[part.box_classes(classes.subset(~classes.known)) >= 0]] = True
    # The training tables do not keep target sizes.
    labels = np.minimum(labelled.labels, rules.CROWD_ONLY)
    return TrainingTruth(labelled.classes, labelled.image_ids, labels, labelled.crops, shows_unknown[part.image_rows])


def _label(part: Part, classes: Classes) -> Labelled:
    file, shape = part.file, (len(classes), len(part.image_rows))
    if shape[0] * shape[1] > MAX_LABELS:
        raise GosoError(f"{file.name} has {shape[0]:,} classes × {shape[1]:,} images; the limit is {MAX_LABELS:,}.")
    labels = np.full(shape, rules.UNJUDGED, np.uint8)
    if file.negatives is None:
        # A class that the file does not list was never looked for.
        listed = part.class_rows(np.array([category.id for category in file.categories]), classes)
        labels[listed[listed >= 0]] = rules.NEGATIVE
    else:
        columns, class_rows = part.image_columns(file.negatives[0]), part.class_rows(file.negatives[1], classes)
        kept = (columns >= 0) & (class_rows >= 0)
        labels[class_rows[kept], columns[kept]] = rules.NEGATIVE

    objects, file_rows = part.objects(classes)
    crowd = file.box_crowds[file_rows]
    codes = np.where(crowd, rules.CROWD_ONLY, rules.POSITIVE + objects.sizes).astype(np.uint8)
    np.maximum.at(labels.reshape(-1), objects.classes * shape[1] + objects.images, codes)

    candidates = objects.subset(~crowd & (np.minimum(*rules.box_sides(objects.boxes)) >= rules.MIN_CROP_SIDE))
    return Labelled(classes, file.image_ids[part.image_rows], labels, _sorted_and_distinct(candidates))


def _sorted_and_distinct(crops: Crops) -> Crops:
    # Big-endian rows sort as bytes in numeric order: faster than a lexsort of six columns, once nearly in order.
    crops = crops.subset(np.argsort(crops.images))
    fields = np.column_stack([crops.images, crops.classes, crops.boxes]).astype(">u4")
    _, first_rows = np.unique(fields.view("S24").ravel(), return_index=True)
    return crops.subset(first_rows)


def crop_masks(part: Part, labelled: Labelled) -> list[str]:
    """The mask of each crop."""

    def keys(crops: Crops) -> list[tuple[int, ...]]:
        return list(map(tuple, np.column_stack([crops.images, crops.classes, crops.boxes]).tolist()))

    objects, file_rows = part.objects(labelled.classes)
    single: Bools = ~part.file.box_crowds[file_rows]
    annotations: dict[tuple[int, ...], list[int]] = {key: [] for key in keys(labelled.crops)}
    for key, file_row in zip(keys(objects.subset(single)), file_rows[single].tolist(), strict=True):
        annotations.get(key, []).append(file_row)
    sizes = part.file.sizes[part.image_rows].tolist()
    return [
        encode_mask(
            [part.file.box_segmentations[row] for row in rows],
            sizes[image][0],
            sizes[image][1],
            f"the {labelled.classes.names[class_row]!r} at {box} in image {labelled.image_ids[image]}",
        )
        for (image, class_row, *box), rows in annotations.items()
    ]
