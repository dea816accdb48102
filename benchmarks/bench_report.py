"""The whole `report` and `inspect` commands, and the size of their pages."""

from functools import partial

import goso_bench
from benchmarks.measure import GOSO_BENCH, Setting, print_header, print_row, process_costs
from benchmarks.synthetic import plausible_scores


def run(setting: Setting) -> None:
    split, page = setting.sample_split(), setting.work / "report.html"
    scores = plausible_scores(split, split.query_ids())
    path = setting.generated("sample.parquet", partial(goso_bench.write_predictions, split=split, scores=scores))
    print_header("command", "queries × gallery", "s", "GB", "page, MB")
    for name, *arguments in (("report", path), ("inspect",)):
        (cost,) = process_costs([GOSO_BENCH, name, *arguments, "--split", split.folder, "--out", page])
        figures = f"{cost.seconds:.1f}", f"{cost.gigabytes:.2f}", f"{page.stat().st_size / 1e6:.1f}"
        print_row(f"`{name}`", "{:,} × {:,}".format(*scores.shape), *figures)
