"""The benchmark for General Object Search in Open Reality: build a split, score predictions, read the result."""

lazy from goso_bench.errors import GosoError
lazy from goso_bench.scoring.api import score, score_embeddings
lazy from goso_bench.scoring.description import Description
lazy from goso_bench.scoring.predictions import Predictions
lazy from goso_bench.scoring.qrels import write_qrels
lazy from goso_bench.scoring.result import Result
lazy from goso_bench.scoring.scorer import Scorer
lazy from goso_bench.scoring.writer import predictions_writer, write_predictions
lazy from goso_bench.splits.build import build_split
lazy from goso_bench.splits.split import Split

__all__ = [
    "Description",
    "GosoError",
    "Predictions",
    "Result",
    "Scorer",
    "Split",
    "build_split",
    "predictions_writer",
    "score",
    "score_embeddings",
    "write_predictions",
    "write_qrels",
]
