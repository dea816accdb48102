"""Reference models for the GOSO benchmark. They need the `models` extra."""

lazy from goso_models.methods.base import Embedder, ImageBatch, PairBatch, PairScorer
lazy from goso_models.model import Model, load_model
lazy from goso_models.prediction.api import evaluate, predict
lazy from goso_models.runtime import Runtime
lazy from goso_models.search.building import build_index
lazy from goso_models.search.index import Index
lazy from goso_models.training.api import train

__all__ = [
    "Embedder",
    "ImageBatch",
    "Index",
    "Model",
    "PairBatch",
    "PairScorer",
    "Runtime",
    "build_index",
    "evaluate",
    "load_model",
    "predict",
    "train",
]
