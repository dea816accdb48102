"""A table of predictions, wide or long."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from goso_bench.arrays import Floats, Ints, run_starts
from goso_bench.errors import GosoError
from goso_bench.parallel import thread_map
from goso_bench.progress import Progress
from goso_bench.scoring.columns import id_values, list_rows, number_type
from goso_bench.scoring.long import LONG, LongReader
from goso_bench.scoring.result import Missing
from goso_bench.scoring.scorer import Scorer
from goso_bench.scoring.sources import open_sources
from goso_bench.scoring.stamp import read_stamp

WIDE = ("query_id", "scores")


class Predictions:
    """A Parquet, CSV, TSV or TREC file, a folder of shards, or a table in memory. Rows are read only when scored."""

    def __init__(self, given: Any) -> None:
        self._sources = open_sources(given, (WIDE, LONG))
        self._stamps = {source.origin: stamp for source in self._sources if (stamp := read_stamp(source))}
        descriptions = {stamp.description for stamp in self._stamps.values()}
        if len(descriptions) > 1:
            raise GosoError(f"The shards in {given} describe different methods. Keep one method's in the folder.")
        self.description = next(iter(descriptions), None)

    def query_ids(self) -> Ints:
        """Distinct and ascending."""
        found: Ints = np.empty(0, np.int64)
        for batch in self._batches(["query_id"], 1 << 20):
            ids = id_values(batch["query_id"], "query_id")
            found = np.sort(np.concatenate([found, ids[run_starts(ids)]]))
            found = found[run_starts(found)]
        return found

    def feed[AnyScorer: Scorer](self, new_scorer: Callable[[], AnyScorer], missing: Missing = "error") -> AnyScorer:
        """Give every query's row to a scorer's `add_block`. A table in no helpful order needs a second, new scorer."""
        scorer = new_scorer()
        for origin, stamp in self._stamps.items():
            stamp.check(scorer.split, origin)
        if "scores" in self._sources[0].types:
            batches = self._batches(WIDE, scorer.block_rows)
            for _ in thread_map(lambda batch: scorer.add_block(*_wide_block(batch, scorer)), batches):
                pass
            return scorer
        dtype = np.result_type(*(number_type(source.types["score"]) for source in self._sources))
        reader = LongReader(lambda rows: self._batches(LONG, rows), dtype, missing)
        if not reader.feed_if_grouped(scorer):
            scorer = new_scorer()
            reader.feed_in_bands(scorer)
        return scorer

    def _batches(self, names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        with Progress("Reading predictions, rows", sum(source.rows for source in self._sources)) as progress:
            for source in self._sources:
                for batch in source.read(names, rows):
                    if len(batch):
                        yield batch
                        progress.advance(len(batch))


def _wide_block(batch: pa.RecordBatch, scorer: Scorer) -> tuple[Ints, Floats]:
    split, ids = scorer.split, id_values(batch["query_id"], "query_id")
    queries = split.query_rows(ids)
    lengths, scores = list_rows(batch["scores"], "scores")
    if len(wrong := np.flatnonzero(lengths != len(split.gallery_ids))):
        raise GosoError(
            f"Query {ids[wrong[0]]} has {lengths[wrong[0]]:,} scores, but the split that was expected, {split}, has "
            f"{len(split.gallery_ids):,} gallery images. Give a score for each, or name the right split with --split."
        )
    return queries, scores.reshape(len(ids), -1)
