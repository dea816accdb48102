"""Which classes a benchmark has, and which of them are unknown."""

import logging
import unicodedata
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from goso_bench.data.annotations import Annotations
from goso_bench.errors import GosoError, some_of
from goso_bench.splits.content import Classes
from goso_bench.splits.definitions import Definition
from goso_bench.splits.rules import in_digest_order

logger = logging.getLogger(__name__)


def from_definition(defined: Definition, seed: int | None = None) -> Classes:
    """With a `seed`, the unknown classes are drawn by digest, as in LVIS-400."""
    names = {id_: name for name, id_ in (defined.known | defined.unknown).items()}
    return _classes(names, list(defined.unknown.values()) if seed is None else _drawn(names, defined, seed))


def most_frequent(train: Annotations, defined: Definition, seed: int) -> Classes:
    """LVIS-400's rule, on the training file's own category table."""
    count = len(defined.known) + len(defined.unknown)
    if len(train.categories) < count or any(category.image_count is None for category in train.categories):
        raise GosoError(f"{train.name} is not LVIS v1: it needs {count} or more categories, each with an image_count.")
    ranked = sorted(train.categories, key=lambda category: (-(category.image_count or 0), category.id))
    names = {category.id: category.name for category in ranked[:count]}
    return _classes(names, _drawn(names, defined, seed))


def from_file(test: Annotations, unknown_names: Sequence[str]) -> Classes:
    names = {category.id: category.name for category in test.categories}
    unknown_ids: list[int] = []
    for wanted in unknown_names:
        matches = [id_ for id_, name in names.items() if _plain(name) == _plain(wanted)]
        if not matches:
            nearest = get_close_matches(wanted, names.values(), 5) or names.values()
            raise GosoError(
                f"--unknown {wanted!r} names no class of {test.name}. It has {some_of(map(repr, nearest))}."
            )
        unknown_ids += matches
    return _classes(names, unknown_ids)


def match_by_name(train: Annotations, test: Annotations) -> dict[int, int]:
    """Map the training file's category ids to the test file's."""
    annotated = set(np.unique(test.box_category_ids).tolist())
    test_ids: dict[str, int] = {}
    for category in test.categories:
        # Roboflow adds an empty parent category, often under the name of a real one.
        earlier = test_ids.setdefault(_plain(category.name), category.id)
        if earlier != category.id and category.id in annotated:
            if earlier in annotated:
                raise GosoError(
                    f"{test.name} has two classes named {category.name!r} (ids {earlier} and {category.id}), and "
                    "training classes are matched by name. Rename or merge them."
                )
            test_ids[_plain(category.name)] = category.id
    matched = {c.id: test_ids[_plain(c.name)] for c in train.categories if _plain(c.name) in test_ids}
    if not matched:
        raise GosoError(f"{train.name} shares no class name with {test.name}, and classes are matched by name.")
    if unmatched := (annotated - set(matched.values())):
        lacking = some_of(repr(category.name) for category in test.categories if category.id in unmatched)
        logger.warning("Warning: the training file has no class named %s, so it gives no label for that.", lacking)
    return matched


def check_numbering(file: Annotations, classes: Classes, benchmark: str, exhaustive: bool) -> None:
    """Refuse a renumbered export, whose ids would pick the wrong unknown classes."""
    expected = dict(zip(classes.ids.tolist(), map(_plain, classes.names), strict=True))
    id_of = {name: id_ for id_, name in expected.items()}
    annotated = set(np.unique(file.box_category_ids).tolist())
    for category in file.categories:
        moved = id_of.get(_plain(category.name), category.id) != category.id
        if category.id in annotated and (moved or (exhaustive and category.id not in expected)):
            raise GosoError(
                f"{file.name} gives {category.name!r} the id {category.id}, which {benchmark} does not. "
                "Use the official category ids, or build this file as `custom`."
            )


def _drawn(names: Mapping[int, str], defined: Definition, seed: int) -> list[int]:
    return in_digest_order(names, seed, "class")[: len(defined.unknown)]


def _classes(names: Mapping[int, str], unknown_ids: Sequence[int]) -> Classes:
    ids = sorted(names)
    return Classes(np.array(ids, np.int64), [names[id_] for id_ in ids], ~np.isin(ids, unknown_ids))


def _plain(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name.strip().casefold())
