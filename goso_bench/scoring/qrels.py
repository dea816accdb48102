"""The labels as TREC qrels, for checking the evaluator with trec_eval."""

from typing import get_args

import numpy as np

from goso_bench.errors import check_choice
from goso_bench.files import StrPath, replacing
from goso_bench.progress import Progress
from goso_bench.scoring.ranking import Negatives
from goso_bench.splits import rules
from goso_bench.splits.split import Split, as_split


def write_qrels(
    path: StrPath, split: Split | StrPath, queries: rules.QuerySet = "large", negatives: Negatives = "judged"
) -> None:
    """A line for each judged pair. Run `trec_eval -J`, which also leaves out the pairs that are not listed."""
    check_choice("negatives", negatives, get_args(Negatives))
    split = as_split(split)
    truth, rows = split.truth, split.query_rows(split.query_ids(queries))
    image_ids = truth.image_ids.tolist()
    with replacing(path) as partial, partial.open("wb") as file, Progress("Writing qrels", len(rows)) as progress:
        for class_row in np.unique(truth.crops.classes[rows]):
            labels = truth.labels[class_row]
            columns = np.flatnonzero((labels != rules.UNJUDGED) | (negatives == "all"))
            relevant = (labels >= rules.CROWD_ONLY).tolist()
            endings = [b" 0 %d %d\n" % (image_ids[column], relevant[column]) for column in columns.tolist()]
            for row in rows[truth.crops.classes[rows] == class_row]:
                source = int(np.searchsorted(columns, truth.crops.images[row]))
                file.write((b"%d" % truth.query_ids[row]).join([b"", *endings[:source], *endings[source + 1 :]]))
                progress.advance()
