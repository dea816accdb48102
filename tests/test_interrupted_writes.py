"""Commands that write files, killed or out of room: what was there stays, nothing piles up, and a rerun finishes."""

import shutil
from pathlib import Path

import pytest

import goso_bench
from goso_bench import files
from tests.generated import assert_same, files_in, scores_for
from tests.stopping import killed_before_renaming, visible_files, with_no_room

COMMANDS = {
    "score": (["score", "run.parquet", "--output", "out"], ["per_class.csv", "per_query.csv", "result.json"]),
    "qrels": (["qrels", "--out", "out/qrels"], ["qrels"]),
    "chance": (["chance", "--out", "out/chance.parquet"], ["chance.parquet"]),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_stopped_command_loses_nothing(tmp_path, monkeypatch, cli, toy, command):
    monkeypatch.chdir(tmp_path)
    goso_bench.write_predictions("run.parquet", toy, scores_for(toy))
    (arguments, names), out = COMMANDS[command], Path("out")
    arguments, earlier = [*arguments, "--split", toy.folder], dict.fromkeys(names, b"earlier")
    files.write_together({out / name: content for name, content in earlier.items()})

    assert with_no_room(*arguments).startswith("Error: out/")
    assert files_in(out) == earlier
    for _ in range(2):
        killed_before_renaming(*arguments)
        assert visible_files(out) == earlier and len(files_in(out)) == 2 * len(names)
    assert cli(*arguments).exit_code == 0
    assert sorted(files_in(out)) == names and b"earlier" not in files_in(out).values()


def test_two_writers_of_one_path_both_finish(tmp_path):
    with files.replacing(tmp_path / "a") as partial, partial.open("wb", buffering=0) as first:
        first.write(b"begun ")
        files.write_bytes(tmp_path / "a", b"second")
        assert files_in(tmp_path) == {"a": b"second"}
        first.write(b"and ended")
    assert files_in(tmp_path) == {"a": b"begun and ended"}


def test_a_crowded_folder_is_listed_once_and_only_our_own_leftovers_go(tmp_path, monkeypatch):
    others = [".b.0123abcd.partial", ".a.mine.partial", *map(str, range(300))]
    for name in (".a.0123abcd.partial", *others):
        (tmp_path / name).touch()
    files.write_bytes(tmp_path / "first", b"")
    monkeypatch.setattr(Path, "iterdir", lambda _: pytest.fail("listed again"))
    files.write_bytes(tmp_path / "a", b"")
    monkeypatch.undo()
    assert set(files_in(tmp_path)) == {"first", "a", *others}


def test_a_path_that_looks_like_an_address_is_a_path(tmp_path, monkeypatch, toy):
    monkeypatch.chdir(tmp_path)
    split = goso_bench.Split(shutil.copytree(toy.folder, "run:1/toy"))
    goso_bench.write_predictions("run:1/scores.parquet", split, scores_for(toy))
    assert_same(goso_bench.score(split, "run:1/scores.parquet"), goso_bench.score(toy, scores_for(toy)))
    assert split.gallery()[0] == toy.gallery()[0]
