"""The paired test: classes are the units, and under the null each class's difference is as likely to have either sign.

Flipping the signs of some classes makes the mean at least as far from a value as it was exactly when that value lies
between the flipped classes' mean and the others' mean. So each flip gives a range; the p-value is the share of ranges
that hold zero, and the interval is every value that over 5% of them hold. The two cannot disagree.
"""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np

from goso_bench.arrays import Ints
from goso_bench.errors import GosoError, check_choice
from goso_bench.leaderboard.entry import ALL_GROUPS, DECIMALS, Entry
from goso_bench.scoring.metrics import METRICS

LEVEL = 0.05
FLIPS = 2**14
SEED = 0
_UNITS = 10**DECIMALS
_BLOCK_CLASSES = 128


class Difference(msgspec.Struct, frozen=True):
    """A query-weighted mean difference. The p-value needs two classes, and the 95% interval six."""

    difference: float
    interval: tuple[float, float] | None
    p_value: float | None
    classes: int
    queries: int


class ClassDifference(msgspec.Struct, frozen=True):
    category_id: int
    category: str
    known: bool
    queries: int
    value: float
    baseline_value: float
    difference: float


def paired_difference(entry: Entry, baseline: Entry, metric: str = "map", group: str = "all") -> Difference | None:
    """`entry` minus `baseline`; None for a group without queries."""
    rows = class_differences(entry, baseline, metric, group)
    return sign_flip_test([row.difference for row in rows], [row.queries for row in rows]) if rows else None


def class_differences(entry: Entry, baseline: Entry, metric: str = "map", group: str = "all") -> list[ClassDifference]:
    check_choice("The metric", metric, METRICS)
    check_choice("The group", group, ALL_GROUPS)
    check_comparable(entry, baseline)
    rows = []
    for ours, theirs in zip(entry.classes, baseline.classes, strict=True):
        if queries := sum(cell.queries for cell in ours.cells(group)):
            total, baseline_total = (
                sum(cell.queries * round(getattr(cell, metric) * _UNITS) for cell in row.cells(group))
                for row in (ours, theirs)
            )
            means = (units / (queries * _UNITS) for units in (total, baseline_total, total - baseline_total))
            rows.append(ClassDifference(ours.id, ours.name, ours.known, queries, *means))
    return rows


def sign_flip_test(differences: Sequence[float], query_counts: Sequence[int]) -> Difference:
    """From each class's mean difference and number of queries."""
    counts = np.array(query_counts, np.float64)
    # Sums of whole numbers are exact in any order, so every machine and BLAS gives the same bits.
    totals = np.rint(np.array(differences) * counts * _UNITS)
    total, queries = totals.sum(), counts.sum()
    mean = float(total / queries / _UNITS)
    if len(counts) < 2:
        return Difference(mean, None, None, len(counts), int(queries))
    sums, flips = np.stack([totals, counts]), _flips(len(counts))
    # A block at a time, since the flips take eight times the memory as floats.
    blocks = (slice(start, start + _BLOCK_CLASSES) for start in range(0, len(counts), _BLOCK_CLASSES))
    flipped_totals, flipped_counts = np.sum([sums[:, block] @ flips[block].astype(float) for block in blocks], axis=0)
    with np.errstate(invalid="ignore"):
        ends = np.stack([flipped_totals / flipped_counts, (total - flipped_totals) / (queries - flipped_counts)])
    # A flip of no class changes nothing, so its range is unbounded.
    lows = np.sort(np.where(flipped_counts == 0, -np.inf, ends.min(axis=0))) / _UNITS
    highs = np.sort(np.where(flipped_counts == 0, np.inf, ends.max(axis=0))) / _UNITS
    p_value = float(len(lows) - np.count_nonzero(lows > 0) - np.count_nonzero(highs < 0)) / len(lows)
    outside = int(LEVEL * len(lows))
    interval = (float(lows[outside]), float(highs[-1 - outside])) if np.isfinite(lows[outside]) else None
    return Difference(mean, interval, p_value, len(counts), int(queries))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values, in the given order. None is no test, and stays None."""
    tests = sorted((p_value, index) for index, p_value in enumerate(p_values) if p_value is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p_value, index) in enumerate(tests):
        adjusted[index] = highest = min(1.0, max(highest, (len(tests) - rank) * p_value))
    return adjusted


def is_significant(p_value: float | None) -> bool:
    return p_value is not None and p_value <= LEVEL


def check_comparable(entry: Entry, other: Entry) -> None:
    names = f"{entry.name!r} and {other.name!r}"
    if entry.board != other.board:
        boards = (f"{e.split} {e.fingerprint[:12]}, {e.query_set} set, {e.negatives} negatives" for e in (entry, other))
        raise GosoError(f"{names} are not comparable: {' against '.join(boards)}. Score both in the same way.")
    if _layout(entry) != _layout(other):
        raise GosoError(f"{names} claim one split but differ in its classes or counts. Submit the edited one again.")


def _layout(entry: Entry) -> object:
    return entry.gallery_images, [
        (row.id, row.known, [cell and cell.queries for cell in row.query_sizes + row.target_sizes])
        for row in entry.classes
    ]


@lru_cache(maxsize=4)
def _flips(class_count: int) -> Ints:
    """Classes × flips: all of them while they are few. The last class stays, since a flip equals its opposite."""
    if 2 ** (class_count - 1) <= FLIPS:
        return ((np.arange(2 ** (class_count - 1)) >> np.arange(class_count)[:, None]) & 1).astype(np.uint8)
    # RandomState is the one NumPy generator whose stream is frozen across releases.
    flips = np.random.RandomState(SEED).randint(2, size=(class_count, FLIPS), dtype=np.uint8)
    flips[-1] = flips[:, 0] = 0  # The observed signs count too, which keeps the level exact.
    return flips
