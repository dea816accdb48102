import json
import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import torch

import goso_bench
import goso_models
from goso_bench import GosoError
from goso_models.features import Extractor
from goso_models.settings import Settings
from goso_models.training.sampling import epoch_samples
from goso_models.weights import digest_of
from tests.models.toy_files import UNKNOWN


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def losses(folder):
    return [json.loads(line)["loss"] for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("method", ["sea-rank", "ft", "tfa"])
def test_training_sees_no_test_image_and_no_unknown_label(method, train, toy_files, tmp_path):
    train(method, toy_files.build("first"), tmp_path / "first")

    # Other labels and boxes for the unknown classes, and nothing left of the test side but the class list.
    boxes = toy_files.train["annotations"]
    assert any(box["category_id"] in UNKNOWN for box in boxes)
    boxes[:] = [box for box in boxes if box["category_id"] not in UNKNOWN]
    boxes += [{"image_id": 1001 + row, "category_id": 5, "bbox": [row, 9, 50, 60]} for row in range(30)]
    split = toy_files.build("second")
    for folder in (split.folder / "gallery", split.folder / "queries", toy_files.root / "test"):
        shutil.rmtree(folder)
    train(method, goso_bench.Split(split.folder), tmp_path / "second")
    assert weights(tmp_path / "first") == weights(tmp_path / "second")


def test_pairs_follow_the_rules(toy):
    data, settings = toy.training(), Settings(crops_per_class=30, negatives=3)
    samples = epoch_samples(data, "pairs and negatives", settings, 0)
    classes = data.crop_classes[samples.crops]
    assert np.bincount(classes).tolist() == np.minimum(np.bincount(data.crop_classes), 30).tolist()
    assert len(set(samples.crops)) == len(samples.crops)
    assert (data.labels[samples.images, classes[:, None]] == [1, 0, 0, 0]).all()
    assert (samples.images[:, 0] != data.crop_images[samples.crops]).all()
    assert 0.4 < samples.mirror_images.mean() < 0.6
    assert set(epoch_samples(data, "pairs", settings, 1).crops) != set(samples.crops)


def test_unjudged_images_are_never_negatives(toy_files):
    for image in toy_files.train["images"]:
        image["neg_category_ids"] = list(range(1, 13)) if image["id"] % 10 == 0 else []
    data = toy_files.build("federated").training()
    samples = epoch_samples(data, "pairs and negatives", Settings(negatives=5), 0)
    assert len(samples.crops) and (data.images.ids[samples.images[:, 1:]] % 10 == 0).all()


def test_the_seed_decides_the_result(train, toy, toy_run, tmp_path):
    train("sea", toy, tmp_path / "same")
    train("sea", toy, tmp_path / "other", seed=1)
    assert weights(toy_run("sea")) == weights(tmp_path / "same") != weights(tmp_path / "other")


@pytest.mark.parametrize("method", ["sea", "ft"])
def test_neither_the_cache_nor_the_size_of_a_piece_matters(method, train, toy, tmp_path):
    train(method, toy, tmp_path / "cached", flip=True)
    train(
        method, toy, tmp_path / "not", flip=True, runtime=goso_models.Runtime("auto", "float32", 0, micro_batch_size=5)
    )
    assert losses(tmp_path / "cached") == pytest.approx(losses(tmp_path / "not"), rel=1e-4)


def test_only_ft_changes_the_backbone(toy_run):
    for method, changed in (("sea", False), ("tfa", False), ("ft", True)):
        model = goso_models.load_model(toy_run(method))
        assert (digest_of(model.method.backbone) != model.config.backbone_sha256) == changed


def test_only_what_is_trained_runs_under_deterministic_kernels(train, toy, monkeypatch, tmp_path):
    """That mode picks another attention kernel on a GPU, so uncached features would differ from cached ones."""
    modes = {"features": set(), "gradients": set()}

    def watch(owner, name, seen):
        work = getattr(owner, name)

        def watched(*arguments):
            seen.add(torch.are_deterministic_algorithms_enabled())
            return work(*arguments)

        monkeypatch.setattr(owner, name, watched)

    watch(Extractor, "__call__", modes["features"])
    watch(torch.Tensor, "backward", modes["gradients"])
    train("tfa", toy, tmp_path / "run", runtime=goso_models.Runtime(cache_gb=0))
    assert modes == {"features": {False}, "gradients": {True}}


def test_two_processes_train_and_predict_as_one_does(train, toy, tiny_options, exact, one_thread, scores_of, tmp_path):
    def launch(*arguments):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--local-addr", "127.0.0.1"]
        rendezvous = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
        options = ["--split", toy.folder, "--device", "cpu", "--precision", "float32"]
        command = [*torchrun, *rendezvous, "-m", "goso_models", *arguments, *options]
        fresh_cache = {"GOSO_BENCH_CACHE": str(tmp_path / "cache"), "GLOO_SOCKET_IFNAME": "lo"}
        return subprocess.run(list(map(str, command)), env=one_thread | fresh_cache, check=True, stdout=subprocess.PIPE)

    # An odd batch, so that the two shares differ in size.
    launch(
        "train", "sea", *tiny_options, "--recipe", "small", "--epochs", 1, "--batch-size", 33, "--out", tmp_path / "two"
    )
    train("sea", toy, tmp_path / "one", batch_size=33)
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), rel=1e-4)

    printed = launch("evaluate", tmp_path / "two", "--json", "--out", tmp_path / "two.parquet").stdout
    result = goso_models.evaluate(tmp_path / "one", toy, tmp_path / "one.parquet", runtime=exact)
    np.testing.assert_allclose(scores_of(tmp_path / "two.parquet"), scores_of(tmp_path / "one.parquet"), atol=1e-3)
    assert json.loads(printed)["metrics"]["all"]["map"] == pytest.approx(result.metrics["all"].map, abs=1e-3)


