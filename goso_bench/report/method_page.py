"""The report on one method's predictions."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from goso_bench.errors import GosoError
from goso_bench.files import StrPath
from goso_bench.local_paths import without_local_paths
from goso_bench.report.choice import Query, check_class_names, choose_queries
from goso_bench.report.page import check_count, check_destination, write_page
from goso_bench.report.pictures import gather_pictures
from goso_bench.report.retrieval import Retrieval, retrieve
from goso_bench.report.rows import ScoredRows
from goso_bench.scoring.description import Description
from goso_bench.scoring.output import METRIC_LABELS
from goso_bench.scoring.ranking import Negatives
from goso_bench.scoring.result import Missing, Result
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split, as_split
lazy from goso_bench.report.plots import draw_plots

MAX_EXAMPLES = 20
MAX_TOP = 40


class Example(NamedTuple):
    query: Query
    source_column: int
    box: list[int]
    retrieval: Retrieval


def write_report(
    split: Split | StrPath,
    predictions: Any = None,
    out: StrPath = "report.html",
    *,
    embeddings: tuple[Any, Any] | None = None,
    queries: QuerySet | None = None,
    negatives: Negatives = "judged",
    missing: Missing = "error",
    name: str | None = None,
    classes: Sequence[str] = (),
    examples: int = 3,
    top: int = 8,
    pictures: bool = True,
) -> Result:
    """Score `predictions` as `goso_bench.score` does, or `embeddings` as `score_embeddings` does, and write the page.

    The options are `goso-bench report`'s.
    """
    if (predictions is None) == (embeddings is None):
        raise GosoError("Give either predictions or embeddings=(queries, gallery).")
    opened = as_split(split)
    class_names = [classes] if isinstance(classes, str) else classes
    check_count("examples", examples, MAX_EXAMPLES)
    check_count("top", top, MAX_TOP)
    check_class_names(opened, class_names)
    check_destination(out)
    scored = ScoredRows(opened, predictions, embeddings, queries, negatives, missing)
    result = scored.result

    per_query = result.per_query.to_pylist()
    sections = choose_queries(per_query, examples, class_names)
    chosen = {query["query_id"]: query for section in sections for query in section.queries}
    shown, crops = {}, opened.truth.crops
    for query_id, scores in scored.rows(list(chosen)).items():
        (row,) = opened.query_rows(query_id)
        retrieval = retrieve(opened.truth, row, scores, negatives, top)
        shown[query_id] = Example(chosen[query_id], int(crops.images[row]), crops.boxes[row].tolist(), retrieval)
    columns = [hit.column for example in shown.values() for hit in example.retrieval.hits]
    columns += [example.source_column for example in shown.values()]

    description = result.description or Description()
    source = embeddings[0] if embeddings else predictions
    file_name = Path(source).name if isinstance(source, str | PathLike) else None
    write_page(
        out,
        "report.html",
        title=name or without_local_paths(description.name or description.method or file_name or "Predictions"),
        split=opened,
        result=result,
        description=description,
        facts=_facts(description),
        metric_labels=METRIC_LABELS,
        plots=draw_plots(result, per_query),
        sections=sections,
        of_named_classes=bool(class_names),
        examples=shown,
        pictures=gather_pictures(opened, columns, list(shown), pictures),
    )
    return result


def _facts(description: Description) -> dict[str, str]:
    """The command is left out: it is full of local paths."""
    facts = {
        "Method": description.method,
        "Backbone": description.backbone,
        "Pretraining": description.pretraining,
        "Training split": description.training_split,
        "Parameters": description.parameters and f"{description.parameters:,}",
        "Seed": description.seed,
    }
    return {label: without_local_paths(str(value)) for label, value in facts.items() if value is not None}
