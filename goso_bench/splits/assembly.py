"""Pairing each table of a split with the images that it embeds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from goso_bench.arrays import Ints
from goso_bench.data.image_sources import Download
from goso_bench.errors import GosoError
from goso_bench.splits import tables
from goso_bench.splits.benchmarks import Reading, Side
from goso_bench.splits.content import GroundTruth, Labelled, TrainingTruth
from goso_bench.splits.image_files import ImageFiles
from goso_bench.splits.images import CutCrops, Photographs
from goso_bench.splits.labelling import crop_masks
lazy from goso_bench.data.downloads import fetch_archive


class Content(NamedTuple):
    table: pa.Table
    images: ImageFiles | None = None
    crop_rows: Ints | None = None  # which of the crops; None for the photographs


def test_tables(side: Side, truth: GroundTruth, reading: Reading, embedded: bool) -> dict[tables.TableName, Content]:
    masks = crop_masks(side.part, truth) if reading.with_masks else None
    gallery, queries = _gallery_and_crops(side, truth, masks, reading, embedded)
    objects, file_rows = side.part.objects(truth.classes)
    boxes = tables.objects_column(objects, side.part.file.box_crowds[file_rows], truth)
    small = truth.rows_of("small")
    small_table = tables.crops_table(
        replace(truth, crops=truth.crops.subset(small), query_ids=truth.query_ids[small]),
        masks and [masks[row] for row in small],
    )
    return {
        tables.SMALL_QUERIES: Content(small_table, queries.images, small),
        tables.LARGE_QUERIES: queries,
        tables.GALLERY: Content(gallery.table.append_column("objects", boxes), gallery.images),
        tables.CLASSES: Content(tables.classes_table(truth)),
    }


def training_tables(
    side: Side, truth: TrainingTruth, reading: Reading, embedded: bool
) -> dict[tables.TableName, Content]:
    masks = crop_masks(side.part, truth) if reading.with_masks else None
    gallery, crops = _gallery_and_crops(side, truth, masks, reading, embedded)
    return {tables.TRAIN_QUERIES: crops, tables.TRAIN_GALLERY: gallery}


def _gallery_and_crops(
    side: Side, truth: Labelled, masks: list[str] | None, reading: Reading, embedded: bool
) -> tuple[Content, Content]:
    part = side.part
    paths, sizes = [part.file.paths[row] for row in part.image_rows.tolist()], part.file.sizes[part.image_rows]
    gallery, crops = tables.gallery_table(truth, paths, sizes), tables.crops_table(truth, masks)
    if not embedded:
        return Content(gallery), Content(crops)
    if isinstance(side.source, Download) and side.image_archive:
        fetch_archive(side.image_archive)
    photographs = Photographs(truth.image_ids, paths, sizes, side.source, reading.exif)
    try:
        photographs.prepare()
    except GosoError as error:
        raise GosoError(f"{error} To build from the labels alone, use --images none.") from None
    rows, sources = np.arange(len(crops)), truth.crops.images
    files = ImageFiles(photographs, CutCrops(rows, photographs, sources, truth.crops.boxes, masks), sources)
    return Content(gallery, files), Content(crops, files, rows)
