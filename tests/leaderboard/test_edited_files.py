"""Entries' files as editors and tools leave them, and beyond the limits."""

import json
import os
import shutil

import pytest

from goso_bench.leaderboard import check, load_boards, load_entry, record_verification, submit, verify
from goso_bench.leaderboard.entry import MAX_CLASSES
from goso_bench.leaderboard.store import MAX_FILE_BYTES


@pytest.fixture
def path(predictions, toy, board):
    """The file of a rescored entry."""
    file = predictions(backbone="Café")
    submitted = submit(file, "A", split=toy, leaderboard=board)
    record_verification(verify(submitted.entry, [file], toy), board)
    return submitted.path


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True).encode(),
        lambda text: text.replace(":0.0,", ":0,").replace(": 0.0,", ": 0,").rstrip().encode(),
    ],
    ids=["Notepad", "reformatted and escaped", "whole floats as JavaScript writes them"],
)
def test_saving_again_changes_nothing(path, board, saved):
    entry, boards = load_entry(path), load_boards(board)
    for file in (path, *board.glob("verifications/*/*.json")):
        before = file.read_bytes()
        file.write_bytes(saved(before.decode()))
        assert file.read_bytes() != before
    assert (load_entry(path), load_boards(board), check(board)) == (entry, boards, [])
    assert boards.boards[0].entries[0].standing == "rescored"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (lambda text: text.encode("cp1252"), "utf-8"),
        (lambda text: text.encode("utf-16"), "utf-8"),
        (lambda text: text.replace("]\n}", "],\n}").encode(), "trailing comma"),
        (lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> theirs\n".encode(), "malformed"),
        (lambda text: text[:500].encode(), "truncated"),
        (lambda text: b"", "truncated"),
        (lambda text: text.replace('"backbone"', '"Backbone"').encode(), "unknown field `backbone`"),
        (lambda text: text.replace('"official": false', '"official": "no"').encode(), "$.official"),
        (lambda text: b'{"name": ' + b"[" * 10**6, "nested too deeply"),
        (lambda text: text.encode() + b" " * MAX_FILE_BYTES, "20 mb"),
    ],
    ids=["ANSI", "UTF-16", "comma", "conflict", "cut", "empty", "misspelt", "quoted", "nested", "huge"],
)
def test_what_cannot_be_read_is_named_and_nothing_is_published_without_it(cli, path, board, saved, cause):
    page = (board / "index.html").read_bytes()
    path.write_bytes(saved(path.read_text(encoding="utf-8")))
    for command in ("check", "show", "build"):
        outcome = cli("leaderboard", command, "--leaderboard", board)
        assert outcome.exit_code == 1 and str(path) in outcome.stderr and cause in outcome.stderr.lower()
    assert (board / "index.html").read_bytes() == page


def test_editors_copies_are_no_entries(path, board):
    (path.parent / ".ipynb_checkpoints").mkdir()
    for name in (".ipynb_checkpoints/a-checkpoint.json", "._a.json", "a.json~", "a.json.orig"):
        shutil.copy(path, path.parent / name)
    assert check(board) == []


def test_more_classes_than_the_limit_are_refused_before_any_is_resampled(run, path, edit):
    edit(path, lambda entry: entry.update(classes=[entry["classes"][0] | {"id": n} for n in range(MAX_CLASSES + 1)]))
    run("leaderboard", "check", fails=f"length <= {MAX_CLASSES}")


def test_a_pipe_is_not_read(run, path):
    os.mkfifo(path.with_name("pipe.json"))
    run("leaderboard", "check", fails="no regular file")


def test_an_entry_too_large_to_read_is_not_written(run, predictions, path, board, monkeypatch):
    monkeypatch.setattr("goso_bench.leaderboard.submission.MAX_FILE_BYTES", 2 * path.stat().st_size)
    run("submit", predictions(2), "--name", "B", "--method", "a" * 2 * path.stat().st_size, fails="Shorten")
    assert check(board) == []
