"""Reference models for the GOSO benchmark. They need the `models` extra."""

from typing import TYPE_CHECKING

from goso_bench.lazy import lazy_names

if TYPE_CHECKING:
    from goso_models.methods.base import Embedder as Embedder
    from goso_models.methods.base import ImageBatch as ImageBatch
    from goso_models.methods.base import PairBatch as PairBatch
    from goso_models.methods.base import PairScorer as PairScorer
    from goso_models.model import Model as Model
    from goso_models.model import load_model as load_model
    from goso_models.prediction.api import evaluate as evaluate
    from goso_models.prediction.api import predict as predict
    from goso_models.runtime import Runtime as Runtime
    from goso_models.search.building import build_index as build_index
    from goso_models.search.index import Index as Index
    from goso_models.training.api import train as train

_MODULES = {
    **dict.fromkeys(("Embedder", "ImageBatch", "PairBatch", "PairScorer"), "methods.base"),
    **dict.fromkeys(("Model", "load_model"), "model"),
    **dict.fromkeys(("evaluate", "predict"), "prediction.api"),
    "Runtime": "runtime",
    "build_index": "search.building",
    "Index": "search.index",
    "train": "training.api",
}
__all__ = list(_MODULES)

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_names(__name__, _MODULES)
