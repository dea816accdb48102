import numpy as np
import pyarrow as pa
import pytest

import goso_bench
from goso_bench.report import rows
from tests.generated import assert_same, long_table


@pytest.mark.parametrize("room", [rows.KEPT_BYTES, 1], ids=["all kept", "one block kept"])
@pytest.mark.parametrize("query_set", ["small", "large"])
@pytest.mark.parametrize("shape", ["matrix", "wide", "long", "shuffled", "embeddings"])
def test_every_shape_gives_scores_result_and_the_rows_that_were_scored(toy, monkeypatch, shape, query_set, room):
    monkeypatch.setattr(rows, "KEPT_BYTES", room)
    monkeypatch.setattr("goso_bench.scoring.scorer.BLOCK_CELLS", 1 << 12)
    monkeypatch.setattr("goso_bench.scoring.long.BATCH_ROWS", 1 << 12)
    generator, ids = np.random.default_rng(0), toy.query_ids()
    sides = [generator.normal(size=(len(side), 8)) for side in (ids, toy.gallery_ids)]
    queries, gallery = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in sides)
    scores = queries @ gallery.T
    long = long_table(toy, scores)
    given = {
        "matrix": scores,
        "wide": pa.table({"query_id": ids[::-1], "scores": list(scores[::-1])}),
        "long": long,
        "shuffled": long.take(generator.permutation(len(long))),
    }.get(shape)
    passes, feed = [], rows._feed
    monkeypatch.setattr(rows, "_feed", lambda *arguments: passes.append(1) or feed(*arguments))

    scored = rows.ScoredRows(toy, given, sides if given is None else None, query_set)
    wanted = toy.query_ids(query_set)[[200, 0, 31, 100]].tolist()
    kept = scored.rows(wanted)
    assert list(kept) == wanted
    np.testing.assert_allclose(list(kept.values()), scores[toy.query_rows(wanted)], rtol=0, atol=1e-12)
    assert len(passes) == (2 if room == 1 else 1)
    if given is None:
        assert_same(scored.result, goso_bench.score_embeddings(toy, *sides, queries=query_set))
    else:
        assert_same(scored.result, goso_bench.score(toy, given, queries=query_set))
