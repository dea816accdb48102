import numpy as np
import pyarrow as pa
import pytest

import goso_bench
from goso_bench.report.rows import read_rows


@pytest.mark.parametrize("query_set", ["small", "large"])
@pytest.mark.parametrize("shape", ["matrix", "wide", "long", "shuffled"])
def test_every_shape_gives_the_rows_that_were_scored(toy, shape, query_set):
    generator, ids = np.random.default_rng(0), toy.query_ids()
    given = scores = generator.random((len(ids), len(toy.gallery_ids)))
    if shape == "wide":
        given = goso_bench.Predictions({"query_id": ids[::-1], "scores": list(scores[::-1])})
    elif shape != "matrix":
        rows, columns = np.indices(scores.shape).reshape(2, -1)
        table = pa.table({"query_id": ids[rows], "image_id": toy.gallery_ids[columns], "score": scores.ravel()})
        given = goso_bench.Predictions(table if shape == "long" else table.take(generator.permutation(len(table))))
    wanted = toy.query_ids(query_set)[[200, 0, 31]].tolist()

    kept = read_rows(toy, given, goso_bench.score(toy, given, queries=query_set), wanted)
    assert list(kept) == wanted
    np.testing.assert_array_equal(list(kept.values()), scores[toy.query_rows(wanted)])
