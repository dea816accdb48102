"""A command that is killed, or finds the disk full, loses nothing, and the same command then finishes."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from goso_bench.leaderboard import check, load_boards
from tests.generated import files_in
from tests.stopping import killed_before_renaming, visible_files, with_no_room


@pytest.fixture
def commands(run, predictions, toy, board):
    """On a board whose entry A is rescored, whose B is not, and whose page is out of date."""
    first, second, new = predictions(1), predictions(2), predictions(3)
    run("submit", first, "--name", "A")
    run("leaderboard", "verify", "A", first, "--record")
    run("submit", second, "--name", "B")
    (board / "index.html").write_text("earlier")
    options = ["--split", toy.folder, "--leaderboard", board]
    return {
        "submit": ["submit", new, "--name", "C", *options],
        "replace": ["submit", new, "--name", "A", "--replace", *options],
        "rename": ["submit", first, "--name", "Renamed", "--replace", *options],
        "verify": ["leaderboard", "verify", "B", second, "--record", *options],
        "build": ["leaderboard", "build", "--leaderboard", board],
    }


@pytest.mark.parametrize("name", ["submit", "replace", "rename", "verify", "build"])
def test_from_every_step_a_rerun_ends_as_an_undisturbed_run(cli, commands, board, tmp_path, monkeypatch, name):
    before, states = visible_files(board), []

    def copying_first(change):
        def changed(*arguments, **options):
            if not states or files_in(board) != files_in(states[-1]):
                states.append(shutil.copytree(board, tmp_path / f"state{len(states)}"))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for change in ("replace", "unlink"):
            patch.setattr(os, change, copying_first(getattr(os, change)))
        assert cli(*commands[name]).exit_code == 0
    after = visible_files(board)
    assert after != before and check(board) == [] and len(states) >= 3

    for state in states:
        left = visible_files(state)
        assert all(left.get(file) in (before.get(file), after.get(file)) for file in {*before, *after, *left})
        assert len(load_boards(state).boards[0].entries) >= 2
        shutil.rmtree(board)
        state.rename(board)
        assert cli(*commands[name]).exit_code == 0
        assert visible_files(board) == after


@pytest.mark.parametrize("name", ["submit", "replace", "rename", "verify", "build"])
def test_a_disk_that_fills_at_any_file_changes_nothing(cli, commands, board, monkeypatch, name):
    before, write = files_in(board), Path.write_bytes

    def filling(path, content):
        if not next(room, False):
            write(path, content[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    for files in range(3 if name == "build" else 4):
        room = iter([True] * files)
        outcome = cli(*commands[name])
        assert outcome.exit_code == 1 and str(board) in outcome.stderr and "No space" in outcome.stderr
        assert files_in(board) == before
    room = iter([True] * 4)
    assert cli(*commands[name]).exit_code == 0 and check(board) == []


@pytest.mark.parametrize("name", ["replace", "verify", "build"])
def test_a_real_kill_and_a_real_limit(cli, commands, board, name):
    before = files_in(board)
    assert str(board) in with_no_room(*commands[name])
    assert files_in(board) == before
    killed_before_renaming(*commands[name])
    assert visible_files(board).items() <= before.items() <= files_in(board).items()
    assert cli(*commands[name]).exit_code == 0 and check(board) == []
    assert not list(board.rglob("*.partial"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no /dev/full")
@pytest.mark.usefixtures("commands")
def test_compare_writes_no_file_and_says_when_its_output_has_no_room(board):
    before = files_in(board)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "goso_bench", "compare", "A", "B", "--leaderboard", board]
        outcome = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert outcome.returncode and outcome.stderr.startswith("Error:") and "No space" in outcome.stderr
    assert "Traceback" not in outcome.stderr and files_in(board) == before
