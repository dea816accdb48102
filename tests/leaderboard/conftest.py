import dataclasses
import json

import numpy as np
import pytest

import goso_bench
from goso_bench import Description
from goso_bench.leaderboard import entry_from_results
from goso_bench.splits.rules import CROWD_ONLY


@pytest.fixture(scope="session")
def scores(toy):
    """A method whose positives score `skill` standard deviations above its negatives."""

    def make(skill=1.0, seed=0, queries="small"):
        positive = toy.truth.labels[toy.truth.crops.classes[toy.truth.rows_of(queries)]] >= CROWD_ONLY
        return (np.random.RandomState(seed).randn(*positive.shape) + skill * positive).astype(np.float32)

    return make


@pytest.fixture
def predictions(toy, scores, tmp_path):
    def write(skill=1.0, noise=0, queries="small", **described):
        path = tmp_path / f"p{len(list(tmp_path.glob('*.parquet')))}.parquet"
        description = Description(**described) if described else None
        goso_bench.write_predictions(path, toy, scores(skill, noise, queries), description)
        return path

    return write


@pytest.fixture
def entry(toy, scores):
    """An entry in memory; `changes` alter the result that it is made of."""

    def make(name, skill=1.0, noise=0, changes=None, **described):
        result = dataclasses.replace(goso_bench.score(toy, scores(skill, noise)), **changes or {})
        return entry_from_results(result, name, Description(**described))

    return make


@pytest.fixture
def board(tmp_path):
    return tmp_path / "board"


@pytest.fixture
def run(cli, toy, board):
    """A command on this test's leaderboard and split. It must succeed, or fail with the given words."""

    def invoke(*arguments, fails=None):
        split = ["--split", toy.folder] if {"submit", "verify", "compare"} & set(arguments[:2]) else []
        outcome = cli(*arguments, *split, "--leaderboard", board)
        assert (outcome.exit_code != 0) == bool(fails), outcome.output
        assert (fails or "") in outcome.stderr
        return outcome.stdout

    return invoke


@pytest.fixture
def edit():
    def change(path, alter):
        content = json.loads(path.read_text(encoding="utf-8"))
        alter(content)
        path.write_text(json.dumps(content))

    return change
