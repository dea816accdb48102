"""Several methods side by side: paired differences, corrected together, and the classes that moved most."""

from collections.abc import Sequence
from itertools import combinations, product
from os.path import exists
from pathlib import Path

import msgspec

from goso_bench.errors import GosoError
from goso_bench.files import StrPath
from goso_bench.leaderboard.boards import CLASS_GROUPS, split_of
from goso_bench.leaderboard.entry import MAX_NAME_LENGTH, Entry
from goso_bench.leaderboard.lookup import find_entries
from goso_bench.leaderboard.paired import ClassDifference, class_differences, holm, is_significant, paired_difference
from goso_bench.leaderboard.records import entry_from_results
from goso_bench.leaderboard.store import DEFAULT_FOLDER, Store, load_entry
from goso_bench.scoring.api import score
from goso_bench.scoring.predictions import Predictions
from goso_bench.scoring.ranking import Negatives
from goso_bench.scoring.result import Missing
from goso_bench.splits.discovery import find_split
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split
from goso_bench.text_output import printable

FORMAT_VERSION = 1


class PairedTest(msgspec.Struct, frozen=True, kw_only=True):
    """`name` minus `baseline`. The interval goes with the p-value before correction."""

    name: str
    baseline: str
    metric: str
    group: str
    value: float
    baseline_value: float
    difference: float
    interval: tuple[float, float] | None
    p_value: float | None
    adjusted_p_value: float | None
    significant: bool
    classes: int
    queries: int


class Movers(msgspec.Struct, frozen=True):
    name: str
    baseline: str
    metric: str
    group: str
    gained: list[ClassDifference]
    lost: list[ClassDifference]


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    split: str
    fingerprint: str
    official: bool
    query_set: QuerySet
    negatives: Negatives
    tests: list[PairedTest]
    movers: list[Movers]


def compare(
    entries: Sequence[Entry],
    metrics: Sequence[str] = ("map",),
    groups: Sequence[str] = CLASS_GROUPS,
    *,
    all_pairs: bool = False,
    classes: int = 5,
) -> Comparison:
    """Each entry against the first, or every pair, with Holm's correction over all the tests made.

    The `classes` that gained and that lost most are taken from the first metric and group.
    """
    if len(entries) < 2 or not metrics or not groups:
        raise GosoError("A comparison needs at least two methods, a metric and a group.")
    pairs = list(combinations(entries, 2)) if all_pairs else [(entries[0], entry) for entry in entries[1:]]
    found = [
        (entry, baseline, metric, group, difference)
        for (baseline, entry), metric, group in product(pairs, dict.fromkeys(metrics), dict.fromkeys(groups))
        if (difference := paired_difference(entry, baseline, metric, group))
    ]
    if not found:
        raise GosoError(f"This split has no queries in {' or '.join(groups)}. Choose another --group.")
    tests = [
        PairedTest(
            name=entry.name,
            baseline=baseline.name,
            metric=metric,
            group=group,
            value=getattr(entry.figures(group), metric),
            baseline_value=getattr(baseline.figures(group), metric),
            adjusted_p_value=adjusted,
            significant=is_significant(adjusted),
            **msgspec.structs.asdict(difference),
        )
        for (entry, baseline, metric, group, difference), adjusted in zip(
            found, holm([difference.p_value for *_, difference in found]), strict=True
        )
    ]
    split = split_of(entries)
    return Comparison(
        split=split.title,
        official=split.official,
        **entries[0].board._asdict(),
        tests=tests,
        movers=[_movers(entry, baseline, tests[0].metric, tests[0].group, classes) for baseline, entry in pairs],
    )


def open_methods(
    given: Sequence[str],
    leaderboard: StrPath = DEFAULT_FOLDER,
    board: str | None = None,
    split: StrPath | None = None,
    queries: QuerySet | None = None,
    negatives: Negatives = "judged",
    missing: Missing = "error",
) -> list[Entry]:
    """Each is predictions to score, an entry's file, or else an entry's name."""

    def opened(path: Path) -> Entry:
        if path.suffix.lower() == ".json":
            return load_entry(path)
        table = Predictions(path)
        result = score(
            split or find_split(table.query_ids), table, queries=queries, negatives=negatives, missing=missing
        )
        return entry_from_results(result, _label(result.description.name if result.description else None, path))

    found = {item: opened(Path(item)) for item in given if exists(item)}  # noqa: PTH110 - Path's fails on a long name
    if len({entry.name for entry in found.values()}) < len(found):
        found = {item: msgspec.structs.replace(entry, name=item) for item, entry in found.items()}
    if names := [item for item in given if item not in found]:
        store = Store(leaderboard)
        if not store.exists():
            raise GosoError(f"{names[0]!r} is not a file, and {store.folder} has no leaderboard to find the name on.")
        beside = next((entry.board for entry in found.values()), None)
        fingerprint = Split(split).fingerprint if split else None
        candidates = [
            entry
            for entry in store.entries().values()
            if fingerprint in (None, entry.fingerprint) and queries in (None, entry.query_set)
            if negatives == "judged" or entry.negatives == negatives
        ]
        found |= zip(names, find_entries(candidates, names, board, beside), strict=True)
    return [found[item] for item in given]


def _label(name: str | None, path: Path) -> str:
    return printable(name or path.name or str(path))[:MAX_NAME_LENGTH]


def _movers(entry: Entry, baseline: Entry, metric: str, group: str, most: int) -> Movers:
    rows = sorted(class_differences(entry, baseline, metric, group), key=lambda row: -abs(row.difference))
    gained, lost = [row for row in rows if row.difference > 0], [row for row in rows if row.difference < 0]
    return Movers(entry.name, baseline.name, metric, group, gained[:most], lost[:most])
