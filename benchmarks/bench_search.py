"""Indexing beside the backbone's forward passes, a search of 100,000 images, and how well the boxes fit."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torchvision.ops import box_iou

import goso_bench
import goso_models
from benchmarks.bench_regions import features_of, models
from benchmarks.measure import Setting, print_header, print_row, process_costs, seconds
from goso_bench.arrays import Floats
from goso_bench.splits.tables import GALLERY, read_columns
from goso_models import runs
from goso_models.search import storage
from goso_models.search.locating import matched_box
from goso_models.weights import save_tensors

INDEXED_IMAGES, SEARCHED_IMAGES = 64, 100_000


def run(setting: Setting) -> None:
    split, runtime = setting.sample_split(), goso_models.Runtime()
    both = models(setting, split)
    _indexing(setting, split, both["untrained"], runtime)
    print()
    print_header("model", "kB an image", "opening, s", "first search, s", "search, s", "expanded, s", "command, s")
    crop = split.queries("small")[0]
    crop.save(example := setting.work / "example.png")
    for name, model in both.items():
        folder = setting.generated(f"index-{name}", partial(_write_large_index, split, model, runtime))
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        opened: list[goso_models.Index] = []
        timings = [seconds(lambda into=opened, at=folder: into.append(goso_models.Index(at, runtime=runtime)))]
        for repeats, expand in ((1, False), (7, False), (7, True)):
            timings.append(seconds(partial(opened[0].search, crop, expand=expand), repeats))
        (command,) = process_costs(
            [sys.executable, "-m", "goso_models", "search", example, "--index", folder], repeats=1
        )
        print_row(name, f"{size / len(opened[0]) / 1000:.1f}", *(f"{each:.2f}" for each in (*timings, command.seconds)))
    print()
    print_header("model", "correct images", "box touches an object", "IoU of 0.5 or more")
    for name, model in both.items():
        overlaps = _best_overlaps(split, model, runtime)
        print_row(name, f"{len(overlaps):,}", f"{(overlaps > 0).mean():.0%}", f"{(overlaps >= 0.5).mean():.0%}")


def _best_overlaps(split: goso_bench.Split, model: goso_models.Model, runtime: goso_models.Runtime) -> Floats:
    """For each correct image in a query's top five, the matched box's best IoU with an object of the class."""
    method, truth = model.method.to(runtime.device), split.truth
    extractor, queries = method.new_extractor(runtime), truth.crops.subset(truth.rows_of("small"))
    features = features_of(extractor, split.gallery())
    with runtime.inference():
        crops = method.encode_crops(features_of(extractor.for_crops(), split.queries("small")))
        scores = method.score_all(crops, images := method.encode(features)).cpu()
    scores[np.arange(len(queries)), queries.images] = -torch.inf
    records = read_columns(split.folder, GALLERY, ["width", "height", "objects"]).to_pylist()
    overlaps = []
    for vector, class_id, top in zip(crops[0], truth.classes.ids[queries.classes], scores.topk(5).indices, strict=True):
        for column in top.tolist():
            record, (rows, columns) = records[column], features["grid"][column].tolist()
            if objects := [each["box"] for each in record["objects"] if each["category_id"] == class_id]:
                cells = features["cells"][column, : rows * columns].view(rows, columns).cpu().numpy()
                box = matched_box(
                    (images[0][column] @ vector).cpu().numpy(), cells, (record["width"], record["height"])
                )
                overlaps.append(box_iou(torch.tensor([box]), torch.tensor(objects)).max().item())
    return np.array(overlaps)


def _indexing(
    setting: Setting, split: goso_bench.Split, model: goso_models.Model, runtime: goso_models.Runtime
) -> None:
    """The whole of `build_index` into an empty folder, and forward passes on pixels that are ready."""
    photographs, extractor = split.gallery()[:INDEXED_IMAGES], model.method.to(runtime.device).new_extractor(runtime)
    pixels = [extractor.pixels(image) for image in photographs]
    with tempfile.TemporaryDirectory(dir=setting.work) as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        for name in photographs.file_names:
            shutil.copy(setting.sample / name, photos)
        rounds = [
            (
                seconds(partial(goso_models.build_index, photos, Path(scratch, str(number)), model, runtime=runtime)),
                seconds(lambda: [extractor.tokens_of(image)[0, 0].item() for image in pixels]),
            )
            for number in range(3)
        ]
    ours, bare = map(median, zip(*rounds, strict=True))
    print_header("images", "indexing, images/s", "forward passes alone, images/s", "ratio of times")
    print_row(len(pixels), f"{len(pixels) / ours:.2f}", f"{len(pixels) / bare:.2f}", f"{ours / bare:.2f}")


def _write_large_index(
    split: goso_bench.Split, model: goso_models.Model, runtime: goso_models.Runtime, folder: Path
) -> None:
    """The gallery's real vectors, over and over, as if from different files."""
    features = features_of(model.method.to(runtime.device).new_extractor(runtime), split.gallery())
    with runtime.inference():
        encoding = model.method.encode(features)
    digests = [f"{number:064x}" for number in range(SEARCHED_IMAGES)]
    for numbers in torch.arange(SEARCHED_IMAGES).split(storage.SHARD_ROWS):
        rows = numbers % len(encoding[0])
        shard = storage.new_rows(
            [digests[number] for number in numbers],
            [(640, 480)] * len(rows),
            {name: feature[rows] for name, feature in features.items()},
            [part[rows] for part in encoding],
        )
        save_tensors(storage.new_shard_path(folder), shard)
    files = {f"{number:06}.jpg": storage.File(1, 1, digest) for number, digest in enumerate(digests)}
    storage.write_catalogue(folder, storage.Catalogue(photos="photos", files=files))
    runs.start(folder / storage.MODEL, model.config, model.training_images)
    runs.finish(folder / storage.MODEL, model.method)
