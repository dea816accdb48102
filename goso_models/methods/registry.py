"""Methods by name, ours and other people's."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from goso_bench.errors import GosoError
from goso_bench.files import file_sha256
from goso_models.backbones import Backbone
from goso_models.methods.base import Embedder, Method, PairScorer
from goso_models.methods.frozen import Frozen
from goso_models.methods.ft import FineTuned
from goso_models.methods.fusion import Fusion
from goso_models.methods.tfa import TwoStageFineTuned
from goso_models.regions.trained import TrainedRegions
from goso_models.regions.untrained import Regions
from goso_models.settings import Settings

Factory = Callable[[Backbone, int, Settings], Method]

METHODS: dict[str, Factory] = {
    "frozen": Frozen,
    "ft": FineTuned,
    "tfa": TwoStageFineTuned,
    "aaf": partial(Fusion, form="aaf", ranking=False),
    "sa": partial(Fusion, form="sa", ranking=False),
    "sea": partial(Fusion, form="sea", ranking=False),
    # Ours, not the paper's.
    "mpa": partial(Fusion, form="mpa", ranking=False),
    "sea-rank": partial(Fusion, form="sea", ranking=True),
    "mpa-rank": partial(Fusion, form="mpa", ranking=True),
    "regions": Regions,
}


def find_method(name: str, trained: bool = False) -> Factory:
    """One of METHODS, or `module:Class` from the working directory or an installed package."""
    if name == "regions" and trained:
        return TrainedRegions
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
    return found


def source_digest(name: str) -> str | None:
    """The SHA-256 of the file that holds a `module:Class`, so that an edit never gets the old code's results."""
    return None if name in METHODS else file_sha256(inspect.getfile(find_method(name)))
