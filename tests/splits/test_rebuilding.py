"""A split's folder is replaced whole or not at all."""

import os
import signal

import pytest

import goso_bench
from goso_bench import GosoError, Split
from goso_bench.splits import build
from tests.generated import (
    annotation_file,
    assert_refused,
    build_custom,
    files_in,
    run_python,
    scores_for,
    write_photographs,
)
from tests.stopping import with_no_room

BUILD = "from goso_bench.cli import main; main()"
KILL_AT = """
import os, pathlib, signal, sys
rename, left = pathlib.Path.rename, int(sys.argv.pop(1))
def dying(*arguments):
    global left
    left -= 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(*arguments)
pathlib.Path.rename = dying
"""


@pytest.fixture
def earlier(tmp_path):
    write_photographs(tmp_path, annotation_file())
    split = build_custom(tmp_path, annotation_file(), images="test")
    (split.folder / "notes.txt").write_text("mine")
    return split


@pytest.fixture
def rebuild(tmp_path):
    return ["build-splits", "custom", "--test", tmp_path / "test.json", "--out", tmp_path / "splits", "--seed", 1]


def leftovers(split):
    return [path.name for path in split.folder.parent.iterdir() if path.is_dir() and path != split.folder]


def test_building_twice_gives_the_same_bytes(tmp_path, toy):
    other_hashing = os.environ | {"PYTHONHASHSEED": "7"}
    assert run_python(BUILD, "build-splits", "toy", "--out", tmp_path, env=other_hashing).returncode == 0
    assert files_in(tmp_path / "toy") == files_in(toy.folder)


@pytest.mark.parametrize("damage", ["missing", "truncated", "not an image"])
def test_a_bad_image_is_named_and_the_earlier_split_stays(tmp_path, cli, earlier, rebuild, damage):
    before, image = files_in(earlier.folder), tmp_path / f"{earlier.gallery_ids[-1]}.jpg"
    if damage == "missing":
        image.unlink()
    else:
        image.write_bytes(image.read_bytes()[:-500] if damage == "truncated" else b"<html>")
    assert_refused(cli(*rebuild), image.name)
    assert (files_in(earlier.folder), leftovers(earlier)) == (before, [])


def test_ctrl_c_leaves_the_earlier_split(cli, earlier, rebuild, monkeypatch):
    before = files_in(earlier.folder)
    monkeypatch.setattr(build, "dataset_card", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    outcome = cli(*rebuild)
    assert (outcome.exit_code, outcome.stderr.strip()) == (1, "Aborted!")
    assert (files_in(earlier.folder), leftovers(earlier)) == (before, [])


def test_no_room_to_write_leaves_the_earlier_split(earlier, rebuild):
    before = files_in(earlier.folder)
    assert with_no_room(*rebuild).startswith(f"Error: {earlier.folder}")
    assert (files_in(earlier.folder), leftovers(earlier)) == (before, [])


@pytest.mark.parametrize("step", [1, 2, 3], ids=["written", "between the renames", "swapped"])
def test_a_killed_build_loses_nothing(cli, earlier, rebuild, step):
    before = files_in(earlier.folder)
    assert run_python(KILL_AT + BUILD, step, *rebuild).returncode == -signal.SIGKILL
    assert files_in(earlier.folder if step == 1 else earlier.folder.with_name(".custom.earlier")) == before
    assert cli(*rebuild).exit_code == 0
    assert Split(earlier.folder).manifest.seed == 1
    assert ((earlier.folder / "notes.txt").read_text(), leftovers(earlier)) == ("mine", [])


@pytest.mark.parametrize("way", ["Split", "--split", "under ./splits"])
def test_a_split_opens_after_a_kill_between_the_renames(tmp_path, cli, earlier, monkeypatch, way):
    monkeypatch.chdir(tmp_path)
    goso_bench.write_predictions("run.parquet", earlier.folder, scores_for(earlier))
    before = files_in(earlier.folder)
    earlier.folder.rename(earlier.folder.with_name(".custom.earlier"))  # as the test above finds it
    if way == "Split":
        assert Split(earlier.folder).fingerprint == earlier.fingerprint
    else:
        assert cli("score", "run.parquet", *(["--split", earlier.folder] if way == "--split" else [])).exit_code == 0
    assert (files_in(earlier.folder), leftovers(earlier)) == (before, [])


def test_users_files_survive_and_our_stale_tables_do_not(tmp_path):
    folder = build_custom(tmp_path, annotation_file(), annotation_file(first_id=5000)).folder
    (folder / ".git/refs").mkdir(parents=True)
    (folder / "link").symlink_to(tmp_path / "nowhere")
    for name in ("predictions.parquet", "queries/notes.txt", "train_gallery/notes.txt"):
        (folder / name).write_text(name)
    (folder / "gallery").rename(tmp_path / "other disk")
    (folder / "gallery").symlink_to(tmp_path / "other disk")
    build_custom(tmp_path, annotation_file())
    assert (folder / ".git/refs").is_dir() and (folder / "link").is_symlink()
    for name in ("predictions.parquet", "queries/notes.txt", "train_gallery/notes.txt"):
        assert (folder / name).read_text() == name
    assert not list(folder.glob("train_*/*.parquet"))
    assert (tmp_path / "other disk/test.parquet").exists()


def test_a_folder_that_is_no_split_is_not_replaced(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/README.md").write_text("mine")
    with pytest.raises(GosoError, match="is no split"):
        goso_bench.build_split("toy", out=tmp_path)
    assert files_in(tmp_path) == {"toy/README.md": b"mine"}


def test_a_split_rebuilt_while_open_is_not_mixed_with_the_new_one(tmp_path, earlier):
    crops = earlier.queries()
    build_custom(tmp_path, annotation_file(), images="test", seed=1)
    with pytest.raises(GosoError, match="rebuilt"):
        crops[0]


def test_pixels_opened_after_a_rebuild_are_not_paired_with_the_old_ids(tmp_path, earlier):
    assert len(earlier.query_ids())
    build_custom(tmp_path, annotation_file(), images="test", seed=1)
    with pytest.raises(GosoError, match="rebuilt"):
        earlier.queries()[0]
