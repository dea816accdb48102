"""Commands that are killed or out of room: what was there stays, and a rerun finishes without repeating a job."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from goso_bench.leaderboard import check
from goso_models.weights import load_tensors
from tests.generated import files_in
from tests.models.stopping import Command, killed_writing, with_no_room
from tests.stopping import visible_files

PLAN = """
queries = "small"
recipe = "small"
settings = { epochs = 1, image_size = 48, batch_size = 32 }
backbones.Tiny = { name = "test_vit", checkpoint = "tiny.safetensors" }
tuning.default = [{ learning_rate = 1e-4 }, { learning_rate = 1e-3 }]
tables.one = { title = "One", rows = [{ backbones = ["Tiny"], methods = ["frozen", "tfa"] }] }
"""

# It holds a lock named after its process for as long as that lives.
ENDLESS = """
import os, time
from filelock import FileLock
import goso_models

class Endless(goso_models.Embedder):
    def embed(self, features):
        with FileLock(f"{os.getpid()}.lock"):
            os.mkdir(f"{os.getpid()}.working")
            time.sleep(600)
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plan(tiny):
    Path("plan.toml").write_text(PLAN)
    return "plan.toml", "--checkpoints", tiny["checkpoint"].parent, "--out", "out"


@pytest.fixture
def training(toy, tiny_options):
    return lambda method: ["train", method, *tiny_options, "--split", toy.folder, "--recipe", "small", "--out"]


def finished_jobs():
    """When each one's predictions were written."""
    return {path: path.with_suffix(".parquet").stat().st_mtime_ns for path in Path("out/predictions").glob("*.json")}


@pytest.mark.parametrize("method", ["sea", "ft"])
def test_a_killed_run_resumes_to_the_same_bytes(method, models_cli, training, toy):
    command = [*training(method)[:-1], "--epochs", 2, "--flip", "--out"]
    killed_writing("training_images.json", *command, "killed")
    killed_writing("checkpoint.safetensors", *command, "killed", after=5)
    assert int(load_tensors(Path("killed/checkpoint.safetensors"))["steps_done"]) == 5
    assert "has not finished" in models_cli("predict", "killed", "--split", toy.folder).stderr
    for name in ("killed", "whole"):
        assert models_cli(*command, name).exit_code == 0
    assert files_in(Path("killed")) == files_in(Path("whole"))


def test_training_without_room_keeps_its_checkpoint(models_cli, training):
    command = [*training("tfa"), "run", "--epochs", 2]
    killed_writing("checkpoint.safetensors", *command, after=2)
    checkpoint = Path("run/checkpoint.safetensors").read_bytes()
    assert "run/model.safetensors" in with_no_room(*command, most_bytes=100_000)
    assert Path("run/checkpoint.safetensors").read_bytes() == checkpoint
    Path("run/checkpoint.safetensors").write_bytes(checkpoint[:1000])
    assert "Delete it, and training starts again" in models_cli(*command).stderr
    Path("run/checkpoint.safetensors").write_bytes(checkpoint)
    assert models_cli(*command).exit_code == 0
    assert sorted(files_in(Path("run"))) == [
        "config.json",
        "metrics.jsonl",
        "model.safetensors",
        "training_images.json",
    ]


def test_a_stopped_prediction_keeps_the_earlier_file_and_its_blocks(models_cli, toy, tiny_options, scores_of):
    command = ["predict", "frozen", *tiny_options, "--split", toy.folder, "--queries", "small", "--out"]
    assert models_cli(*command, "whole.parquet").exit_code == 0
    out = Path("out")
    out.mkdir()
    (out / "p.parquet").write_bytes(b"earlier")
    assert "out/.p.parquet.parts" in with_no_room(*command, out / "p.parquet")
    killed_writing("p.parquet", *command, out / "p.parquet")
    assert with_no_room(*command, out / "p.parquet").startswith("Error: out/p.parquet")  # The blocks are there now.
    assert visible_files(out) == {"p.parquet": b"earlier"}
    assert models_cli(*command, out / "p.parquet").exit_code == 0
    assert list(files_in(out)) == ["p.parquet"]
    assert np.array_equal(scores_of(out / "p.parquet"), scores_of("whole.parquet"))


