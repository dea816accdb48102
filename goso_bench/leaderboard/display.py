"""Boards and comparisons as text, Markdown, LaTeX or CSV."""

from collections.abc import Iterable, Sequence

from goso_bench.leaderboard import wording
from goso_bench.leaderboard.boards import CLASS_GROUPS, Board, Row
from goso_bench.leaderboard.comparison import Comparison, Movers, PairedTest
from goso_bench.leaderboard.tables import render_table, render_text
from goso_bench.leaderboard.wording import probability
from goso_bench.scoring.output import METRIC_LABELS
from goso_bench.text_output import officialness, percent, points

_LEGEND = (
    "Percent, ranked by mAP over all classes, with 95% intervals from resampling classes. ≈: not significantly behind "
    "the leader. ±: standard deviation over seeds. Gain: mAP over the same backbone, frozen."
)


def format_boards(boards: Sequence[Board], format: str = "table", metric: str = "map") -> str:
    label = METRIC_LABELS[metric]
    header = ["#", "entry", "pretraining", "standing", "notes", label, "interval", "known", "unknown", "gain"]
    if format == "csv":  # One table, whose every row says where it is from.
        rows = [
            [board.id, officialness(board.official), *_board_row(row, metric)]
            for board in boards
            for row in board.entries
        ]
        return render_table([["board", "split", *header], *rows], format)
    parts = []
    for board in boards:
        heading = f"Board {board.id}: {board.title}, {officialness(board.official)}."
        parts.append(
            "\n".join(render_text(line, format) for line in (heading, f"{wording.rules(board)}.", board.note) if line)
        )
        parts.append(render_table([header, *(_board_row(row, metric) for row in board.entries)], format, 5))
    return "\n\n".join([*parts, render_text(_LEGEND if boards else "There are no entries yet.", format)])


def format_comparison(comparison: Comparison, format: str = "table") -> str:
    figures = ["score", "baseline's", "difference", "low", "high", "p", "Holm p", "significant"]
    rows = [["method", "baseline", "metric", "group", *figures], *map(_test_row, comparison.tests)]
    standing = officialness(comparison.official)
    if format == "csv":
        origins = [["split", "official", "notes"]] + [
            [comparison.split, standing, _notes(comparison, [test.name, test.baseline])] for test in comparison.tests
        ]
        return render_table([row + origin for row, origin in zip(rows, origins, strict=True)], format)
    heading = (
        f"Split {comparison.split}, {standing}: {comparison.query_set} set, {comparison.negatives} negatives, "
        f"fingerprint {comparison.fingerprint[:12]}."
    )
    legend = (
        "Percent. Paired sign-flip tests over classes; low and high bound the 95% interval, before correction. "
        f"Significant: Holm p at most 0.05, over these {len(comparison.tests)} test(s)."
    )
    if any(test.interval is None for test in comparison.tests):
        legend += " A group of under six classes has no interval, and no difference in it can be significant."
    parts = [render_text(heading, format), render_table(rows, format, 4), render_text(legend, format)]
    if comparison.notes:
        parts.append(render_text(_notes(comparison, comparison.notes), format))
    for movers in comparison.movers:
        if movers.gained or movers.lost:
            caption = f"Classes that moved most in {METRIC_LABELS[movers.metric]} ({movers.group}), "
            parts.append(render_text(f"{caption}from {movers.baseline} to {movers.name}:", format))
            parts.append(render_table(_mover_rows(movers), format, 2))
    return "\n\n".join(parts)


def _notes(comparison: Comparison, names: Iterable[str]) -> str:
    return " ".join(f"{name}: {'; '.join(comparison.notes[name])}." for name in names if name in comparison.notes)


def _board_row(row: Row, metric: str) -> list[str]:
    overall, known, unknown = (
        percent(getattr(figures, metric)) if (figures := row.figures(group)) else "" for group in CLASS_GROUPS
    )
    notes = wording.notes(row)
    if row.spread:
        notes.append(f"{len(row.runs)} seeds ±{percent(getattr(row.spread['all'], metric))}")
    interval = getattr(getattr(row.figures("all"), "interval", None), metric, ())
    gain = row.gain_over_frozen.map["all"] if row.gain_over_frozen else None
    return [
        f"{row.rank}{' ≈' if row.level_with_leader else ''}",
        row.name,
        wording.SCALES[row.description.pretraining_scale],
        row.standing,
        "; ".join(notes),
        overall,
        " to ".join(map(percent, interval)),
        known,
        unknown,
        points(gain.difference) if gain else "",
    ]


def _test_row(test: PairedTest) -> list[str]:
    low, high = (points(end, 2) for end in test.interval) if test.interval else ("n/a", "n/a")
    return [
        *(test.name, test.baseline, METRIC_LABELS[test.metric], test.group),
        *(percent(test.value), percent(test.baseline_value), points(test.difference, 2), low, high),
        *(probability(test.p_value), probability(test.adjusted_p_value), "yes" if test.significant else "no"),
    ]


def _mover_rows(movers: Movers) -> list[list[str]]:
    return [["class", "kind", "queries", "from", "to", "difference"]] + [
        [
            *(row.category, "known" if row.known else "unknown", str(row.queries)),
            *(percent(row.baseline_value), percent(row.value), points(row.difference)),
        ]
        for row in movers.gained + movers.lost[::-1]
    ]
