"""Methods by name, ours and other people's."""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from goso_bench.errors import GosoError
from goso_bench.files import file_sha256
from goso_models.methods import fusion
from goso_models.methods.base import Embedder, Method, PairScorer
from goso_models.methods.frozen import Frozen
from goso_models.methods.ft import FineTuned
from goso_models.methods.tfa import TwoStageFineTuned
from goso_models.regions.trained import TrainedRegions
from goso_models.regions.training import train_regions
from goso_models.regions.untrained import Regions
from goso_models.training.loop import train_method


class Kind(NamedTuple):
    method: type[Method]
    untrained: type[Method] | None = None  # what a method that can be trained is without training, if anything
    train: Callable[..., None] = train_method  # or a function with its arguments, for steps around the loop


METHODS = {
    "frozen": Kind(Frozen),
    "ft": Kind(FineTuned),
    "tfa": Kind(TwoStageFineTuned),
    "aaf": Kind(fusion.AAF),
    "sa": Kind(fusion.SA),
    "sea": Kind(fusion.SEA),
    # Ours, not the paper's.
    "mpa": Kind(fusion.MPA),
    "sea-rank": Kind(fusion.RankingSEA),
    "mpa-rank": Kind(fusion.RankingMPA),
    "regions": Kind(TrainedRegions, Regions, train_regions),
}


def find_method(name: str) -> Kind:
    """One of METHODS, or `module:Class` from the working directory or an installed package."""
    if name in METHODS:
        return METHODS[name]
    module_name, _, class_name = name.partition(":")
    if not all(part.isidentifier() and not part.startswith("__") for part in (*module_name.split("."), class_name)):
        raise GosoError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}, or give module:Class.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(import_module(module_name), class_name)
    except (ImportError, AttributeError) as error:
        raise GosoError(f"Could not import the method {name}: {error}. Run from the folder that holds it.") from None
    if not (isinstance(found, type) and issubclass(found, Embedder | PairScorer)):
        raise GosoError(f"{name} must be a subclass of goso_models.Embedder or goso_models.PairScorer.")
    return Kind(found)


def source_digest(name: str) -> str | None:
    """The SHA-256 of the file that holds a `module:Class`, so that an edit never gets the old code's results."""
    return None if name in METHODS else file_sha256(inspect.getfile(find_method(name).method))
