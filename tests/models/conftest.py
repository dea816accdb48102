import functools
import os

import numpy as np
import pyarrow.parquet as pq
import pytest
import timm
import torch
from click.testing import CliRunner

import goso_bench
import goso_models
from goso_models.cli import main
from goso_models.weights import save_tensors
from tests.models.toy_files import ToyFiles

# Tests run two at a time, and threads that wait for a busy core are slower than one.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A small ViT with seeded random weights, as arguments for `train` and `load_model`. It needs no download."""
    path = tmp_path_factory.mktemp("backbone") / "tiny.safetensors"
    torch.manual_seed(0)
    save_tensors(path, timm.create_model("test_vit", img_size=48).state_dict())
    return {"backbone": "test_vit", "checkpoint": path, "image_size": 48}


@pytest.fixture(scope="session")
def tiny_options(tiny):
    return ["--backbone", tiny["backbone"], "--checkpoint", tiny["checkpoint"], "--image-size", tiny["image_size"]]


@pytest.fixture(scope="session")
def tiny_any_shape(tmp_path_factory):
    """The same for `regions`, which keeps a ViT's own position embedding."""
    path = tmp_path_factory.mktemp("backbone") / "tiny.safetensors"
    torch.manual_seed(0)
    save_tensors(path, timm.create_model("test_vit").state_dict())
    return {"backbone": "test_vit", "checkpoint": path, "image_size": 128}


@pytest.fixture(scope="session")
def untrained_regions(tiny_any_shape):
    return goso_models.load_model("regions", **tiny_any_shape)


@pytest.fixture(scope="session")
def regions_run(tiny_any_shape, toy, exact, tmp_path_factory):
    """Shared, so never change it."""
    folder = tmp_path_factory.mktemp("run")
    goso_models.train("regions", split=toy, out=folder, learning_rate=0.01, runtime=exact, **tiny_any_shape)
    return folder


@pytest.fixture(scope="session")
def exact():
    return goso_models.Runtime(precision="float32")


@pytest.fixture(scope="session")
def train(tiny, exact):
    def run(method, split, out, **changes):
        defaults = {"recipe": "small", "epochs": 1, "runtime": exact}
        return goso_models.train(method, split=split, out=out, **tiny | defaults | changes)

    return run


@pytest.fixture(scope="session")
def toy_run(train, toy, tmp_path_factory):
    """The folder of a method trained on toy. Shared, so never change it."""

    @functools.cache
    def run(method, head="lite"):
        train(method, toy, folder := tmp_path_factory.mktemp("run"), head=head)
        return folder

    return run


@pytest.fixture
def models_cli():
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def one_thread():
    """The environment for a child process."""
    return os.environ | {"OMP_NUM_THREADS": "1"}


@pytest.fixture
def toy_files(tmp_path):
    return ToyFiles(tmp_path / "data")


@pytest.fixture
def scores_of():
    return lambda path: np.stack(pq.read_table(path).sort_by("query_id")["scores"].to_numpy())


@pytest.fixture(scope="session")
def toy_validation(tmp_path_factory):
    return goso_bench.build_split("toy", out=tmp_path_factory.mktemp("splits"), validation=0)
