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