@pytest.mark.parametrize("files_that_fit", [None, 41])
def test_a_full_disk_under_the_cache_changes_no_result(files_that_fit, models_cli, training, monkeypatch, caplog):
    command = [*training("tfa")[:-1], "--epochs", 1, "--out"]
    assert models_cli(*command, "cached").exit_code == 0
    monkeypatch.setenv("GOSO_BENCH_CACHE", str(cache := Path("cache").resolve()))
    write, make_folder = Path.write_bytes, Path.mkdir

    def unless_full(work, is_full):
        def attempt(path, *arguments, **options):
            if path.is_relative_to(cache / "features") and is_full():
                raise OSError(28, "No space left on device")
            return work(path, *arguments, **options)

        return attempt

    if files_that_fit:
        monkeypatch.setattr(Path, "write_bytes", unless_full(write, lambda: len(files_in(cache)) > files_that_fit))
    else:
        monkeypatch.setattr(Path, "mkdir", unless_full(make_folder, lambda: True))
    assert models_cli(*command, "full").exit_code == 0
    assert "cannot all be cached" in caplog.text and "No space left" in caplog.text
    assert files_in(Path("full")) == files_in(Path("cached"))
    assert not list(cache.rglob("*.partial"))


def test_a_reproduction_that_is_stopped_at_every_stage_repeats_no_job(models_cli, plan, toy):
    command, finished = ["reproduce", *plan, "--coco", toy.folder], {}
    with_no_room(*command)
    for pattern, after in (
        ("model.safetensors", 0),
        ("predictions/*.json", 0),
        ("predictions/*.parquet", 1),
        ("leaderboard.json", 1),  # The last entry is in place, and the board lacks it.
        ("results.json", 0),
    ):
        killed_writing(pattern, *command, after=after)
        assert finished.items() <= finished_jobs().items()
        finished = finished_jobs()
    assert "out/leaderboard" in with_no_room(*command)
    assert models_cli(*command).exit_code == 0
    assert finished_jobs() == finished and len(finished) == 2
    assert not check("out/leaderboard") and not list(Path("out").rglob("*.partial"))

    tables, whole = Path("out/tables"), files_in(Path("out/tables"))
    for name in whole:
        (tables / name).write_bytes(b"earlier")
    command = ["tables", "out/results.json", "--leaderboard", "out/leaderboard", "--out", tables]
    assert "out/tables" in with_no_room(*command, most_bytes=len(whole["README.md"]) - 1)
    killed_writing("*", *command)
    assert set(visible_files(tables).values()) == {b"earlier"}
    assert models_cli(*command).exit_code == 0 and files_in(tables) == whole


def test_stopped_tuning_repeats_no_trial(models_cli, plan, toy_validation):
    command = ["tune", *plan, "--split", toy_validation.folder]
    killed_writing("model.safetensors", *command, after=1)
    finished = finished_jobs()
    Path("out/tuned.json").write_bytes(b"earlier")
    with_no_room(*command)
    killed_writing("tuned.json", *command)
    assert Path("out/tuned.json").read_bytes() == b"earlier"
    assert models_cli(*command).exit_code == 0 and Path("out/tuned.json").read_bytes() != b"earlier"
    assert len(finished) == 2 and finished.items() < finished_jobs().items()


@pytest.mark.parametrize("stop", ["kill -9", "Ctrl-C", "a worker is killed"])
def test_workers_end_with_the_command(stop, plan, toy):
    Path("endless.py").write_text(ENDLESS)
    Path("plan.toml").write_text(PLAN.replace('"frozen", "tfa"', '"endless:Endless"'))
    command = Command(["reproduce", *plan, "--coco", toy.folder, "--jobs", 2], OMP_NUM_THREADS="1")
    while not (working := list(Path().glob("*.working"))):
        assert command.process.is_alive(), command.end()
        time.sleep(0.1)
    worker = int(working[0].stem)
    if stop == "Ctrl-C":
        os.killpg(command.process.pid, signal.SIGINT)
    else:
        os.kill(command.process.pid if stop == "kill -9" else worker, signal.SIGKILL)
    with FileLock(f"{worker}.lock", timeout=60):
        status, errors = command.end()
    assert status == (-signal.SIGKILL if stop == "kill -9" else 1)
    assert ("fewer --jobs" in errors) == (stop == "a worker is killed")
