"""What a reproduction found: its rows, each pointing at a leaderboard entry."""

from pathlib import Path

import msgspec

from goso_bench.errors import GosoError
from goso_bench.leaderboard import Entry, load_entries
from goso_models.reproduce.choices import Tuned
from goso_models.reproduce.plan import Plan, Row
from goso_models.text_files import read_json

FORMAT_VERSION = 1
RESULTS = "results.json"


class RowResult(msgspec.Struct, frozen=True, kw_only=True):
    row: Row
    predictions_sha256: list[str]  # one for each seed; they identify the entry
    parameters: int
    gmac: float
    seconds: float
    devices: list[str]


class Results(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    plan: Plan
    tuned: Tuned | None = None
    rows: list[RowResult]

    def entries(self, leaderboard: Path) -> dict[Row, Entry]:
        by_predictions = {entry.predictions: entry for entry in load_entries(leaderboard)}
        for result in self.rows:
            if frozenset(result.predictions_sha256) not in by_predictions:
                name = f"{result.row.label} on {result.row.backbone}"
                raise GosoError(
                    f"{leaderboard} has no entry for {name}. Give the leaderboard that holds these results."
                )
        return {result.row: by_predictions[frozenset(result.predictions_sha256)] for result in self.rows}


def read_results(path: Path) -> Results:
    return read_json(path, Results, FORMAT_VERSION)
