"""Every command and API call as a whole process, at the usual size and at ten times it."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
lazy import timm

import goso_bench
from benchmarks.measure import GOSO_BENCH, Cost, Setting, print_header, print_row, process_costs
from benchmarks.synthetic import write_boxes_root
from goso_bench.arrays import Floats
from goso_bench.leaderboard import load_entries, submit
lazy from goso_models.weights import save_tensors

# A name, and a command that may read what the earlier ones wrote.
Steps = Iterator[tuple[str, Sequence[object]]]

GOSO_MODELS = str(Path(sys.executable).with_name("goso-models"))
SPLIT = "splits/coco-60-20"
_PYTHON = f"import goso_bench, numpy as np; split = goso_bench.Split({SPLIT!r}); ids = split.query_ids('small')\n"
_PLAN = """
queries = "small"
recipe = "small"
settings = { epochs = 1, image_size = 64 }
backbones.tiny = { name = "test_vit", checkpoint = "tiny.safetensors" }
tuning.default = [{ learning_rate = 1e-3 }]
tables.one = { title = "One", rows = [{ backbones = ["tiny"], methods = ["frozen", "tfa"] }] }
"""


def run(setting: Setting) -> None:
    setting.sample_split()  # It fails now if there is no sample.
    print_header("command", "s")
    for command in ([GOSO_BENCH, "--help"], [GOSO_MODELS, "--help"], [GOSO_MODELS, "train", "--help"]):
        print_row(f"`{' '.join([Path(command[0]).name, *command[1:]])}`", f"{process_costs(command)[0].seconds:.2f}")
    with tempfile.TemporaryDirectory(dir=setting.work) as scratch, chdir(scratch):
        print_row("`goso-bench demo`", f"{process_costs(_bench('demo'))[0].seconds:.2f}")
    for title, steps in (("labels", _labels), ("entries", _entries), ("photographs", _photographs)):
        usual, tenfold = (_measure(setting, partial(steps, setting, scale)) for scale in (1, 10))
        print()
        print_header(title, "usual, s", "tenfold, s", "growth", "usual, GB", "tenfold, GB")
        for (name, small), large in zip(usual.items(), tenfold.values(), strict=True):
            times = f"{small.seconds:.2f}", f"{large.seconds:.2f}", f"{large.seconds / small.seconds:.1f}×"
            print_row(name, *times, f"{small.gigabytes:.2f}", f"{large.gigabytes:.2f}")


def _measure(setting: Setting, steps: Callable[[], Steps]) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory(dir=setting.work) as scratch, chdir(scratch):
        return {name: process_costs(command, repeats=1, cache=Path("cache"))[0] for name, command in steps()}


def _bench(words: str, *paths: Path) -> list[object]:
    return [GOSO_BENCH, *words.split(), *paths]


def _models(words: str) -> list[object]:
    return [GOSO_MODELS, *words.split()]


def _python(code: str) -> list[object]:
    return [sys.executable, "-c", _PYTHON + code]


def _labels(setting: Setting, scale: int) -> Steps:
    """COCO's numbers of images and boxes. The queries are capped by class, so the pairs grow as the gallery does."""
    root = setting.generated(f"boxes-{scale}", partial(write_boxes_root, scale=scale))
    yield "`build-splits --images none`", _bench("build-splits --images none --root", root)
    yield "`Split`", _python("")
    yield "`Split.training`", _python("split.training()")
    yield "`chance`", _bench(f"chance --split {SPLIT} --queries small")
    yield "`score`", _bench("score chance.parquet")
    yield "`score --output`", _bench("score chance.parquet --output result")
    yield "`qrels`", _bench(f"qrels --split {SPLIT} --queries small --out qrels")
    Path("qrels").unlink()
    yield "`submit`", _bench("submit chance.parquet --name chance")
    yield "`leaderboard verify`", _bench("leaderboard verify chance chance.parquet")
    yield "`report --no-pictures`", _bench("report chance.parquet --no-pictures")
    yield "`inspect --no-pictures`", _bench("inspect --no-pictures")

    split, generator = goso_bench.Split(SPLIT), np.random.default_rng(0)
    queries, gallery = len(split.query_ids("small")), len(split.gallery_ids)
    for name, shape in {"scores": (queries, gallery), "queries": (queries, 768), "gallery": (gallery, 768)}.items():
        np.save(name, generator.random(shape, np.float32))
    yield "`score(matrix)`", _python("goso_bench.score(split, np.load('scores.npy'))")
    yield (
        "`score_embeddings`",
        _python("goso_bench.score_embeddings(split, *map(np.load, ['queries.npy', 'gallery.npy']))"),
    )
    yield "`write_predictions`", _python("goso_bench.write_predictions('mine.parquet', split, np.load('scores.npy'))")
    yield "`compare`, two files", _bench("compare chance.parquet mine.parquet")
    blocks = "for block in zip(np.array_split(ids, 50), np.array_split(np.load('scores.npy'), 50)): sink.add(*block)"
    yield "`Scorer`, in 50 blocks", _python(f"sink = goso_bench.Scorer(split)\n{blocks}\nsink.result()")
    yield (
        "`predictions_writer`, in 50 blocks",
        _python(f"with goso_bench.predictions_writer('mine.parquet', split) as sink:\n  {blocks}"),
    )
    _write_csv("mine.csv", split, np.load("scores.npy"))
    yield "`score`, a long CSV file", _bench("score mine.csv")


