"""The CUDA and mixed-precision paths against the CPU's. Skipped without a GPU."""

import numpy as np
import pytest
import torch

import goso_models
from goso_models.training import loop

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

CASES = [("ft", "lite"), ("tfa", "paper"), ("aaf", "lite"), ("sa", "paper"), ("sea", "lite"), ("sea-rank", "paper")]


@pytest.mark.parametrize(("method", "head"), CASES)
def test_cuda_scores_equal_the_cpus(method, head, toy_run, toy, exact, scores_of, tmp_path):
    on_cpu = goso_models.Runtime("cpu", "float32")
    scores = []
    for runtime in (on_cpu, exact, goso_models.Runtime("cuda", "bfloat16")):
        goso_models.predict(toy_run(method, head), toy, tmp_path / "p.parquet", queries="small", runtime=runtime)
        scores.append(scores_of(tmp_path / "p.parquet"))
    assert exact.device.type == "cuda" and scores[2].dtype == np.float32
    np.testing.assert_allclose(scores[1], scores[0], atol=1e-5)
    assert 0 < np.abs(scores[2] - scores[0]).max() < 0.05


@pytest.mark.parametrize(("method", "head"), CASES)
def test_mixed_precision_training_resumes_to_the_same_bytes(method, head, train, toy, monkeypatch, tmp_path):
    options = {"head": head, "epochs": 2, "flip": True, "runtime": goso_models.Runtime("cuda", "bfloat16")}
    train(method, toy, tmp_path / "whole", **options)
    save = loop.Optimiser.save

    def save_and_stop_at_the_fifth(self, path, steps_done):
        save(self, path, steps_done)
        if steps_done == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Optimiser, "save", save_and_stop_at_the_fifth)
    with pytest.raises(KeyboardInterrupt):
        train(method, toy, tmp_path / "resumed", **options)
    train(method, toy, tmp_path / "resumed", **options)
    assert (tmp_path / "whole/model.safetensors").read_bytes() == (tmp_path / "resumed/model.safetensors").read_bytes()


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("trained", [False, True])
def test_regions_scores_equal_the_cpus(trained, expand, regions_run, tiny_any_shape, toy, exact, scores_of, tmp_path):
    scores = []
    for runtime in (goso_models.Runtime("cpu", "float32"), exact, goso_models.Runtime("cuda", "bfloat16")):
        model = regions_run if trained else goso_models.load_model("regions", **tiny_any_shape)
        goso_models.predict(model, toy, tmp_path / "p.parquet", queries="small", expand=expand, runtime=runtime)
        scores.append(scores_of(tmp_path / "p.parquet"))
    # Means, since rounding can move a patch to another region.
    assert np.abs(scores[1] - scores[0]).mean() < 1e-3
    assert 0 < np.abs(scores[2] - scores[0]).mean() < 0.02


def test_regions_trains_to_the_same_bytes_twice(tiny_any_shape, toy, tmp_path):
    for name, cache_gb in (("cached", 1), ("uncached", 0)):
        runtime = goso_models.Runtime("cuda", "bfloat16", cache_gb)
        model = goso_models.train("regions", split=toy, out=tmp_path / name, runtime=runtime, **tiny_any_shape)
        assert model.method.is_calibrated
    assert len({path.read_bytes() for path in tmp_path.glob("*cached/model.safetensors")}) == 1


@pytest.mark.parametrize(("builder", "searcher"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_an_index_serves_either_device(builder, searcher, regions_run, toy, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number, image in enumerate(toy.gallery()[:12]):
        image.save(photos / f"{number:02}.png")

    def probabilities(built_on, searched_on):
        folder = tmp_path / f"index-{built_on}"
        goso_models.build_index(photos, folder, regions_run, runtime=goso_models.Runtime(built_on, "float32"))
        index = goso_models.Index(folder, runtime=goso_models.Runtime(searched_on, "float32"))
        return {match.file: match.probability for match in index.search(toy.queries()[0], top=12, expand=True)}

    on_cpu = probabilities("cpu", "cpu")
    assert len(on_cpu) == 12 and probabilities(builder, searcher) == pytest.approx(on_cpu, abs=0.01)
