"""`datasets` opens a split with no code of ours and no network."""

import socket

import datasets
import pytest
from huggingface_hub.utils import DEFAULT_IGNORE_PATTERNS, filter_repo_objects

from tests.generated import annotation_file, build_custom, files_in, pixels, rows, write_photographs

TEST, TRAIN = annotation_file(), annotation_file(1, first_id=5000)
TABLES = [
    "queries/small",
    "queries/large",
    "gallery/test",
    "classes/test",
    "train_queries/train",
    "train_gallery/train",
]


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("datasets opened a connection"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("datasets looked up a host"))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return lambda built, *config, **options: datasets.load_dataset(
        str(built.folder), *config, cache_dir=str(tmp_path / "cache"), **options
    )


@pytest.mark.parametrize(("images", "streaming"), [("all", False), ("all", True), ("none", False)])
def test_every_table_loads_with_decoded_images(tmp_path, load, images, streaming):
    split = build_custom(write_photographs(write_photographs(tmp_path, TEST), TRAIN), TEST, TRAIN, images=images)
    training = split.training()
    ours = [split.queries("small"), split.queries(), split.gallery(), None, training.crops, training.images]
    for table, expected in zip(TABLES, ours, strict=True):
        config, name = table.split("/")
        loaded = list(load(split, config, split=name, streaming=streaming))
        assert [row | {"image": None} for row in loaded] == [row | {"image": None} for row in rows(split, table)]
        if images == "all" and expected:
            assert pixels(row["image"] for row in loaded) == pixels(expected)
        else:
            assert "image" not in loaded[0]


def test_queries_are_the_default_config(toy, load):
    assert load(toy).num_rows == toy.manifest.queries


def test_no_stale_rows_after_a_rebuild_or_from_a_folder_of_the_same_name(tmp_path, load):
    for seed, folder in enumerate([tmp_path, tmp_path, tmp_path / "elsewhere"]):
        split = build_custom(folder, TEST, seed=seed)
        assert list(load(split, split="large")["query_id"]) == split.query_ids().tolist()


def test_an_upload_would_send_no_local_path(tmp_path):
    files = files_in(build_custom(write_photographs(tmp_path, TEST), TEST, TRAIN, images="test").folder)
    sent = set(filter_repo_objects(files, ignore_patterns=DEFAULT_IGNORE_PATTERNS))
    assert sent == {"README.md", "manifest.json", *(f"{table}.parquet" for table in TABLES)}
    with_path = {name for name, content in files.items() if tmp_path.name.encode() in content}
    assert with_path and not with_path & sent
    assert all(files[name.rpartition("/")[0] + "/.gitignore"] == b"*\n" for name in with_path)
