"""What an entry's figures rest on. An entry cannot state it: only a record that `verify` wrote beside it does."""

from typing import Literal

from goso_bench.leaderboard.entry import Entry, Fraction, Sha256, Strict
from goso_bench.text_output import percent

FORMAT_VERSION = 1
# How far a rerun may land from the entry, in any metric over all, known or unknown classes.
REPRODUCTION_TOLERANCE = 0.005

Standing = Literal["self-reported", "rescored", "reproduced"]


class Verification(Strict, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: str
    entry_sha256: Sha256
    standing: Literal["rescored", "reproduced"]
    predictions_sha256: list[Sha256]
    largest_difference: Fraction

    def objection(self, entry: Entry) -> str | None:
        """Why this record cannot stand for the entry."""
        if self.entry_sha256 != entry.sha256():
            return "the entry has changed since"
        if len(set(self.predictions_sha256)) != len(entry.runs):
            return "it does not cover every run"
        if self.standing == "rescored" and self.predictions_sha256 != [run.predictions_sha256 for run in entry.runs]:
            return "it is of other predictions than the entry's"
        if self.standing == "reproduced" and not all(run.command for run in entry.runs):
            return "the entry has no command to reproduce it from"
        if self.largest_difference > REPRODUCTION_TOLERANCE:
            return (
                f"the figures differ by up to {percent(self.largest_difference, 2)} points, and a reproduction must "
                f"come within {percent(REPRODUCTION_TOLERANCE)}"
            )
        return None
