"""The geometry of the page's bars, and of its plot of unknown against known classes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from goso_bench.leaderboard.boards import Board
from goso_bench.scoring.metrics import METRICS
from goso_bench.scoring.result import GroupFigures

_STEPS = (1, 2, 5, 10, 20)  # percent
_MOST_TICKS = 8


class Axis(NamedTuple):
    """In whole percent."""

    low: int
    high: int
    step: int

    def ticks(self) -> range:
        return range(self.low, self.high + 1, self.step)

    def share(self, fraction: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (100 * fraction - self.low) / (self.high - self.low)


class Plot(NamedTuple):
    known: Axis
    unknown: Axis


def span(figures: GroupFigures, metric: str) -> tuple[float, float]:
    """The interval, or the value alone where there is none."""
    return getattr(figures.interval, metric, None) or (getattr(figures, metric),) * 2


def overall_axes(board: Board) -> dict[str, Axis | None]:
    """By metric, for the bars in the board's table."""
    return {metric: _axis_of(board, "all", metric) for metric in METRICS}


def plot_of(board: Board, metric: str) -> Plot | None:
    known, unknown = _axis_of(board, "known", metric), _axis_of(board, "unknown", metric)
    return Plot(known, unknown) if known and unknown else None


def _axis_of(board: Board, group: str, metric: str) -> Axis | None:
    """Wide enough for every interval and for chance. None for a group without queries."""
    values = [
        value
        for row in board.entries
        if (figures := row.figures(group))
        for value in (*span(figures, metric), getattr(figures, metric), getattr(figures.chance, metric))
    ]
    return _axis(values) if values else None


def _axis(fractions: Sequence[float]) -> Axis:
    lowest, highest = 100 * min(fractions), 100 * max(fractions)
    step = next(step for step in _STEPS if highest - lowest <= step * _MOST_TICKS)
    low = min(math.floor(lowest / step) * step, 100 - step)
    return Axis(low, max(math.ceil(highest / step) * step, low + step), step)
