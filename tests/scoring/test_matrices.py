"""Arrays, tensors, blocks, embeddings and the writer."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from goso_bench import Description, GosoError, Scorer, predictions_writer, score, score_embeddings, write_predictions
from tests.generated import annotation_file, assert_same, build_custom, scores_for


def test_array_likes(split, any_batching):
    scores = scores_for(split)
    expected, kept = score(split, scores), scores.copy()
    unjudged_masked = np.ma.masked_array(scores, ~split.judged(split.query_ids()))
    ranks = scores.argsort().argsort().astype(np.uint8)
    for given in (scores.tolist(), np.asfortranarray(scores), scores.astype(">f4"), ranks, unjudged_masked):
        assert_same(score(split, given), expected)
    assert np.array_equal(scores, kept)


def test_tensors(plain):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(scores_for(plain) + 20, requires_grad=True)
    assert_same(score(plain, tensor), score(plain, scores_for(plain)))
    assert_same(score(plain, list(tensor)), score(plain, scores_for(plain)))
    halved = score(plain, tensor.bfloat16())
    assert_same(halved, score(plain, tensor.bfloat16().float().detach().numpy()))
    assert halved.tied_share > 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda scores: scores.T, "30 rows"),
        (lambda scores: scores[:, 1:], "queries × gallery"),
        (lambda scores: scores[0], "matrix of real numbers"),
        (lambda scores: scores.astype(complex), "matrix of real numbers"),
        (lambda scores: scores.astype(str), "matrix of real numbers"),
        (lambda scores: [*scores[1:], [1]], "one length"),
        (lambda scores: scores.argsort() + 2**60, "beyond"),
        (lambda scores: np.ma.masked_less(scores, 0), "NaN"),
    ],
)
def test_bad_matrices(plain, change, message):
    with pytest.raises(GosoError, match=message):
        score(plain, change(scores_for(plain)))


@pytest.mark.parametrize("option", ["queries", "negatives", "missing"])
def test_a_misspelt_option(plain, option):
    with pytest.raises(GosoError, match="must be one of"):
        score(plain, scores_for(plain), **{option: "typo"})


def test_blocks_fed_in_any_order(split):
    scores, ids, scorer = scores_for(split), split.query_ids(), Scorer(split)
    for block in np.array_split(np.random.default_rng(0).permutation(len(ids) - 1) + 1, 7):
        scorer.add(ids[block], scores[block])
    with pytest.raises(GosoError, match="have no scores"):
        scorer.result()
    scorer.add(ids[0], scores[0])
    with pytest.raises(GosoError, match="twice"):
        scorer.add(ids[:1], scores[1:2])
    assert_same(scorer.result(), score(split, scores))


def vectors(split):
    generator = np.random.default_rng(0)
    return [generator.standard_normal((len(ids), 9)) for ids in (split.query_ids(), split.gallery_ids)]


def embedding_tables(split, queries, gallery):
    return (
        pa.table({"query_id": split.query_ids(), "embedding": list(queries)})[::-1],
        pa.table({"image_id": split.gallery_ids, "embedding": list(gallery)})[::-1],
    )


def test_embeddings_are_scored_by_cosine(split, any_batching):
    queries, gallery = vectors(split)
    cosines = cosine_similarity(queries, gallery)
    assert_same(score_embeddings(split, queries, gallery * np.arange(1, 31)[:, None]), score(split, cosines))
    tables = embedding_tables(split, queries, gallery)
    assert_same(score_embeddings(split, *tables, queries="small"), score(split, cosines, queries="small"))


def test_a_huge_table_of_embeddings_is_refused(plain, monkeypatch):
    monkeypatch.setattr("goso_bench.scoring.embeddings.MAX_TABLE_BYTES", 100)
    with pytest.raises(GosoError, match="by query_id has more than 100 bytes"):
        score_embeddings(plain, *embedding_tables(plain, *vectors(plain)))


def test_equal_embeddings_tie(plain):
    queries, gallery = (side.astype(np.float32) for side in vectors(plain))
    assert score_embeddings(plain, queries, gallery[np.arange(30) % 3]).tied_share == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda queries, gallery: (queries, gallery[1:]), "no embedding"),
        (lambda queries, gallery: (queries, pa.concat_tables([gallery, gallery[:1]])), "more than one embedding"),
        (lambda queries, gallery: (queries[1:], gallery), "have no scores"),
        (lambda queries, gallery: (pa.concat_tables([queries, queries[:1]]), gallery), "twice"),
        (lambda queries, gallery: (gallery, queries), "query_id, embedding"),
        (lambda queries, gallery: (queries[:0], gallery), "no rows"),
        (lambda queries, gallery: (queries, np.ones((29, 9))), "has 30 images"),
        (lambda queries, gallery: (queries, np.ones((30, 8))), "one model"),
        (lambda queries, gallery: (queries, np.zeros((30, 9))), "image 0, .* no cosine"),
        (lambda queries, gallery: (queries, np.full((30, 9), np.nan)), "no cosine"),
        (lambda queries, gallery: (queries, {"image_id": [0, 1], "embedding": [[1, 2], [1]]}), "has 1 values, not 2"),
    ],
)
def test_bad_embeddings(plain, change, message):
    with pytest.raises(GosoError, match=message):
        score_embeddings(plain, *change(*embedding_tables(plain, *vectors(plain))))


@pytest.mark.parametrize("query_set", ["small", "large"])
def test_written_predictions_keep_their_order_and_description(tmp_path, split, any_batching, query_set):
    scores, description = 1 + scores_for(split, query_set).astype(np.float64) * 1e-12, Description(name="mine", seed=3)
    write_predictions(tmp_path / "run.parquet", split, scores, description)
    result = score(split, tmp_path / "run.parquet")
    assert result.per_query.equals(score(split, scores).per_query)
    assert (result.description, result.query_set, result.tied_share) == (description, query_set, 0)


@pytest.mark.parametrize("fault", ["incomplete", "twice", "NaN", "precision", "interrupted"])
def test_a_failed_write_keeps_the_earlier_file(tmp_path, plain, fault):
    path, ids, scores = tmp_path / "run.parquet", plain.query_ids(), scores_for(plain)
    path.write_text("earlier")
    rest = {
        "incomplete": (ids[9:-1], scores[9:-1]),
        "twice": (ids, scores),
        "NaN": (ids[9:], scores[9:] * np.nan),
        "precision": (ids[9:], scores[9:].astype(float)),
    }
    with pytest.raises(GosoError if fault in rest else KeyboardInterrupt), predictions_writer(path, plain) as writer:
        writer.add(ids[:9], scores[:9])
        if fault not in rest:
            raise KeyboardInterrupt
        writer.add(*rest[fault])
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_writing_follows_a_link_and_spares_a_pipe(tmp_path, plain):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_predictions(tmp_path / "link", plain, scores_for(plain))
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").is_file()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(GosoError, match="not a regular file"):
        write_predictions(tmp_path / "pipe", plain, scores_for(plain))
    assert (tmp_path / "pipe").is_fifo()


def test_the_metadata_catches_another_split_and_another_order(tmp_path, plain):
    path = tmp_path / "run.parquet"
    write_predictions(path, plain, scores_for(plain))
    same_ids = build_custom(tmp_path, annotation_file(boxes=120))
    assert np.array_equal(same_ids.query_ids(), plain.query_ids())
    table = pq.read_table(path)
    for given in (path, table):
        with pytest.raises(GosoError, match=f"written for the split custom .{plain.fingerprint[:12]}"):
            score(same_ids, given)
    first, second = plain.gallery_ids[:2]
    for old, new, message in (
        (f"[{first},{second},", f"[{second},{first},", "another order"),
        ('"format_version":1', '"format_version":2', "Upgrade"),
    ):
        stamp = table.schema.metadata[b"goso_bench"].decode().replace(old, new)
        pq.write_table(table.replace_schema_metadata({"goso_bench": stamp}), path)
        with pytest.raises(GosoError, match=message):
            score(plain, path)
