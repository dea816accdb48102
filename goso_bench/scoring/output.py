"""A result as a table to read and as files to keep."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from goso_bench.files import StrPath, write_bytes, write_together
from goso_bench.scoring.metrics import METRICS
from goso_bench.scoring.result import GroupFigures, Result
from goso_bench.text_output import aligned, csv_bytes, officialness, percent, printable
from goso_bench.versioned import encode_json

METRIC_LABELS = {"map": "mAP", "r_at_k": "R@K", "auroc": "AUROC"}


def format_result(result: Result, per_class: bool = False) -> str:
    standing = officialness(result.official)
    rules = f"{result.query_set} query set, {result.gallery_images:,} gallery images, {result.negatives} negatives"
    if result.missing == "last":
        rules += f", {result.absent_pairs:,} absent pairs ranked last"
    notes = [f"Percent, with 95% intervals from resampling classes. Tied scores: {result.tied_share:.1%}."]
    if pooled := result.pooled:
        notes.append(
            f"One threshold for all queries: AUROC {percent(pooled.auroc)}, "
            f"recall {percent(pooled.recall_at_1_percent_fpr)} at 1% false positives."
        )
    if result.description and result.description.rerank_top_k:
        notes.append(f"Re-ranked: the model scored only each query's top {result.description.rerank_top_k}.")
    if result.description and (seen := result.description.gallery_images_seen_in_training):
        notes.append(f"The model was trained on {seen:,} of the gallery's images.")
    return "\n\n".join(
        [
            f"{printable(result.split)} ({standing}, fingerprint {result.fingerprint[:12]})\n{rules}",
            _groups_table("queries", result.metrics, METRICS),
            _groups_table("targets", result.target_sizes, ("auroc", "map", "r_at_k")),
            *([_classes_table(result)] if per_class else []),
            "\n".join(notes + [f"Hint: {hint}" for hint in result.hints]),
        ]
    )


def save_result(result: Result, path: StrPath) -> None:
    path = Path(path)
    if path.suffix.lower() == ".json":
        write_bytes(path, encode_json(result.to_dict()))
        return
    # Every row names its split, so that a table passed on alone still says what it is.
    origin = {"split": result.split, "official": result.official}
    classes = [
        {"category_id": row.category_id, "category": row.category, "known": row.known, "queries": row.all.queries}
        | dict(zip(METRICS, row.all.values(), strict=True))
        | {f"chance_{metric}": value for metric, value in zip(METRICS, row.all.chance.values(), strict=True)}
        for row in result.per_class
    ]
    tables = {
        path / name: csv_bytes([rows[0] | origin, *((row | origin).values() for row in rows)])
        for name, rows in (("per_class.csv", classes), ("per_query.csv", result.per_query.to_pylist()))
    }
    write_together(tables | {path / "result.json": encode_json(result.to_dict())})


def _groups_table(heading: str, groups: Mapping[str, GroupFigures | None], metrics: Sequence[str]) -> str:
    rows = [[heading, "count", *(label for metric in metrics for label in (METRIC_LABELS[metric], "chance"))]]
    for name, figures in groups.items():
        cells = [cell for metric in metrics for cell in _metric_cells(figures, metric)]
        rows.append([name, f"{figures.queries if figures else 0:,}", *cells])
    return aligned(rows)


def _metric_cells(figures: GroupFigures | None, metric: str) -> tuple[str, str]:
    if figures is None:
        return "-", "-"
    interval = getattr(figures.interval, metric, None)
    span = f"[{percent(interval[0]):>4}, {percent(interval[1]):>4}]" if interval else " " * 12
    return f"{percent(getattr(figures, metric))} {span}", percent(getattr(figures.chance, metric))


def _classes_table(result: Result) -> str:
    rows = [["class", "", "count", *METRIC_LABELS.values(), "chance mAP"]]
    for row in sorted(result.per_class, key=lambda row: -row.all.map):
        percents = map(percent, (*row.all.values(), row.all.chance.map))
        rows.append([row.category, "known" if row.known else "unknown", str(row.all.queries), *percents])
    return aligned(rows, left_columns=2)
