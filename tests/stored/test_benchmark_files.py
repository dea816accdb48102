"""Splits, predictions and leaderboards that an earlier release wrote, and the JSON that it printed."""

import hashlib
import json
from pathlib import Path

import pytest

import goso_bench
from goso_bench.leaderboard import check, load_boards
from tests.stored.recorded import assert_holds_the_recorded

pytestmark = pytest.mark.usefixtures("version_1")


def test_a_split_gives_its_counts_and_every_pixel(cli):
    assert_holds_the_recorded(cli("inspect", "split", "--json").stdout, "inventory.json")
    split = goso_bench.Split("split")
    training = split.training()
    parts = {"queries": split.queries(), "gallery": split.gallery(), "crops": training.crops, "images": training.images}
    found = {name: hashlib.sha256(b"".join(i.tobytes() for i in images)).hexdigest() for name, images in parts.items()}
    assert found == json.loads(Path("pixels.json").read_bytes())


def test_predictions_give_their_result_and_description(cli):
    assert_holds_the_recorded(cli("score", "seed0.parquet", "--split", "split", "--json").stdout, "result.json")


def test_entries_keep_their_figures_and_their_standing(cli):
    assert_holds_the_recorded(cli("leaderboard", "show", "--json").stdout, "leaderboard/leaderboard.json")
    assert_holds_the_recorded(cli("compare", "Chance", "Two seeds", "--json").stdout, "comparison.json")
    assert {row.name: row.standing for row in load_boards().boards[0].entries}["Two seeds"] == "rescored"
    assert cli("leaderboard", "build").exit_code == 0 and check() == []


def test_an_entry_is_still_what_its_predictions_give(cli):
    outcome = cli("leaderboard", "verify", "Two seeds", "seed0.parquet", "seed1.parquet", "--split", "split")
    assert "rescored" in outcome.stdout, outcome.output
