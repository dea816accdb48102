"""The predictions behind the chance entry."""

import numpy as np

from goso_bench.arrays import in_blocks
from goso_bench.files import StrPath
from goso_bench.progress import Progress
from goso_bench.scoring.description import Description
from goso_bench.scoring.writer import predictions_writer
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split

_BLOCK_ROWS = 512


def write_chance(path: StrPath, split: Split, queries: QuerySet, seed: int, command: str) -> None:
    """The scores of `baselines.random_scores`, a block at a time: LVIS's whole matrix would take 9 GB."""
    description = Description(
        name="Chance",
        method="random scores",
        backbone="none",
        pretraining="none",
        pretraining_scale="none",
        training_split="none",
        parameters=0,
        seed=seed,
        uses_other_gallery_images=False,
        uses_other_queries=False,
        uses_class_names=False,
        gallery_images_seen_in_training=0,
        command=command,
    )
    ids, random = split.query_ids(queries), np.random.RandomState(seed)
    with predictions_writer(path, split, queries, description) as writer, Progress("Queries", len(ids)) as progress:
        for block in in_blocks(ids, _BLOCK_ROWS):
            writer.add(block, random.random_sample((len(block), len(split.gallery_ids))).astype(np.float32))
            progress.advance(len(block))
