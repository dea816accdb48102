"""A split's content as Arrow tables, and back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from goso_bench.arrays import Bools, IdIndex, Ints, from_lists, to_arrow, to_lists, to_numpy, to_strings
from goso_bench.errors import GosoError
from goso_bench.splits import rules
from goso_bench.splits.content import Classes, Crops, GroundTruth, Labelled, TrainingTruth

# Each table's config and split, as `datasets` calls them.
TableName = tuple[str, str]
SMALL_QUERIES, LARGE_QUERIES = ("queries", "small"), ("queries", "large")
GALLERY, CLASSES = ("gallery", "test"), ("classes", "test")
TRAIN_QUERIES, TRAIN_GALLERY = ("train_queries", "train"), ("train_gallery", "train")
ALL_TABLES = (SMALL_QUERIES, LARGE_QUERIES, GALLERY, CLASSES, TRAIN_QUERIES, TRAIN_GALLERY)

_CROP_COLUMNS = ["category_id", "source_image_id", "box"]
_LABEL_COLUMNS = ["positive_category_ids", "negative_category_ids", "positive_sizes"]
_LABELS_PER_BATCH = 1 << 18
_CODE_OF = {"crowd": rules.CROWD_ONLY} | {name: rules.POSITIVE + row for row, name in enumerate(rules.SIZES)}


def file_name(table: TableName) -> str:
    return "{}/{}.parquet".format(*table)


def classes_table(truth: GroundTruth) -> pa.Table:
    def counts(query_set: rules.QuerySet) -> pa.Array:
        return to_arrow(np.bincount(truth.crops.classes[truth.rows_of(query_set)], minlength=len(truth.classes)))

    return pa.table(
        {
            "category_id": to_arrow(truth.classes.ids),
            "category": to_strings(truth.classes.names),
            "known": to_arrow(truth.classes.known),
            "positive_images": to_arrow(truth.positive_counts),
            "negative_images": to_arrow(truth.negative_counts),
            "small_queries": counts("small"),
            "large_queries": counts("large"),
        }
    )


def crops_table(truth: Labelled, masks: Sequence[str] | None) -> pa.Table:
    crops = truth.crops
    columns = {
        **({"query_id": to_arrow(truth.query_ids)} if isinstance(truth, GroundTruth) else {}),
        "category_id": to_arrow(truth.classes.ids[crops.classes]),
        "category": to_strings(truth.classes.names, crops.classes),
        "known": to_arrow(truth.classes.known[crops.classes]),
        "size": to_strings(rules.SIZES, crops.sizes),
        "source_image_id": to_arrow(truth.image_ids[crops.images]),
        "box": to_lists(crops.boxes.ravel(), np.full(len(crops), 4)),
    }
    if isinstance(truth, TrainingTruth):
        columns["contains_unknown"] = to_arrow(truth.contains_unknown[crops.images])
    if masks is not None:
        columns["mask"] = to_strings(masks)
    return pa.table(columns)


def gallery_table(truth: Labelled, paths: Sequence[str], sizes: Ints) -> pa.Table:
    by_image = np.ascontiguousarray(truth.labels.T)

    def class_ids(chosen: Bools) -> pa.Array:
        return to_lists(np.broadcast_to(truth.classes.ids, chosen.shape)[chosen], chosen.sum(axis=1))

    positive = by_image >= rules.CROWD_ONLY
    columns = {
        "image_id": to_arrow(truth.image_ids),
        "file_name": to_strings(paths),
        "width": to_arrow(sizes[:, 0]),
        "height": to_arrow(sizes[:, 1]),
        "positive_category_ids": class_ids(positive),
        "negative_category_ids": class_ids(by_image == rules.NEGATIVE),
    }
    if isinstance(truth, TrainingTruth):
        columns["contains_unknown"] = to_arrow(truth.contains_unknown)
    else:
        names = to_strings(["crowd", *rules.SIZES], by_image[positive] - rules.CROWD_ONLY)
        columns["positive_sizes"] = pa.ListArray.from_arrays(columns["positive_category_ids"].offsets, names)
    return pa.table(columns)


def objects_column(objects: Crops, crowds: Bools, truth: Labelled) -> pa.Array:
    """Every annotated box of each gallery image, for people who look at results."""
    order = np.lexsort((crowds, *objects.boxes.T[::-1], objects.classes, objects.images))
    ordered = objects.subset(order)
    fields = pa.StructArray.from_arrays(
        [
            to_arrow(truth.classes.ids[ordered.classes]),
            to_lists(ordered.boxes.ravel(), np.full(len(ordered), 4)),
            to_arrow(crowds[order]),
        ],
        ["category_id", "box", "crowd"],
    )
    offsets = np.searchsorted(ordered.images, np.arange(len(truth.image_ids) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(to_arrow(offsets), fields)


def read_columns(folder: Path, table: TableName, columns: Sequence[str]) -> pa.Table:
    """Those of `columns` that the table has."""
    with _opened(folder, table) as file:
        return file.read(columns, use_threads=False)


@contextmanager
def _opened(folder: Path, table: TableName) -> Iterator[pq.ParquetFile]:
    path = folder / file_name(table)
    with reading_table(path), pq.ParquetFile(path.absolute()) as file:  # Arrow takes `a:b/c` for an address.
        yield file


@contextmanager
def reading_table(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise GosoError(f"{path} is missing or damaged ({error}). Build the split again.") from None


def read_ground_truth(folder: Path) -> GroundTruth:
    classes = _read_classes(folder)
    image_ids = to_numpy(read_columns(folder, GALLERY, ["image_id"])["image_id"])
    queries = read_columns(folder, LARGE_QUERIES, ["query_id", *_CROP_COLUMNS])
    query_ids = to_numpy(queries["query_id"])
    small_ids = to_numpy(read_columns(folder, SMALL_QUERIES, ["query_id"])["query_id"])
    labels, crops = _read_labels(folder, GALLERY, classes), _crops(queries, classes, image_ids)
    in_small_set = IdIndex(small_ids).find(query_ids) >= 0
    if not np.array_equal(query_ids[in_small_set], small_ids):
        raise GosoError(f"The small queries in {folder} are no longer part of the large. Build the split again.")
    return GroundTruth(classes, image_ids, labels, crops, query_ids, in_small_set)


def read_training_truth(folder: Path) -> TrainingTruth:
    classes = _read_classes(folder)
    known = classes.subset(classes.known)
    gallery = read_columns(folder, TRAIN_GALLERY, ["image_id", "contains_unknown"])
    image_ids = to_numpy(gallery["image_id"])
    crops = _crops(read_columns(folder, TRAIN_QUERIES, _CROP_COLUMNS), known, image_ids)
    labels = _read_labels(folder, TRAIN_GALLERY, known)
    return TrainingTruth(known, image_ids, labels, crops, to_numpy(gallery["contains_unknown"]))


def _read_classes(folder: Path) -> Classes:
    table = read_columns(folder, CLASSES, ["category_id", "category", "known"])
    return Classes(to_numpy(table["category_id"]), table["category"].to_pylist(), to_numpy(table["known"]))


def _read_labels(folder: Path, table: TableName, classes: Classes) -> NDArray[np.uint8]:
    """A batch at a time: as lists of ids, the labels take dozens of times their memory."""
    with _opened(folder, table) as file:
        labels = np.full((len(classes), file.metadata.num_rows), rules.UNJUDGED, np.uint8)
        index, start, batch_rows = IdIndex(classes.ids), 0, 1 + _LABELS_PER_BATCH // max(1, len(classes))
        for batch in file.iter_batches(batch_rows, columns=_LABEL_COLUMNS, use_threads=False):
            positive = _size_codes(batch["positive_sizes"]) if table == GALLERY else rules.CROWD_ONLY
            for column, codes in (("negative_category_ids", rules.NEGATIVE), ("positive_category_ids", positive)):
                images, class_ids = from_lists(batch[column])
                labels[index.find(class_ids), start + images] = codes
            start += len(batch)
    return labels


def _size_codes(lists: pa.Array) -> Ints:
    sizes = lists.flatten().dictionary_encode()
    codes = np.array([_CODE_OF[name] for name in sizes.dictionary.to_pylist()], np.uint8)
    positions: Ints = to_numpy(sizes.indices)
    return codes.take(positions)


def _crops(table: pa.Table, classes: Classes, image_ids: Ints) -> Crops:
    return Crops(
        IdIndex(classes.ids).find(to_numpy(table["category_id"])),
        IdIndex(image_ids).find(to_numpy(table["source_image_id"])),
        to_numpy(table["box"].combine_chunks().flatten()).reshape(-1, 4),
    )