def test_a_folder_in_use_is_never_overwritten(train, toy, toy_validation, tmp_path):
    train("sea", toy, tmp_path / "run")
    before = (tmp_path / "run/model.safetensors").stat().st_mtime_ns
    train("sea", toy, tmp_path / "run")
    for method, split, changes, named in (
        ("sa", toy, {}, "method"),
        ("sea", toy, {"epochs": 2}, "epochs"),
        ("sea", toy_validation, {}, "training"),
    ):
        with pytest.raises(GosoError, match=f"a run with other {named}"):
            train(method, split, tmp_path / "run", **changes)
    assert (tmp_path / "run/model.safetensors").stat().st_mtime_ns == before
    with pytest.raises(GosoError, match="exists and is not a run"):
        train("sea", toy, tmp_path)


def test_a_run_is_not_taken_for_one_under_the_other_exif_rule(train, toy_files, tmp_path):
    train("tfa", toy_files.build("split", images="none", exif="ignore"), tmp_path / "run")
    with pytest.raises(GosoError, match="a run with other training"):
        train("tfa", toy_files.build("split", images="none", exif="apply"), tmp_path / "run")


def test_a_run_is_not_taken_for_one_on_other_masks(train, toy_files, tmp_path):
    train("sea", toy_files.build("split", images="none", crop="mask"), tmp_path / "run")
    for box in toy_files.train["annotations"]:
        x, y, width, height = box["bbox"]
        box["segmentation"] = [[x, y, x + width, y, x, y + height]]
    with pytest.raises(GosoError, match="a run with other training"):
        train("sea", toy_files.build("split", images="none", crop="mask"), tmp_path / "run")


def test_a_run_is_a_hub_model_without_local_paths(toy_run, tmp_path_factory, monkeypatch):
    folder = toy_run("sea")
    assert str(tmp_path_factory.getbasetemp()) not in (folder / "config.json").read_text()
    model = goso_models.load_model(folder)
    expected = digest_of(model.method)
    torch.nn.init.zeros_(model.method.classifier.weight)
    huggingface_hub.load_torch_model(model.method, folder, strict=True)
    assert digest_of(model.method) == expected

    monkeypatch.setattr("goso_models.runs.snapshot_download", lambda name, **_: {"someone/sea": folder}[name])
    assert digest_of(goso_models.load_model("hf://someone/sea").method) == expected


def test_a_missing_training_image_is_named_before_any_work(train, toy_files, tmp_path):
    split = toy_files.build("split")
    (toy_files.root / "train/1077.png").unlink()
    with pytest.raises(GosoError, match=r"missing .*train/1077\.png"):
        train("sea", split, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_divergence_is_an_error_and_leaves_no_weights(train, toy, tmp_path):
    with pytest.raises(GosoError, match="diverged"):
        train("ft", toy, tmp_path / "run", learning_rate=1e6, weight_decay=1e6, epochs=3)
    assert not (tmp_path / "run/model.safetensors").exists()
