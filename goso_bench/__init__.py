"""The benchmark for General Object Search in Open Reality: build a split, score predictions, read the result."""

from typing import TYPE_CHECKING

from goso_bench.lazy import lazy_names

if TYPE_CHECKING:
    from goso_bench.errors import GosoError as GosoError
    from goso_bench.scoring.api import score as score
    from goso_bench.scoring.api import score_embeddings as score_embeddings
    from goso_bench.scoring.description import Description as Description
    from goso_bench.scoring.predictions import Predictions as Predictions
    from goso_bench.scoring.qrels import write_qrels as write_qrels
    from goso_bench.scoring.result import Result as Result
    from goso_bench.scoring.scorer import Scorer as Scorer
    from goso_bench.scoring.writer import predictions_writer as predictions_writer
    from goso_bench.scoring.writer import write_predictions as write_predictions
    from goso_bench.splits.build import build_split as build_split
    from goso_bench.splits.split import Split as Split

_MODULES = {
    "Description": "scoring.description",
    "GosoError": "errors",
    "Predictions": "scoring.predictions",
    "Result": "scoring.result",
    "Scorer": "scoring.scorer",
    "Split": "splits.split",
    "build_split": "splits.build",
    "predictions_writer": "scoring.writer",
    "score": "scoring.api",
    "score_embeddings": "scoring.api",
    "write_predictions": "scoring.writer",
    "write_qrels": "scoring.qrels",
}
__all__ = list(_MODULES)

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_names(__name__, _MODULES)
