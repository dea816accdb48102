import json
import math
import shutil
from pathlib import Path

import pytest

from goso_bench.leaderboard import check, load_boards, submit
from goso_bench.leaderboard.store import rebuild
from goso_bench.splits.definitions import definition


@pytest.fixture
def path(predictions, toy, board):
    """The file of an entry of two seeds."""
    return submit([predictions(noise=0), predictions(noise=1)], "A", split=toy, leaderboard=board).path


def setter(*keys, to):
    def alter(content):
        for key in keys[:-1]:
            content = content[key]
        content[keys[-1]] = to(content[keys[-1]]) if callable(to) else to

    return alter


def raised(value):
    return value + 1e-4


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (setter("metrics", "all", "map", to=raised), "per-class figures"),
        (setter("metrics", "unknown", "interval", "auroc", 0, to=raised), "per-class figures"),
        (setter("metrics", "all", to=None), "per-class figures"),
        (setter("target_sizes", "small", "r_at_k", to=raised), "per-class figures"),
        (setter("classes", 0, "query_sizes", 1, 1, to=raised), "per-class figures"),
        (setter("classes", to=lambda rows: rows[1:]), "per-class figures"),
        (setter("classes", to=lambda rows: rows + rows[:1]), "once each"),
        (setter("classes", 0, "query_sizes", 1, 1, to=1.5), "<= 1"),
        (setter("runs", 0, "means", "all", "map", to=raised), "mean of its runs"),
        (setter("runs", to=[]), "length >= 1"),
        (setter("spread", "all", "map", to=0.0), "spread"),
        (setter("official", to=True), "not the pinned one"),
        (setter("fingerprint", to=definition("coco-60-20").fingerprint), "not that split's classes"),
        (setter("standing", to="reproduced"), "unknown field `standing`"),
        (setter("description", "code_url", to="javascript:alert(1)"), "code_url"),
        (setter("format_version", to=2), "Upgrade"),
        (setter("name", to="B"), "not current"),
    ],
)
def test_an_edited_entry_fails(run, path, edit, alter, message):
    edit(path, alter)
    run("leaderboard", "check", fails=message)


def test_calling_a_split_official_does_not_make_its_board_so(path, edit, board):
    edit(path, lambda content: content.update(official=True, split="coco-60-20"))
    rebuild(board)
    assert not load_boards(board).boards[0].official
    assert len(check(board)) == 1


def test_a_copied_entry_is_a_duplicate_under_any_name(run, path, edit):
    copy = shutil.copy(path, path.with_name("copy.json"))
    run("leaderboard", "check", fails="already has an entry named")
    edit(copy, setter("name", to="B"))
    run("leaderboard", "check", fails="already on this board")


@pytest.mark.parametrize("name", ["leaderboard.json", "index.html", "entry.schema.json"])
def test_generated_files_must_be_current_and_come_back_the_same(run, path, board, name):
    good = (board / name).read_bytes()
    for bad in (good.replace(b"1", b"2"), good[:100]):
        (board / name).write_bytes(bad)
        run("leaderboard", "check", fails=f"{name} is not current")
    (board / name).unlink()
    run("leaderboard", "check", fails=f"{name} is not current")
    run("leaderboard", "build")
    assert (board / name).read_bytes() == good


def test_another_machines_last_digits_and_line_endings_pass(run, path, board):
    for file in (path, board / "leaderboard.json"):
        nudged = json.loads(file.read_bytes(), parse_float=lambda text: math.nextafter(float(text), 0.5))
        file.write_text(json.dumps(nudged))
    (board / "index.html").write_bytes((board / "index.html").read_bytes().replace(b"\n", b"\r\n"))
    assert "current" in run("leaderboard", "check")


@pytest.mark.parametrize("command", ["check", "show", "build"])
def test_a_folder_that_is_no_leaderboard_is_an_error(run, board, command):
    run("leaderboard", command, fails="no leaderboard")
    assert not board.exists()


def test_the_projects_own_leaderboard_leads_with_an_official_board_that_has_chance():
    first = load_boards(Path(__file__).parents[2] / "leaderboard").boards[0]
    assert first.official and first.fingerprint == definition("coco-60-20").fingerprint
    (figures,) = (row.metrics["all"] for row in first.entries if row.name == "Chance")
    assert figures.values() == pytest.approx(figures.chance.values(), abs=0.002)
