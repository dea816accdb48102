"""Entries, boards and paired comparisons. docs/leaderboard.md shows their use."""

from goso_bench.leaderboard.checks import check
from goso_bench.leaderboard.comparison import compare
from goso_bench.leaderboard.entry import ALL_GROUPS, Entry
from goso_bench.leaderboard.paired import Difference, class_differences, holm, is_significant, paired_difference
from goso_bench.leaderboard.records import entry_from_results
from goso_bench.leaderboard.store import load_boards, load_entries, load_entry
from goso_bench.leaderboard.submission import submit
from goso_bench.leaderboard.tables import Bold, escape_latex, escape_markdown, render_table
from goso_bench.leaderboard.verification import record_verification, verify

__all__ = [
    "ALL_GROUPS",
    "Bold",
    "Difference",
    "Entry",
    "check",
    "class_differences",
    "compare",
    "entry_from_results",
    "escape_latex",
    "escape_markdown",
    "holm",
    "is_significant",
    "load_boards",
    "load_entries",
    "load_entry",
    "paired_difference",
    "record_verification",
    "render_table",
    "submit",
    "verify",
]
