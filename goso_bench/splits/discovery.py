"""Finding the split that some predictions were made for."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from goso_bench.arrays import Ints
from goso_bench.errors import GosoError
from goso_bench.splits.manifest import split_folders
from goso_bench.splits.rules import QUERIES_PER_CLASS, QuerySet
from goso_bench.splits.split import Split


def find_split(query_ids: Callable[[], Ints], folder: Path = Path("splits"), root: Path | None = None) -> Split:
    """The one split under `folder` with a query set equal to the distinct, ascending `query_ids()`."""
    splits = [Split(found, root) for found in split_folders(folder)]
    if not splits:
        raise GosoError(f"There is no split under ./{folder}. Name one with --split, or run `goso-bench build-splits`.")
    if len(splits) == 1:
        return splits[0]  # Scoring checks the ids, which saves reading them twice.
    ids = query_ids()
    fitting = [split for split in splits if any(_is_query_set(ids, split, name) for name in QUERIES_PER_CLASS)]
    if len(fitting) == 1:
        return fitting[0]
    listed = "; ".join(
        "{}: {small:,} or {large:,} queries".format(split.folder, **split.manifest.queries)
        for split in fitting or splits
    )
    raise GosoError(
        f"{'Several splits' if fitting else 'No split'} under ./{folder} {'have' if fitting else 'has'} a query set "
        f"equal to these {len(ids):,} queries ({listed}). Name the split with --split."
    )


def _is_query_set(ids: Ints, split: Split, query_set: QuerySet) -> bool:
    return split.manifest.queries[query_set] == len(ids) and np.array_equal(split.query_ids(query_set), ids)
