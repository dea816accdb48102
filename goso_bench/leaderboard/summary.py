"""An entry's summary, from its per-class figures and its runs, and whether a stored summary follows from them."""

from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import Any

import msgspec

from goso_bench.leaderboard.entry import ALL_GROUPS, DECIMALS, Cell, ClassRow, Entry, Run, by_group
from goso_bench.scoring.result import Figures, GroupFigures, Metrics, summarise

# Above the rounding of per-class figures, and so far above any difference between machines.
TOLERANCE = 2 * 10.0**-DECIMALS


def summarise_classes(classes: Sequence[ClassRow]) -> dict[str, GroupFigures | None]:
    return {group: summarise(_pooled(row.cells(group)) for row in classes) for group in ALL_GROUPS}


def group_means(groups: dict[str, GroupFigures | None]) -> dict[str, Metrics]:
    return {group: Metrics(*figures.values()) for group, figures in groups.items() if figures}


def spread_of(runs: Sequence[Run]) -> dict[str, Metrics] | None:
    if len(runs) < 2:
        return None
    return {group: Metrics(*map(stdev, _columns(runs, group))) for group in runs[0].means}


def inconsistency(entry: Entry) -> str | None:
    """The first way in which an entry contradicts itself."""
    ids = [row.id for row in entry.classes]
    if ids != sorted(set(ids)) or not all(row.cells("all") for row in entry.classes):
        return "its classes must come once each, in ascending id, and each must have queries"
    groups = summarise_classes(entry.classes)
    if difference := first_difference(by_group(entry.metrics, entry.target_sizes), groups):
        return f"its summary is not what its per-class figures give ({difference})"
    means = group_means(groups)
    for run in entry.runs:
        if run.means.keys() != means.keys() or not all(0 <= v <= 1 for m in run.means.values() for v in m.values()):
            return "each run must have fractions from 0 to 1 for the entry's groups"
        if run.absent_pairs and entry.missing != "last":
            return "it has absent pairs, so `missing` must be `last`"
    of_runs = {group: Metrics(*map(fmean, _columns(entry.runs, group))) for group in means}
    if difference := first_difference(of_runs, means):
        return f"the mean of its runs is not its summary ({difference})"
    if difference := first_difference(entry.spread, spread_of(entry.runs)):
        return f"its spread is not that of its runs ({difference})"
    return None


def first_difference(found: object, expected: object) -> str | None:
    """Where two records differ by more than rounding, if they do."""
    return next(_differences(msgspec.to_builtins(found), msgspec.to_builtins(expected), ""), None)


def _differences(found: Any, expected: Any, where: str) -> Iterator[str]:
    if isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        for key in found:
            yield from _differences(found[key], expected[key], f"{where}.{key}")
    elif isinstance(found, list | tuple) and isinstance(expected, list | tuple) and len(found) == len(expected):
        for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            yield from _differences(ours, theirs, f"{where}[{index}]")
    elif isinstance(found, float) and isinstance(expected, float) and abs(found - expected) <= TOLERANCE:
        return
    elif found != expected:
        yield f"{where.lstrip('.') or 'it'} is {found!r:.60}, not {expected!r:.60}"


def _columns(runs: Sequence[Run], group: str) -> Iterator[tuple[float, ...]]:
    return zip(*(run.means[group].values() for run in runs), strict=True)


def _pooled(cells: Sequence[Cell]) -> Figures | None:
    if not cells:
        return None
    counts, *columns = zip(*map(msgspec.structs.astuple, cells), strict=True)
    means = [fmean(column, counts) for column in columns]
    return Figures(means[0], means[1], means[2], sum(counts), Metrics(means[3], means[4], 0.5))