def _write_csv(path: str, split: goso_bench.Split, scores: Floats) -> None:
    schema = pa.schema({"query_id": pa.int64(), "image_id": pa.int64(), "score": pa.float32()})
    with csv.CSVWriter(path, schema) as writer:
        for query_id, row in zip(split.query_ids("small"), scores, strict=True):
            writer.write(pa.table([np.full(len(row), query_id), split.gallery_ids, row], schema=schema))


def _entries(setting: Setting, scale: int) -> Steps:
    """A board of 20 entries with COCO's 80 classes."""
    split = goso_bench.build_split(root=setting.sample, images="none")
    shape, folder = (len(split.query_ids("small")), len(split.gallery_ids)), Path("leaderboard/entries")
    for number in range(20 * scale):
        goso_bench.write_predictions("mine.parquet", split, np.random.default_rng(number).random(shape, np.float32))
        if number:  # Each on a board of its own, which is quick to rank.
            submit(["mine.parquet"], f"entry {number}", split=split, leaderboard=Path("single"))
            shutil.copytree("single/entries", folder, dirs_exist_ok=True)
            shutil.rmtree("single")
        else:
            shutil.copy("mine.parquet", "new.parquet")
    yield "`leaderboard build`", _bench("leaderboard build")
    yield "`submit`", _bench("submit new.parquet --name new")
    assert len(load_entries("leaderboard")) == 20 * scale
    yield "`leaderboard check`", _bench("leaderboard check")
    yield "`leaderboard show`", _bench("leaderboard show")
    yield "`compare`, two entries", [*_bench("compare new"), "entry 1"]


def _photographs(setting: Setting, scale: int) -> Steps:
    """A tenth of the sample's photographs, or all. The backbone is tiny, so that our own work is what shows."""
    _write_part_of_sample(setting, Path("root"), every=10 // scale)
    save_tensors(Path("tiny.safetensors"), timm.create_model("test_vit", img_size=64).state_dict())
    save_tensors(Path("any.safetensors"), timm.create_model("test_vit").state_dict())
    Path("plan.toml").write_text(_PLAN)
    yield "`build-splits`", _bench("build-splits --root root")
    yield "`build-splits --validation 0`", _bench("build-splits --root root --validation 0 --out validation")
    yield (
        "`datasets.load_dataset`",
        _python(f"import datasets; datasets.load_dataset({SPLIT!r}, 'gallery', cache_dir='hf')"),
    )
    yield "`Split.gallery`, every image", _python("for _ in split.gallery().batches(): pass")
    yield "`Split.queries`, every crop", _python("for _ in split.queries().batches(): pass")
    yield "`inspect`", _bench("inspect")
    tiny = "--backbone test_vit --checkpoint tiny.safetensors --image-size 64"
    scored = f"--split {SPLIT} --queries small"
    yield "`evaluate frozen`", _models(f"evaluate frozen {tiny} {scored}")
    yield "`report`", _bench("report predictions.parquet")
    yield "`train sea`", _models(f"train sea {tiny} --split {SPLIT} --recipe small --epochs 1 --out sea")
    yield "`predict`, `sea`", _models(f"predict sea/ {scored}")
    yield "`tune`", _models("tune plan.toml --split validation/coco-60-20-val0")
    yield "`reproduce --dry-run`", _models(f"reproduce plan.toml --coco {SPLIT} --dry-run")
    yield "`reproduce`", _models(f"reproduce plan.toml --coco {SPLIT}")
    yield (
        "`tables`",
        _models("tables runs/reproduce/results.json --leaderboard runs/reproduce/leaderboard --out tables"),
    )
    any_shape = "--backbone test_vit --checkpoint any.safetensors --image-size 128"
    yield "`train regions`", _models(f"train regions {any_shape} --split {SPLIT} --epochs 1 --out found")
    yield "`index`", _models("index root/val2017 --run found --index index")
    yield "`index`, nothing new", _models("index root/val2017 --run found --index index")
    yield "`search`", [*_models("search --index index"), min(Path("root/val2017").iterdir())]


def _write_part_of_sample(setting: Setting, root: Path, every: int) -> None:
    assert setting.sample
    (root / "annotations").mkdir(parents=True)
    for part in ("train2017", "val2017"):
        name = f"annotations/instances_{part}.json"
        whole = json.loads((setting.sample / name).read_bytes())
        images = {image["id"]: image for image in whole["images"][::every]}
        annotations = [box for box in whole["annotations"] if box["image_id"] in images]
        (root / name).write_text(json.dumps(whole | {"images": list(images.values()), "annotations": annotations}))
        (root / part).mkdir()
        for image in images.values():
            shutil.copy(setting.sample / part / image["file_name"], root / part)
