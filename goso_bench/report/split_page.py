"""The page that shows a split itself."""

from typing import NamedTuple

import numpy as np

from goso_bench.arrays import Ints
from goso_bench.files import StrPath
from goso_bench.report.inventory import Inventory, inspect_split, queries_by_class
from goso_bench.report.page import check_count, check_destination, write_page
from goso_bench.report.pictures import gather_pictures
from goso_bench.splits import rules
from goso_bench.splits.content import GroundTruth
from goso_bench.splits.split import Split, as_split

_GALLERY_SAMPLES = 12


class Sample(NamedTuple):
    query_id: int
    width: int
    height: int


def write_split_page(split: Split | StrPath, out: StrPath, *, samples: int = 6, pictures: bool = True) -> Inventory:
    """Write the counts, `samples` crops of each class, and a few gallery images with their boxes."""
    check_count("samples", samples, rules.QUERIES_PER_CLASS["large"])
    check_destination(out)
    opened = as_split(split)
    truth, inventory = opened.truth, inspect_split(opened)
    by_class = zip(truth.classes.ids.tolist(), queries_by_class(truth), strict=True)
    crops = {class_id: _samples(truth, queries, samples) for class_id, queries in by_class}
    query_ids = [sample.query_id for of_class in crops.values() for sample in of_class]
    columns = _evenly(np.unique(truth.crops.images), _GALLERY_SAMPLES).tolist()
    write_page(
        out,
        "split.html",
        title=opened.name,
        split=opened,
        inventory=inventory,
        allowed=rules.QUERIES_PER_CLASS,
        samples=crops,
        pictures=gather_pictures(opened, columns, query_ids, pictures),
    )
    return inventory


def _samples(truth: GroundTruth, queries: Ints, count: int) -> list[Sample]:
    """From small to large, so that they show the class's range."""
    sides = np.column_stack(rules.box_sides(truth.crops.boxes[queries]))
    chosen = _evenly(np.argsort(sides.prod(axis=1), kind="stable"), count)
    return [Sample(int(truth.query_ids[queries[place]]), *sides[place].tolist()) for place in chosen]


def _evenly(values: Ints, count: int) -> Ints:
    """The middles of `count` equal stretches."""
    if len(values) <= count:
        return values
    return values[(2 * np.arange(count) + 1) * len(values) // (2 * count)]
