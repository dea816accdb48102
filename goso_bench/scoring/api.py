"""The ways to score."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from goso_bench.errors import check_choice
from goso_bench.files import StrPath
from goso_bench.scoring.embeddings import feed_cosines
from goso_bench.scoring.matrices import as_matrix, ids_of_rows
from goso_bench.scoring.predictions import Predictions
from goso_bench.scoring.ranking import Negatives
from goso_bench.scoring.result import Missing, Result
from goso_bench.scoring.scorer import Scorer
from goso_bench.scoring.sources import is_table
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split, as_split


def score(
    split: Split | StrPath,
    predictions: Any,
    *,
    queries: QuerySet | None = None,
    negatives: Negatives = "judged",
    missing: Missing = "error",
) -> Result:
    """Score a queries × gallery array or tensor, a wide or long table, or a file or folder of one."""
    given = Predictions(predictions) if is_table(predictions) else predictions
    scorer = feed(partial(Scorer, as_split(split), queries, negatives), given, missing)
    return scorer.result(given.description if isinstance(given, Predictions) else None)


def feed[AnyScorer: Scorer](new_scorer: Callable[[], AnyScorer], predictions: Any, missing: Missing) -> AnyScorer:
    """A new scorer that has been given all of `predictions`: a Predictions, or a matrix."""
    check_choice("missing", missing, get_args(Missing))
    if isinstance(predictions, Predictions):
        return predictions.feed(new_scorer, missing)
    scorer, matrix = new_scorer(), as_matrix(predictions, "Scores")
    scorer.add(ids_of_rows(scorer.split, len(matrix), scorer.query_set), matrix)
    return scorer


def score_embeddings(
    split: Split | StrPath,
    query_embeddings: Any,
    gallery_embeddings: Any,
    *,
    queries: QuerySet | None = None,
    negatives: Negatives = "judged",
) -> Result:
    """Score by cosine. Each side is a matrix in the split's order, or a table or file with ids and `embedding`."""
    scorer = Scorer(as_split(split), queries, negatives)
    feed_cosines(scorer, query_embeddings, gallery_embeddings)
    return scorer.result()
