"""The result of scoring, and its summary from per-class figures."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from goso_bench.files import StrPath
from goso_bench.scoring.description import Description
from goso_bench.scoring.intervals import percentile_intervals
from goso_bench.scoring.metrics import METRICS
from goso_bench.scoring.pooled import Pooled
from goso_bench.scoring.ranking import Negatives
from goso_bench.splits.rules import QuerySet
lazy from goso_bench.scoring.output import format_result, save_result

FORMAT_VERSION = 1
GROUPS = ("all", "known", "unknown", "large", "medium", "small")
SIZE_GROUPS = GROUPS[3:]

Missing = Literal["error", "last"]


class Metrics(msgspec.Struct, frozen=True):
    """Fractions from 0 to 1."""

    map: float
    r_at_k: float
    auroc: float

    def values(self) -> tuple[float, float, float]:
        return self.map, self.r_at_k, self.auroc


class Figures(Metrics, frozen=True):
    """Means over some queries."""

    queries: int
    chance: Metrics


class Intervals(msgspec.Struct, frozen=True):
    map: tuple[float, float]
    r_at_k: tuple[float, float]
    auroc: tuple[float, float]


class GroupFigures(Figures, frozen=True):
    classes: int
    interval: Intervals | None


class ClassFigures(msgspec.Struct, frozen=True):
    """One class that has queries. A size that it lacks is absent."""

    category_id: int
    category: str
    known: bool
    all: Figures
    by_query_size: dict[str, Figures]
    by_target_size: dict[str, Figures]

    def in_group(self, group: str) -> Figures | None:
        """This class's part of one of GROUPS."""
        if group in SIZE_GROUPS:
            return self.by_query_size.get(group)
        return self.all if group in ("all", "known" if self.known else "unknown") else None


@dataclass(frozen=True, repr=False)
class Result:
    """`print` it for a table. A group without queries is None."""

    split: str
    fingerprint: str
    official: bool
    query_set: QuerySet
    negatives: Negatives
    missing: Missing  # the rule that the predictions needed: "last" only if some pair was absent
    gallery_images: int
    judged_pairs: int
    absent_pairs: int
    tied_share: float
    metrics: dict[str, GroupFigures | None]
    target_sizes: dict[str, GroupFigures | None]
    pooled: Pooled | None
    hints: list[str]
    description: Description | None
    per_class: list[ClassFigures]
    _per_query: Callable[[], pa.Table] = field(compare=False)

    @property
    def per_query(self) -> pa.Table:
        return self._per_query()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: everything but the per-query table."""
        fields = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {"format_version": FORMAT_VERSION, **msgspec.to_builtins(fields)}

    def save(self, path: StrPath) -> None:
        """Write result.json, per_class.csv and per_query.csv into a folder, or only the JSON to a `.json` path."""
        save_result(self, path)

    def __repr__(self) -> str:
        return format_result(self)


def summarise(class_figures: Iterable[Figures | None]) -> GroupFigures | None:
    """A group's means, chance level and intervals, from its classes' figures."""
    present = [figures for figures in class_figures if figures]
    if not present:
        return None
    counts = np.array([figures.queries for figures in present])
    by_class = np.array([figures.values() + figures.chance.values() for figures in present])
    means = np.average(by_class, axis=0, weights=counts).tolist()
    intervals = percentile_intervals(by_class[:, : len(METRICS)], counts)
    return GroupFigures(
        **dict(zip(METRICS, means, strict=False)),
        queries=int(counts.sum()),
        chance=Metrics(*means[len(METRICS) :]),
        classes=len(present),
        interval=Intervals(*intervals) if intervals else None,
    )


def summarise_groups(per_class: list[ClassFigures]) -> dict[str, GroupFigures | None]:
    return {group: summarise(figures.in_group(group) for figures in per_class) for group in GROUPS}


def summarise_target_sizes(per_class: list[ClassFigures]) -> dict[str, GroupFigures | None]:
    return {size: summarise(figures.by_target_size.get(size) for figures in per_class) for size in SIZE_GROUPS}
