"""Write a file of every stored format, from drawn rectangles: `python -m tests.stored.make NEW_FOLDER`.

When a format's version rises to N, copy its files to tests/stored/vN. Never write an earlier version's files again.
"""

import hashlib
import json
import os
import random
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import timm
import torch
from click.testing import CliRunner
from PIL import Image, ImageDraw

import goso_bench
import goso_bench.cli
import goso_models.cli
from goso_models.training import loop
from goso_models.weights import save_tensors
from tests.stored.backbone import stored_vit

COLOURS = ["red", "green", "blue", "yellow", "cyan", "magenta", "white"]
WIDTH, HEIGHT = 128, 112
MODEL = f"--backbone {stored_vit.__name__} --checkpoint scratch/weights.safetensors --image-size 32"
EXACT = "--device cpu --precision float32"
TRAIN_SEA = f"goso-models train sea {MODEL} --split split --recipe small --stages 3,4 --epochs 3 {EXACT}"
PLAN = f"""
queries = "small"
recipe = "small"
settings = {{ epochs = 1, image_size = 32 }}
backbones.Tiny = {{ name = "{stored_vit.__name__}", checkpoint = "weights.safetensors" }}
tuning.default = [{{ learning_rate = 1e-6 }}, {{ learning_rate = 3e-2 }}]
tables.one = {{ title = "One", rows = [{{ backbones = ["Tiny"], methods = ["tfa"] }}] }}
"""


def draw(files, first_id, federated):
    """Photographs at `files`, and their annotations."""
    chance, images, boxes = random.Random(first_id), [], []
    for image_id, file in enumerate(files, first_id):
        image = Image.new("RGB", (WIDTH, HEIGHT), (chance.randrange(99), chance.randrange(99), chance.randrange(99)))
        for place, side in enumerate((chance.choice([70, 100]), 40, 14)):
            colour, x, y = (image_id + place * place) % 7, chance.randint(0, WIDTH - side), chance.randint(0, 12)
            ImageDraw.Draw(image).rectangle((x, y, x + side - 1, y + side - 1), COLOURS[colour])
            boxes.append({"image_id": image_id, "category_id": colour, "bbox": [x, y, side, side]})
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        image.quantize(4).save(file, optimize=True)
        judged = {"neg_category_ids": chance.sample(range(7), 5)} if federated else {}
        images.append({"id": image_id, "file_name": file, "width": WIDTH, "height": HEIGHT} | judged)
    categories = [{"id": number, "name": name} for number, name in enumerate(COLOURS)]
    return json.dumps({"images": images, "annotations": boxes, "categories": categories})


def run(command, into=None):
    program, *arguments = shlex.split(command)
    main = {"goso-bench": goso_bench.cli.main, "goso-models": goso_models.cli.main}[program]
    outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    if into:
        Path(into).write_text(json.dumps(json.loads(outcome.stdout), separators=(",", ":")) + "\n")


def pixels_sha256(images):
    return hashlib.sha256(b"".join(image.tobytes() for image in images)).hexdigest()


def make_benchmark_files():
    Path("scratch").mkdir()
    Path("scratch/test.json").write_text(draw([f"scratch/{n}.png" for n in range(14)], 0, federated=True))
    files = [f"photographs/{'indexed' if n < 6 else 'other'}/{n}.png" for n in range(36)]
    Path("scratch/train.json").write_text(draw(files, 100, federated=False))
    custom = "goso-bench build-splits custom --test scratch/test.json --train scratch/train.json --unknown red --root ."
    run(f"{custom} --out . --name split")
    run(f"{custom} --out scratch --name split --validation 0")
    split = goso_bench.Split("split")
    training = split.training()
    parts = {"queries": split.queries(), "gallery": split.gallery(), "crops": training.crops, "images": training.images}
    Path("pixels.json").write_text(json.dumps({name: pixels_sha256(images) for name, images in parts.items()}) + "\n")

    for seed in range(2):
        scores = np.random.RandomState(seed).randint(64, size=(len(split.query_ids()), 14)).astype(np.float32)
        description = goso_bench.Description(name="Two seeds", backbone="dice", seed=seed, command="roll")
        goso_bench.write_predictions(f"seed{seed}.parquet", split, scores, description)
    run("goso-bench chance --split split --out scratch/chance.parquet")
    run("goso-bench submit seed0.parquet seed1.parquet --split split --code-url https://example.org/code")
    run("goso-bench submit scratch/chance.parquet --split split --method frozen --backbone dice")
    run("goso-bench leaderboard verify 'Two seeds' seed0.parquet seed1.parquet --split split --record")
    run("goso-bench score seed0.parquet --split split --json", "result.json")
    run("goso-bench inspect split --json", "inventory.json")
    run("goso-bench compare Chance 'Two seeds' --json", "comparison.json")
    run("goso-bench leaderboard show --json", "leaderboard/leaderboard.json")


def make_model_files():
    torch.manual_seed(0)
    network = timm.create_model(stored_vit.__name__)
    for weight in network.parameters():  # Larger than timm's, so that images differ by far more than rounding.
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.3)
    save_tensors(Path("scratch/weights.safetensors"), network.state_dict())
    run(f"{TRAIN_SEA} --out sea")
    with mock.patch.multiple(loop, CHECKPOINT_SECONDS=0, _log=mock.Mock(side_effect=[None, None, SystemExit])):
        run(f"{TRAIN_SEA} --out interrupted")
    run(f"goso-models predict sea --split split --out sea.parquet {EXACT}")
    run(f"goso-models train regions {MODEL} --split split --out scratch/regions {EXACT}")
    for index, model in (("index", MODEL), ("trained-index", "--run scratch/regions")):
        run(f"goso-models index photographs/indexed --index {index} {model} {EXACT}")
        search = f"goso-models search photographs/other/6.png --box 0,0,64,48 --expand --index {index} {EXACT}"
        run(f"{search} --format json", f"{index}-search.json")

    Path("scratch/plan.toml").write_text(PLAN)
    plan = f"scratch/plan.toml --checkpoints scratch {EXACT}"
    run(f"goso-models tune {plan} --split scratch/split-val0 --out scratch/tune")
    run(f"goso-models reproduce {plan} --coco split --tuned scratch/tune/tuned.json --out reproduction")
    shutil.copy("scratch/tune/tuned.json", "reproduction")
    next(Path("reproduction/predictions").glob("*.json")).rename("reproduction/job.json")
    Path("reproduction/tables/one.csv").rename("reproduction/one.csv")


def tidy():
    """Leave out what no later release reads, and this machine's paths."""
    for folder in ("scratch", "reproduction/runs", "reproduction/predictions", "reproduction/tables"):
        shutil.rmtree(folder)
    Path("reproduction/leaderboard/leaderboard.json").unlink()
    for pattern in ("*.lock", "index.html", "entry.schema.json", ".gitignore", "metrics.jsonl"):
        for path in Path().rglob(pattern):
            path.unlink()
    for path in Path().rglob("*.json"):
        path.write_text(path.read_text().replace(str(Path.cwd()), "."))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GOSO_BENCH_CACHE"] = cache
        make_benchmark_files()
        make_model_files()
    tidy()
