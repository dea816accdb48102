"""A result's plots, as SVG."""

import io
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from goso_bench.report.choice import Query
from goso_bench.report.page import data_address
from goso_bench.scoring.output import METRIC_LABELS
from goso_bench.scoring.result import GroupFigures, Result
from goso_bench.splits.rules import SIZES
from goso_bench.text_output import printable

_KINDS = {True: ("known", "#2563b0"), False: ("unknown", "#d9822b")}
_INK, _BAR = "#1c2430", "#8fa8c8"
_NAMED_CLASSES = 12
_LONGEST_LABEL = 22
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#aab2bd",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9.5,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser draws the text, and has the letters of every script.
    "svg.hashsalt": "goso-bench",
    "text.parse_math": False,
}


class Plot(NamedTuple):
    title: str
    caption: str
    address: str


def draw_plots(result: Result, queries: list[Query]) -> dict[str, Plot]:
    # From the default style, since the user's own might send class names through LaTeX.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return {
            "query_size": Plot(
                "By query size",
                "Bars have 95% intervals. The sizes hold different classes, so compare each with its own chance.",
                _address(_size_bars(result.metrics, "map", "size of the crop")),
            ),
            "target_size": Plot(
                "By target size",
                "Only positives whose largest object has this size count. AUROC does not depend on how many there are.",
                _address(_size_bars(result.target_sizes, "auroc", "size of the object to find")),
            ),
            "both_sizes": Plot(
                "By both sizes",
                "Mean AUROC, with the number of queries. Chance is 50.",
                _address(_size_grid(queries)),
            ),
            "classes": Plot(
                "Each class against chance",
                "Common classes score well by chance: what counts is the height above the line.",
                _address(_class_scatter(result)),
            ),
            "queries": Plot(
                "How the queries spread",
                "Whether the mean comes from most queries or from a few.",
                _address(_query_histogram(queries)),
            ),
        }


def _axes(width: float, x_label: str, y_label: str) -> Axes:
    return Figure((width, 3.3), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def _address(axes: Axes) -> str:
    content, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(content, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return data_address("image/svg+xml", content.getvalue())


def _size_bars(groups: Mapping[str, GroupFigures | None], metric: str, x_label: str) -> Axes:
    axes, highest = _axes(4.2, x_label, f"{METRIC_LABELS[metric]}, %"), 0.0
    for place, size in enumerate(SIZES):
        if (figures := groups[size]) is None:
            axes.annotate("none", (place, 0), (0, 4), textcoords="offset points", ha="center")
            continue
        value, chance = 100 * getattr(figures, metric), 100 * getattr(figures.chance, metric)
        low, high = 100 * np.array(getattr(figures.interval, metric)) if figures.interval else (value, value)
        axes.bar(place, value, 0.6, color=_BAR)
        axes.vlines(place, low, high, _INK)
        axes.hlines(chance, place - 0.38, place + 0.38, _INK, "dashed", label="" if highest else "chance", lw=1)
        top = max(value, high, chance)
        axes.annotate(f"{value:.1f}", (place, top), (0, 4), textcoords="offset points", ha="center", weight="bold")
        highest = max(highest, top)
    axes.set(xlim=(-0.6, len(SIZES) - 0.4), ylim=(0, 108 if metric == "auroc" else min(108, 1.15 * highest)))
    axes.set_xticks(range(len(SIZES)), SIZES)
    if highest:
        _legend(axes)
    return axes


def _size_grid(queries: list[Query]) -> Axes:
    axes, places = _axes(4.2, "size of the object to find", "size of the crop"), range(len(SIZES))
    means = np.full((len(SIZES), len(SIZES)), np.nan)
    for row, column in np.ndindex(means.shape):
        of_size = (query[f"auroc_{SIZES[column]}_targets"] for query in queries if query["size"] == SIZES[row])
        if values := [value for value in of_size if value is not None]:
            means[row, column] = mean = 100 * np.mean(values)
            colour = "white" if abs(mean - 50) > 28 else _INK
            axes.text(column, row, f"{mean:.1f}", ha="center", va="bottom", weight="bold", color=colour)
            axes.text(column, row - 0.06, f"{len(values):,}", ha="center", va="top", size=8, color=colour)
        else:
            axes.text(column, row, "none", ha="center", va="center")
    axes.pcolormesh(places, places, means, cmap="RdBu", vmin=0, vmax=100, edgecolors="white")
    axes.set(xticks=places, xticklabels=SIZES, yticks=places, yticklabels=SIZES)
    return axes


def _class_scatter(result: Result) -> Axes:
    axes = _axes(6.4, "mAP by chance, %", "mAP, %")
    points = 100 * np.array([(row.all.chance.map, row.all.map) for row in result.per_class])
    is_known = np.array([row.known for row in result.per_class])
    for known, (kind, colour) in _KINDS.items():
        if len(of_kind := points[is_known == known]):
            axes.scatter(of_kind[:, 0], of_kind[:, 1], 24, colour, label=kind, alpha=0.8, linewidths=0)
    chance = np.geomspace(points[:, 0].min() / 1.2, min(100, points[:, 0].max() * 1.2))
    axes.plot(chance, chance, color=_INK, ls="dashed", lw=1, label="chance")
    axes.set(xscale="log", xlim=chance[[0, -1]], ylim=(0, min(112, 1.15 * points.max())))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if chance[-1] > 10 * chance[0] else "all"))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()

    # Name the best class and those furthest from chance, wherever there is room.
    places = axes.transLimits.transform(axes.transScale.transform(points))
    named: list[int] = []
    furthest = np.argsort(-abs(points[:, 1] - points[:, 0]), kind="stable")[:_NAMED_CLASSES].tolist()
    for row in [int(points[:, 1].argmax()), *furthest]:
        if not (abs(places[named] - places[row]) < (0.25, 0.07)).all(axis=1).any():
            name, on_left = printable(result.per_class[row].category), places[row, 0] > 0.3
            axes.annotate(
                name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…",
                tuple(points[row]),
                (-8 if on_left else 8, 8),
                textcoords="offset points",
                ha="right" if on_left else "left",
                size=8,
                in_layout=False,
                arrowprops={"arrowstyle": "-", "lw": 0.5, "shrinkA": 0, "relpos": (int(on_left), 0)},
            )
            named.append(row)
    _legend(axes)
    return axes


def _query_histogram(queries: list[Query]) -> Axes:
    axes = _axes(6.4, "a query's AP, %", "share of the queries, %")
    for known, (kind, colour) in _KINDS.items():
        if values := [query["map"] for query in queries if query["known"] == known]:
            counts, edges = np.histogram(values, 40, (0, 1))
            axes.stairs(100 * counts / len(values), 100 * edges, color=colour, fill=True, alpha=0.2)
            label = f"{kind}, median {100 * np.median(values):.1f}"
            axes.stairs(100 * counts / len(values), 100 * edges, color=colour, lw=1.5, label=label)
    axes.set_xlim(0, 100)
    _legend(axes)
    return axes


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
