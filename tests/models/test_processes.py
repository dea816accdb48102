"""Two processes, started as torchrun starts them on two machines with a cache each."""

import json
import socket
import sys
from pathlib import Path

import numpy as np
import pytest

import goso_models
from tests.models.stopping import Command, killed_writing

# Each process gathers its own batch statistics, and no gradient reaches `unused`.
OWN_METHOD = """
from torch import nn
import goso_models
from goso_models.methods.base import multi_label_loss

class Own(goso_models.Embedder):
    trains_on = "images"

    def __init__(self, backbone, class_count, settings):
        super().__init__(backbone, class_count, settings)
        self.norm, self.unused = nn.BatchNorm1d(backbone.width), nn.Linear(2, 2)
        self.classifier = nn.Linear(backbone.width, class_count)

    def embed(self, features):
        return self.norm(features["pooled"])

    def loss(self, batch):
        return multi_label_loss(self.classifier(self.embed(batch.images)), batch.labels)
"""
PLAN = """
queries = "small"
settings = { epochs = 1, image_size = 48, batch_size = 33 }
backbones.Tiny = { name = "test_vit", checkpoint = "tiny.safetensors" }
tables.one = { title = "One", rows = [{ backbones = ["Tiny"], methods = ["own:Own", "ft"] }] }
"""


@pytest.fixture
def on_two_machines(monkeypatch, tmp_path):
    """Runs a command, with more arguments for the second machine. Returns both exit statuses and errors."""
    monkeypatch.chdir(tmp_path)

    def launch(*arguments, second=()):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": "2"}
        group |= {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1", "OMP_NUM_THREADS": "1"}
        arguments = [*arguments, "--device", "cpu", "--precision", "float32"]
        commands = [
            Command([*arguments, *own], RANK=str(rank), GOSO_BENCH_CACHE=f"cache{rank}", **group)
            for rank, own in enumerate(([], second))
        ]
        return [command.end() for command in commands]

    return launch


def succeeded(outcomes):
    assert [status for status, _ in outcomes] == [0, 0], outcomes


def test_a_reproduction_with_unused_weights_and_changing_buffers(
    on_two_machines, tiny, toy, scores_of, monkeypatch, tmp_path
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(OWN_METHOD)
    Path("plan.toml").write_text(PLAN)
    # Pieces of 16, so that one process has two in each step and the other one.
    plan = "plan.toml", "--checkpoints", tiny["checkpoint"].parent
    succeeded(on_two_machines("reproduce", *plan, "--coco", toy.folder, "--out", "out"))
    runs = list(Path("out/runs").iterdir())
    assert len(runs) == 2
    for run in runs:
        goso_models.predict(run, toy, "alone.parquet", queries="small", runtime=goso_models.Runtime("cpu", "float32"))
        (shared,) = Path("out/predictions").glob(f"{run.name}*.parquet")
        np.testing.assert_allclose(scores_of(shared), scores_of("alone.parquet"), atol=1e-5)


def test_regions_trains_and_calibrates(on_two_machines, tiny_any_shape, toy):
    backbone = "--backbone", "test_vit", "--checkpoint", tiny_any_shape["checkpoint"], "--image-size", 64
    small = "--epochs", 2, "--crops-per-class", 8, "--batch-size", 16
    succeeded(on_two_machines("train", "regions", *backbone, *small, "--split", toy.folder, "--out", "run"))
    steps = [json.loads(line)["step"] for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert steps == list(range(1, len(steps) + 1)) and not Path("run/rehearsal").exists()
    assert len(goso_models.load_model("run").method.memory) > 50


def test_processes_that_disagree_stop_before_any_work(on_two_machines, tiny_options, toy):
    predict = "predict", "frozen", *tiny_options, "--split", toy.folder, "--queries", "small", "--cache-gb", 0
    train = "train", "ft", *tiny_options, "--split", toy.folder, "--recipe", "small", "--out", "run"
    killed_writing("checkpoint.safetensors", *train, after=1)
    for arguments, second, subject in (
        (predict, ["--precision", "bfloat16"], "what to predict"),
        (train, ["--seed", 1, "--out", "unshared"], "what to train"),
        (train, ["--out", "unshared"], "the step to resume from"),
    ):
        for status, errors in on_two_machines(*arguments, second=second):
            assert status == 1 and f"disagree about {subject}" in errors
