"""Small seeded inputs, and the checks that several test files make on them."""

import io
import json
import random
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import goso_bench

CLASS_NAMES = {0: "ant", 3: "bee", 4: "cat", 9: "dog", 17: "eel"}


def annotation_file(seed=0, images=30, boxes=90, federated=False, first_id=0, names=CLASS_NAMES):
    """With ids from 0 and with gaps, crowds, repeats, and boxes that are empty, on a threshold or partly outside."""
    chance = random.Random(seed)
    records = [
        {"id": id_, "file_name": f"{id_}.jpg", "width": chance.randint(130, 160), "height": chance.randint(110, 130)}
        for id_ in [first_id, *chance.sample(range(first_id + 1, first_id + 9 * images), images - 1)]
    ]
    if federated:
        for record in records[1:]:
            record["neg_category_ids"] = chance.sample(list(names), len(names) // 2)

    def box():
        if chance.random() < 0.3:
            side = chance.choice([7, 8, 32, 96])
            return [chance.randint(0, 9), chance.randint(0, 9), side, side + chance.choice([-1, 0, 0, 1, -side])]
        return [round(chance.uniform(-9, 40), 3) for _ in "xy"] + [round(chance.uniform(1, 150), 3) for _ in "wh"]

    annotations = [
        {
            "image_id": chance.choice(records)["id"],
            "category_id": chance.choices(list(names), range(1, len(names) + 1))[0],
            "bbox": box(),
            "iscrowd": int(chance.random() < 0.1),
        }
        for _ in range(boxes)
    ]
    categories = [{"id": id_, "name": name} for id_, name in names.items()]
    return {"images": records, "annotations": [*annotations, dict(annotations[0])], "categories": categories}


def write_json(path, file):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(file))
    return path


def encoded(image, kind="PNG", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def photograph(record):
    """A JPEG that differs from place to place and from every other."""
    noise = np.random.default_rng(record["id"]).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return encoded(Image.fromarray(noise).resize((record["width"], record["height"])), "JPEG")


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def write_photographs(root, file):
    return write_files(root, {record["file_name"]: photograph(record) for record in file["images"]})


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def coco_files():
    """A tiny COCO: the members of each official archive, by the archive's name."""
    names = {1: "person", 3: "car", 8: "truck", 10: "traffic light", 11: "fire hydrant"}
    archives = {"annotations_trainval2017.zip": {}}
    for part, first_id in (("val2017", 0), ("train2017", 1000)):
        file = annotation_file(first_id, 40, 100, first_id=first_id, names=names)
        archives["annotations_trainval2017.zip"][f"annotations/instances_{part}.json"] = json.dumps(file).encode()
        archives[f"{part}.zip"] = {f"{part}/{image['file_name']}": photograph(image) for image in file["images"]}
    return archives


def build_custom(folder, file, train=None, **options):
    if train:
        options["train"] = write_json(folder / "train.json", train)
    options = {"images": "none", "out": folder / "splits"} | options
    return goso_bench.build_split("custom", test=write_json(folder / "test.json", file), **options)


def rows(split, table):
    return pq.read_table(split.folder / f"{table}.parquet").to_pylist()


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def pixels(images):
    return [(image.mode, image.size, image.tobytes()) for image in images]


def scores_for(split, query_set="large", seed=0):
    """Multiples of 1/1024, which text holds exactly, and none twice in a row."""
    shape = len(split.query_ids(query_set)), len(split.gallery_ids)
    return (np.random.default_rng(seed).random(shape).argsort(axis=1) * 37 / 1024 - 0.5).astype(np.float32)


def wide_table(split, scores, query_set="large"):
    return pa.table({"query_id": split.query_ids(query_set), "scores": list(scores)})


def long_table(split, scores, query_set="large"):
    query_ids, image_ids = np.meshgrid(split.query_ids(query_set), split.gallery_ids, indexing="ij")
    return pa.table({"query_id": query_ids.ravel(), "image_id": image_ids.ravel(), "score": scores.ravel()})


def assert_same(result, expected):
    assert result.to_dict() == expected.to_dict()
    assert result.per_query.equals(expected.per_query)


def assert_refused(outcome, *words):
    """A command's ending for bad input: a failure, one message on standard error, and nothing else."""
    assert (outcome.exit_code, outcome.stdout, ("\n" + outcome.stderr).count("\nError:")) == (1, "", 1), outcome.output
    assert all(str(word) in outcome.stderr for word in words), outcome.stderr


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
