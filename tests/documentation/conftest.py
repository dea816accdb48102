"""A reader's folder and machine: the files that the pages take for granted, tiny backbones, and no network."""

import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import timm
import torch

import goso_bench
from goso_bench import leaderboard
from goso_bench.baselines import colour_embeddings, random_scores
from tests.generated import annotation_file, coco_files, write_files, write_json, write_photographs


@pytest.fixture(scope="session")
def given_files(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    shutil.copytree(toy.folder, folder / "splits/toy")

    for seed, name in enumerate(["seed0", "seed1", "seed2", "frozen", "mine", "predictions"], 1):
        goso_bench.write_predictions(folder / f"{name}.parquet", toy, random_scores(toy, seed=seed))
    goso_bench.write_predictions(folder / "chance.parquet", toy, random_scores(toy))
    leaderboard.submit(folder / "chance.parquet", "Chance", split=toy, leaderboard=folder / "leaderboard")
    top = (f"{query} Q0 {image} 1 {image} run\n" for query in toy.query_ids() for image in toy.gallery_ids[:5])
    (folder / "top100.trec").write_text("".join(top))
    for name, column, ids in (("queries", "query_id", toy.query_ids()), ("gallery", "image_id", toy.gallery_ids)):
        vectors = np.random.default_rng(0).random((len(ids), 4))
        pq.write_table(pa.table({column: ids, "embedding": list(vectors)}), folder / f"{name}.parquet")

    for members in coco_files().values():
        write_files(folder / "coco", members)
    for name, first_id in (("val", 0), ("train", 5000)):
        file = annotation_file(first_id, first_id=first_id, names={1: "zebra", 2: "lion", 3: "okapi"})
        write_photographs(write_json(folder / f"{name}.json", file).parent, file)

    (folder / "photos").mkdir()
    for number in range(4):
        toy.gallery()[number].save(folder / f"photos/{number}.jpg")
    for name in ("crop", "garden", "kite1", "kite2"):
        toy.gallery()[0].resize((800, 600)).save(folder / f"{name}.jpg")
    return folder


@pytest.fixture
def reader(given_files, tmp_path, monkeypatch):
    """The names that a page's Python takes for granted."""
    monkeypatch.chdir(shutil.copytree(given_files, tmp_path / "reader"))
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "my_method", raising=False)
    return {"embed": colour_embeddings}


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Whatever timm model is asked for is a tiny ViT with seeded weights."""
    create_model = timm.create_model

    def tiny(name, pretrained=False, **options):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return create_model("test_vit", **options | {"patch_size": 56, "embed_dim": 16, "depth": 4})

    monkeypatch.setattr(timm, "create_model", tiny)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("An example opened a connection."))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("An example looked up a host."))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
