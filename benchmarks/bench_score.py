"""The whole `score` command, beside a process that only reads the file."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import goso_bench
from benchmarks.measure import GOSO_BENCH, Setting, print_header, print_row, process_costs
from benchmarks.synthetic import plausible_scores, write_lvis_root

_READ_ONLY = "import sys, pyarrow.parquet as pq; pq.read_table(sys.argv[1])"
_LAYOUTS = (
    "wide",
    "wide, written by pyarrow",
    "long, by query",
    "long, by query, best first",
    "long, by image",
    "long, shuffled",
)


def run(setting: Setting) -> None:
    split = setting.coco_split()
    print_header("scores", "file", "`score`, s", "`read_table`, s", "ratio", "`score`, GB")
    for query_set in ("small", "large"):
        ids = split.query_ids(query_set)
        for number, layout in enumerate(_LAYOUTS):
            path = setting.generated(f"{query_set}-{number}.parquet", partial(_write, split, ids, layout))
            command = [GOSO_BENCH, "score", path, "--split", split.folder]
            ours, reading = process_costs(command, [sys.executable, "-c", _READ_ONLY, path])
            timings = (f"{value:.2f}" for value in (ours.seconds, reading.seconds, ours.seconds / reading.seconds))
            print_row(f"{len(ids):,} × {len(split.gallery_ids):,}", layout, *timings, f"{ours.gigabytes:.2f}")

    root = setting.generated("lvis", write_lvis_root)
    lvis = goso_bench.build_split("lvis-400", root=root, out=setting.work, images="none")
    path = setting.generated("lvis.parquet", partial(_write_one_row_group, lvis))
    for negatives in ("judged", "all"):
        (ours,) = process_costs(
            [GOSO_BENCH, "score", path, "--split", lvis.folder, "--negatives", negatives], repeats=1
        )
        shape = f"{len(lvis.query_ids()):,} × {len(lvis.gallery_ids):,}"
        print_row(
            shape,
            f"wide, one row group, `--negatives {negatives}`",
            f"{ours.seconds:.2f}",
            "",
            "",
            f"{ours.gigabytes:.2f}",
        )


def _write(split: goso_bench.Split, ids: Any, layout: str, path: Path) -> None:
    scores = plausible_scores(split, ids)
    if layout == "wide":
        goso_bench.write_predictions(path, split, scores)
        return
    if layout.startswith("wide"):
        pq.write_table(pa.table({"query_id": ids, "scores": list(scores)}), path)
        return
    cells = np.arange(scores.size).reshape(scores.shape)
    if layout.endswith("best first"):
        cells = np.take_along_axis(cells, np.argsort(-scores, axis=1), axis=1)
    order = cells.T.ravel() if layout.endswith("by image") else cells.ravel()
    if layout.endswith("shuffled"):
        np.random.default_rng(0).shuffle(order)
    rows, columns = np.divmod(order, scores.shape[1])
    pq.write_table(
        pa.table({"query_id": ids[rows], "image_id": split.gallery_ids[columns], "score": scores[rows, columns]}), path
    )


def _write_one_row_group(split: goso_bench.Split, path: Path) -> None:
    def batch(ids: Any) -> pa.RecordBatch:
        scores = plausible_scores(split, ids, seed=int(ids[0]))
        return pa.record_batch(
            {"query_id": ids, "scores": pa.FixedSizeListArray.from_arrays(scores.ravel(), scores.shape[1])}
        )

    pq.write_table(
        pa.Table.from_batches(map(batch, np.array_split(split.query_ids(), 100))), path, use_dictionary=False
    )
