import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import goso_models

DOCS = Path(__file__).parents[2] / "docs"

PAIR_SCORER = """
import torch
from goso_models import PairScorer

class Nearest(PairScorer):
    def encode(self, features):
        return [features["pooled"]]

    def score_pairs(self, crops, images):
        return -torch.einsum("pd,pd->p", crops[0] - images[0], (crops[0] - images[0]).sign())
"""


def test_evaluate_prints_what_score_prints(models_cli, cli, toy, tiny_options, tmp_path):
    evaluated = models_cli(
        "evaluate", "frozen", *tiny_options, "--split", toy.folder, "--out", tmp_path / "p.parquet", "--json"
    )
    assert json.loads(evaluated.stdout) == json.loads(
        cli("score", tmp_path / "p.parquet", "--split", toy.folder, "--json").stdout
    )


def test_the_documented_method_trains_and_is_scored(models_cli, toy, tiny_options, monkeypatch, tmp_path):
    page = (DOCS / "own-method.md").read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "my_method", raising=False)  # The test of the pages imports one too.
    shutil.copytree(toy.folder, "splits/toy")
    Path("my_method.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    training, evaluation = (
        shlex.split(line)[1:] for line in re.search(r"```sh\n(.*?)\n```", page, re.S)[1].split("\n")
    )
    assert models_cli(*training, *tiny_options).exit_code == 0
    assert goso_models.load_model("runs/corrected").method.correction[0].out_features == 128
    trained = json.loads(models_cli(*evaluation, "--json").stdout)
    frozen = json.loads(models_cli("evaluate", "frozen", *evaluation[2:], *tiny_options, "--json").stdout)
    assert trained["metrics"]["known"]["map"] > frozen["metrics"]["known"]["map"]
    Path("my_method.py").write_text(Path("my_method.py").read_text().replace("0.1", "0.2"))
    assert "a run with other method_code" in models_cli(*training, *tiny_options).stderr


def test_anothers_pair_scorer_needs_only_two_methods(
    models_cli, toy, tiny, tiny_options, scores_of, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("nearest.py").write_text(PAIR_SCORER)
    assert (
        models_cli(
            "predict", "nearest:Nearest", *tiny_options, "--split", toy.folder, "--precision", "float32"
        ).exit_code
        == 0
    )
    backbone = goso_models.load_model("frozen", **tiny).method.backbone
    crop, image = (
        backbone(backbone.pixels(picture)[None])["pooled"] for picture in (toy.queries()[70], toy.gallery()[133])
    )
    assert scores_of("predictions.parquet")[70, 133] == pytest.approx(-(crop - image).abs().sum().item(), rel=1e-3)
    mixed = models_cli(
        "evaluate", "nearest:Nearest", *tiny_options, "--split", toy.folder, "--precision", "bfloat16", "--json"
    )
    assert json.loads(mixed.stdout)["tied_share"] < 0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train seanet TINY", "no method 'seanet'. Choose from frozen"),
        ("train frozen TINY", "nothing to train"),
        ("train sea --backbone deit_tiny", "no backbone named 'deit_tiny'"),
        ("train sea TINY --stages 1,5", "stages"),
        ("train sea TINY --recipe quick", "'paper', 'small'"),
        ("train ft TINY --osf", "Leave out --osf"),
        ("train absent_module:Model TINY", "Could not import"),
        ("train pathlib:Path TINY", "must be a subclass"),
        ("predict sea TINY", "has to be trained"),
        ("predict seanet TINY", "no method 'seanet'"),
        ("predict frozen", "needs a timm model"),
        ("predict frozen TINY --rerank 5", "a method that scores pairs"),
        ("predict runs/absent", "is not a run"),
        ("predict RUN TINY", "has its own backbone"),
    ],
)
def test_bad_input_gets_one_clear_message(arguments, message, models_cli, toy, toy_run, tiny_options, tmp_path):
    words = [
        each for word in arguments.split() for each in {"TINY": tiny_options, "RUN": [toy_run("sea")]}.get(word, [word])
    ]
    done = models_cli(*words, "--split", toy.folder, "--out", tmp_path / "out")
    assert done.exit_code == 1 and message in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_damaged_or_newer_run_is_refused(models_cli, toy, toy_run, tmp_path):
    run = shutil.copytree(toy_run("sea"), tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    for name, content, message in (
        ("config.json", json.dumps(config | {"format_version": 2}), "Upgrade goso-bench"),
        ("config.json", json.dumps(config | {"method": "tfa"}), "do not fit its config"),
        ("model.safetensors", "cut short", "damaged"),
        ("config.json", " " * (17 << 20), "larger than such a file may be (16 MiB)"),
    ):
        (run / name).write_text(content)
        assert message in models_cli("predict", run, "--split", toy.folder, "--out", tmp_path / "p.parquet").stderr


def test_a_gpu_without_memory_gives_no_traceback(models_cli, toy, tiny_options, monkeypatch):
    def exhausted(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("goso_models.predict", exhausted)
    assert "lower --micro-batch-size" in models_cli("predict", "frozen", *tiny_options, "--split", toy.folder).stderr


def test_without_torch_help_works_and_a_command_says_what_to_install(toy, tmp_path):
    def run(*arguments):
        code = "import sys; sys.modules['torch'] = None; from goso_models.cli import main; main()"
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=tmp_path)

    assert "--learning-rate" in run("train", "--help").stdout
    refused = run("predict", "frozen", "--backbone", "resnet18", "--split", toy.folder)
    assert refused.returncode == 1 and "'.[models]'" in refused.stderr and "Traceback" not in refused.stderr


def test_a_command_that_succeeds_leaves_no_noise_at_its_exit(toy, tiny_options, one_thread, tmp_path):
    command = [sys.executable, "-m", "goso_models", "predict", "frozen", *tiny_options, "--split", toy.folder]
    outcome = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=tmp_path, env=one_thread)
    assert outcome.returncode == 0
    assert [line for line in outcome.stderr.splitlines() if not line.endswith(" left")] == []
