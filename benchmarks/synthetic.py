"""Generated inputs of the real ones' shape and size."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import goso_bench
from goso_bench.arrays import Floats
from goso_bench.splits.definitions import definition
from goso_bench.splits.rules import CROWD_ONLY

LVIS_IMAGES = {"train": 100_170, "val": 19_809}
LVIS_ANNOTATIONS = {"train": 1_270_141, "val": 244_707}


def plausible_scores(split: goso_bench.Split, query_ids: Any, seed: int = 0) -> Floats:
    """Noise, with positives one standard deviation ahead."""
    truth = split.truth
    positive = truth.labels[truth.crops.classes[split.query_rows(query_ids)]] >= CROWD_ONLY
    return np.random.default_rng(seed).standard_normal(positive.shape, np.float32) + positive


def write_coco_root(root: Path) -> None:
    """COCO 2017's numbers of images and annotations, with polygons that bring the training file to its 470 MB."""
    defined, generator = definition("coco-60-20"), np.random.default_rng(0)
    categories = [{"id": id_, "name": name} for name, id_ in (defined.known | defined.unknown).items()]
    polygons = [msgspec.Raw(msgspec.json.encode([_coordinates(generator, 2 * n).tolist()])) for n in range(8, 48)]
    (root / "annotations").mkdir(parents=True)
    for part, first_id, image_count, box_count in (("train", 0, 118_287, 860_001), ("val", 200_000, 5_000, 36_781)):
        images = [
            _image(id_, f"{part}2017")
            | {"file_name": f"{id_:012}.jpg", "license": 1, "date_captured": "2013-11-14 11:18:45"}
            | {"flickr_url": f"http://farm4.staticflickr.com/3153/{id_:010}_164f0c0b83_z.jpg"}
            for id_ in range(first_id, first_id + image_count)
        ]
        image_ids = generator.integers(image_count, size=box_count) + first_id
        annotations = _annotations(generator, image_ids, generator.choice([c["id"] for c in categories], box_count))
        for number, annotation in enumerate(annotations):
            annotation |= {"iscrowd": 0, "segmentation": polygons[number % len(polygons)]}
        _write(root / f"annotations/instances_{part}2017.json", images, annotations, categories)


def write_boxes_root(root: Path, scale: int) -> None:
    """`scale` times COCO 2017's images and annotations, without polygons, written a COCO's worth at a time."""
    defined, generator = definition("coco-60-20"), np.random.default_rng(1)
    ids = defined.known | defined.unknown
    # As in COCO, a few classes have most of the boxes.
    shares = 1 / np.arange(1, len(ids) + 1)
    (root / "annotations").mkdir(parents=True)
    for part, first_id, image_count, box_count in (("train", 0, 118_287, 860_001), ("val", 10**7, 5_000, 36_781)):
        with (root / f"annotations/instances_{part}2017.json").open("wb") as file:
            images = [_image(first_id + row, f"{part}2017") for row in range(scale * image_count)]
            head = {"images": images, "categories": [{"id": id_, "name": name} for name, id_ in ids.items()]}
            file.write(msgspec.json.encode(head)[:-1] + b',"annotations":[')
            for number in range(scale):
                image_ids = generator.integers(len(images), size=box_count) + first_id
                classes = generator.choice(list(ids.values()), box_count, p=shares / shares.sum())
                boxes = _annotations(generator, image_ids, classes, number * box_count)
                file.write(b"," * bool(number) + msgspec.json.encode(boxes)[1:-1])
            file.write(b"]}")


def write_lvis_root(root: Path, categories: Sequence[dict[str, Any]] | None = None) -> None:
    """LVIS v1's shape: federated, `coco_url` and no `file_name`, most of val in train2017/. No polygons."""
    if categories is None:
        defined = definition("lvis-400")
        names = {id_: name for name, id_ in (defined.known | defined.unknown).items()}
        categories = [
            {"id": id_, "name": names.get(id_, f"rare_{id_}"), "image_count": 700 if id_ in names else 20}
            for id_ in range(1, 1204)
        ]
    generator, ids = np.random.default_rng(0), np.array([category["id"] for category in categories])
    shares = np.array([category["image_count"] for category in categories], float)
    root.mkdir(parents=True, exist_ok=True)
    for part, first_id in (("train", 0), ("val", 200_000)):
        count = LVIS_IMAGES[part]
        negatives = generator.choice(ids, (count, 8)).tolist()
        images = [
            _image(first_id + row, "val2017" if part == "val" and row % 4 == 0 else "train2017")
            | {"neg_category_ids": negatives[row], "not_exhaustive_category_ids": []}
            for row in range(count)
        ]
        # About 3.5 classes an image, and 3.5 objects of each.
        pair_images = generator.integers(count, size=count * 7 // 2) + first_id
        pair_classes = generator.choice(ids, len(pair_images), p=shares / shares.sum())
        pairs = generator.integers(len(pair_images), size=LVIS_ANNOTATIONS[part])
        annotations = _annotations(generator, pair_images[pairs], pair_classes[pairs])
        # The validation file's counts are its own, and must not pick the classes.
        table = (
            categories if part == "train" else [category | {"image_count": category["id"]} for category in categories]
        )
        _write(root / f"lvis_v1_{part}.json", images, annotations, table)


def _image(image_id: int, folder: str) -> dict[str, Any]:
    url = f"http://images.cocodataset.org/{folder}/{image_id:012}.jpg"
    return {"id": image_id, "width": 640, "height": 480, "coco_url": url}


def _coordinates(generator: np.random.Generator, shape: Any, most: int = 480) -> Any:
    return generator.integers(100 * most, size=shape) / 100


def _annotations(
    generator: np.random.Generator, image_ids: Any, category_ids: Any, first_id: int = 0
) -> list[dict[str, Any]]:
    shape = len(image_ids), 2
    boxes = np.hstack([_coordinates(generator, shape, 400), (4 * 60 ** generator.random(shape)).round(2)]).tolist()
    return [
        {"id": number, "image_id": image_id, "category_id": category_id, "bbox": box, "area": box[2] * box[3]}
        for number, (image_id, category_id, box) in enumerate(
            zip(image_ids.tolist(), category_ids.tolist(), boxes, strict=True), first_id
        )
    ]


def _write(path: Path, images: Any, annotations: Any, categories: Any) -> None:
    path.write_bytes(msgspec.json.encode({"images": images, "annotations": annotations, "categories": categories}))
