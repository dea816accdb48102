"""Several methods side by side: paired differences, corrected together, and the classes that moved most."""

from collections.abc import Sequence
from itertools import combinations, product

import msgspec

from goso_bench.errors import GosoError
from goso_bench.leaderboard import wording
from goso_bench.leaderboard.boards import CLASS_GROUPS, split_of
from goso_bench.leaderboard.entry import Entry
from goso_bench.leaderboard.paired import ClassDifference, class_differences, holm, is_significant, paired_difference
from goso_bench.scoring.ranking import Negatives
from goso_bench.splits.rules import QuerySet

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
    notes: dict[str, list[str]]  # as on a board, for each method that has any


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
        notes={entry.name: notes for entry in entries if (notes := wording.notes(entry))},
    )


def _movers(entry: Entry, baseline: Entry, metric: str, group: str, most: int) -> Movers:
    rows = sorted(class_differences(entry, baseline, metric, group), key=lambda row: -abs(row.difference))
    gained, lost = [row for row in rows if row.difference > 0], [row for row in rows if row.difference < 0]
    return Movers(entry.name, baseline.name, metric, group, gained[:most], lost[:most])
