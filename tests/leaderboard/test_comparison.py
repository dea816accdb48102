import csv
import json

import pytest

import goso_bench
from goso_bench.leaderboard import holm, submit


def test_files_are_compared_with_the_first_and_corrected_together(run, predictions, toy):
    files = [predictions(1, 0), predictions(1, 1), predictions(2, 2)]
    printed = json.loads(run("compare", *files, "--json"))
    tests = printed["tests"]
    assert printed["official"] is False
    assert [test["adjusted_p_value"] for test in tests] == holm([test["p_value"] for test in tests])
    assert [(test["name"], test["group"]) for test in tests if test["significant"]] == [
        (files[2].name, "all"),
        (files[2].name, "known"),
    ]
    before, after = (goso_bench.score(toy, file).per_class for file in files[:2])
    moves = sorted((new.all.map - old.all.map, new.category) for old, new in zip(before, after, strict=True))
    movers = printed["movers"][0]
    assert (movers["lost"][0]["category"], movers["gained"][0]["category"]) == (moves[0][1], moves[-1][1])
    pairs = run("compare", *files, "--all-pairs", "--metric", "auroc", "--group", "target-small", "--format", "csv")
    assert [row["metric"] for row in csv.DictReader(pairs.splitlines())] == ["AUROC"] * 3


def test_names_entry_files_and_predictions_give_one_answer(run, predictions, toy, board):
    files = [predictions(1, name="A"), predictions(2, name="B")]
    paths = [submit(file, split=toy, leaderboard=board).path for file in files]
    expected = run("compare", *files)
    assert "NOT OFFICIAL" in expected
    assert run("compare", "A", "b") == run("compare", *paths) == run("compare", "A", files[1]) == expected


def test_what_cannot_be_compared_is_named(run, predictions):
    small, large = predictions(), predictions(queries="large")
    run("compare", small, fails="two methods")
    run("compare", small, "typo.parquet", fails="not a file")
    run("compare", small, large, fails="not comparable")
    for name, file in [("A", small), ("A", large), ("B", predictions(2))]:
        run("submit", file, "--name", name)
    assert "small set" in run("compare", "A", "B")
    run("compare", "A", "C", fails="'A', 'B'")
    run("submit", predictions(2, queries="large"), "--name", "B")
    run("compare", "A", "B", fails="--board")
    large_id = json.loads(run("leaderboard", "show", "--json"))["boards"][0]["id"]
    assert run("compare", "A", "B", "--board", large_id) == run("compare", "A", "B", "--queries", "large")
    assert "small set" not in run("leaderboard", "show", "--board", large_id)


def test_a_rerun_is_told_from_the_entry_of_its_name(run, predictions):
    run("submit", predictions(1, name="A"))
    rerun = predictions(1, noise=1, name="A")
    test = json.loads(run("compare", "A", rerun, "--json"))["tests"][0]
    assert (test["baseline"], test["name"]) == ("A", str(rerun))


def test_an_entrys_file_cannot_ignore_the_options(run, predictions, toy, board):
    paths = [submit(predictions(skill), str(skill), split=toy, leaderboard=board).path for skill in (1, 2)]
    run("compare", *paths, "--queries", "large", fails="small set")
    run("compare", *paths, "--negatives", "all", fails="judged negatives")


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "csv", "json"])
def test_a_comparison_shows_what_a_board_would(run, predictions, format):
    files = predictions(1), predictions(2, gallery_images_seen_in_training=7)
    assert "trained on 7 gallery images" in run("compare", *files, "--format", format)


@pytest.mark.parametrize(
    ("format", "escaped"), [("markdown", r"=a\|b\_&lt;"), ("latex", r"=a\textbar{}b\_"), ("csv", "'=a|b_<")]
)
def test_names_stay_text(run, predictions, format, escaped):
    run("submit", predictions(1), "--name", "=a|b_<")
    run("submit", predictions(2), "--name", "plain")
    for printed in (
        run("compare", "plain", "=a|b_<", "--format", format),
        run("leaderboard", "show", "--format", format),
    ):
        assert printed.count(escaped) == printed.count("=a") > 0
