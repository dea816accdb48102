"""Every shape, order and type of table gives the matrix's result, or an error that names the fault."""

import decimal
import tempfile

import datasets
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goso_bench import GosoError, Predictions, Scorer, score
from goso_bench.scoring import long, sources
from tests.generated import assert_same, long_table, scores_for, wide_table

ORDERS = {
    "matrix": lambda table: table,
    "ranked": lambda table: table.sort_by([("query_id", "descending"), ("score", "descending")]),
    "by image": lambda table: table.sort_by("image_id"),
    "shuffled": lambda table: table.take(np.random.default_rng(0).permutation(len(table))),
    "first row last": lambda table: pa.concat_tables([table[1:], table[:1]]),
}


def with_column(table, name, column):
    return table.set_column(table.schema.get_field_index(name), name, column)


@pytest.mark.parametrize("order", ORDERS)
def test_long_rows_in_any_order(split, any_batching, order):
    scores = scores_for(split).round(1)
    table, expected = long_table(split, scores), score(split, scores)
    assert_same(score(split, ORDERS[order](table)), expected)
    judged_only = table.filter(split.judged(split.query_ids()).ravel())
    assert_same(score(split, ORDERS[order](judged_only)), expected)


@pytest.mark.parametrize("order", ["ranked", "shuffled", "first row last"])
def test_top_k_results(split, any_batching, order):
    scores = scores_for(split)
    top = scores >= np.sort(scores)[:, [-5]]
    table = ORDERS[order](long_table(split, scores).filter(top.ravel()))
    result = score(split, table, missing="last")
    assert result.per_query.equals(score(split, np.where(top, scores, -9)).per_query)
    assert (result.missing, result.absent_pairs) == ("last", (split.judged(split.query_ids()) & ~top).sum())
    assert "absent pairs ranked last" in str(result)
    with pytest.raises(GosoError, match=r"no score for query \d+ and image \d+.*--missing last"):
        score(split, table)


def test_missing_last_does_not_mark_complete_predictions(plain):
    assert_same(score(plain, long_table(plain, scores_for(plain)), missing="last"), score(plain, scores_for(plain)))


def test_wide_rows_in_any_order(tmp_path, split, any_batching):
    scores = scores_for(split)
    pq.write_table(ORDERS["shuffled"](wide_table(split, scores)), tmp_path / "wide", row_group_size=50)
    assert_same(score(split.folder, tmp_path / "wide"), score(split, scores))


@pytest.mark.parametrize("shape", ["wide", "matrix", "ranked", "shuffled"])
def test_the_query_set(split, shape):
    def table(scores, query_set):
        if shape == "wide":
            return wide_table(split, scores, query_set)
        return ORDERS[shape](long_table(split, scores, query_set))

    large = scores_for(split)
    small = large[split.query_rows(split.query_ids("small"))]
    expected = score(split, small)
    assert (expected.query_set, score(split, large).query_set) == ("small", "large")
    assert_same(score(split, table(small, "small")), expected)
    assert_same(score(split, table(large, "large"), queries="small"), expected)
    assert_same(score(split, large, queries="small"), expected)
    with pytest.raises(GosoError, match=f"{len(large) - len(small)} of the {len(large)} queries"):
        score(split, table(small, "small"), queries="large")


LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas with an index": lambda table: table.to_pandas().set_index("query_id"),
    "polars": pl.from_arrow,
    "polars text ids": lambda table: pl.from_arrow(table).cast({"query_id": pl.String}),
    "polars categories": lambda table: (
        pl.from_arrow(table).cast({"query_id": pl.String}).cast({"query_id": pl.Categorical})
    ),
    "datasets": lambda table: datasets.Dataset(pa.concat_tables([table, table])).select(range(len(table))[::-1]),
    "dict": lambda table: table.to_pydict(),
    "reader": lambda table: table.to_reader(40),
}


@pytest.mark.parametrize("shape", [wide_table, long_table])
@pytest.mark.parametrize("library", LIBRARIES)
def test_tables_of_other_libraries(tmp_path, plain, library, shape):
    scores = scores_for(plain)
    table, expected = LIBRARIES[library](shape(plain, scores)), score(plain, scores)
    assert_same(score(plain, table), expected)
    if write := getattr(table, "to_parquet", None) or getattr(table, "write_parquet", None):
        write(tmp_path / "saved.parquet")
        assert_same(score(plain, tmp_path / "saved.parquet"), expected)


def test_a_dataset_that_is_not_one_table(plain):
    table = datasets.Dataset(wide_table(plain, scores_for(plain)))
    for given in (datasets.DatasetDict(train=table), table.to_iterable_dataset()):
        with pytest.raises(GosoError, match="not one table"):
            score(plain, given)


@pytest.mark.parametrize(
    ("name", "arrow_type"),
    [
        *(("query_id", kind) for kind in (pa.uint64(), pa.float64(), pa.string(), pa.decimal128(20, 0))),
        *(("image_id", kind) for kind in (pa.int16(), pa.float32(), pa.large_string(), pa.decimal128(22, 2))),
        *(("score", kind) for kind in (pa.float16(), pa.float64(), pa.string(), pa.decimal128(18, 12))),
        *(
            ("scores", kind)
            for kind in (pa.list_(pa.float32(), 30), pa.large_list(pa.float64()), pa.list_(pa.float16()))
        ),
    ],
    ids=str,
)
def test_column_types(tmp_path, plain, name, arrow_type):
    scores = scores_for(plain)
    table = (wide_table if name == "scores" else long_table)(plain, scores)
    pq.write_table(with_column(table, name, table[name].cast(arrow_type)), tmp_path / "typed.parquet")
    assert_same(score(plain, tmp_path / "typed.parquet"), score(plain, scores))


def test_a_tensor_column_and_integer_scores(plain):
    scores = scores_for(plain).argsort()
    table = {"query_id": plain.query_ids(), "scores": pa.FixedShapeTensorArray.from_numpy_ndarray(scores)}
    assert_same(score(plain, table), score(plain, scores))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("query_id", lambda ids: ids.astype(np.float32), "rounded"),
        ("query_id", lambda ids: [f"{id_:.5E}" for id_ in ids], "as by a spreadsheet"),
        ("query_id", lambda ids: ids + 1, r"not in the split that was expected, custom \("),
        ("query_id", lambda ids: [None, *ids[1:]], "no query_id"),
        ("image_id", lambda ids: ids + 1000, "image id.* not in the split that was expected"),
        ("image_id", lambda ids: ids + 0.5, "whole numbers"),
        ("image_id", lambda ids: [decimal.Decimal(f"{id_}.5") for id_ in ids], "whole numbers"),
        ("image_id", lambda ids: [f"{id_}.jpg" for id_ in ids], "whole numbers"),
        ("score", lambda scores: ["high"] * len(scores), "must hold numbers.*high"),
        ("score", lambda scores: 2**60 + np.arange(len(scores)), "keeps apart"),
    ],
)
def test_columns_that_lose_something(plain, name, change, message):
    table = long_table(plain, scores_for(plain))
    with pytest.raises(GosoError, match=message):
        score(plain, with_column(table, name, pa.array(change(table[name].to_numpy()))))


@pytest.mark.parametrize("missing", ["error", "last"])
@pytest.mark.parametrize("null", [False, True])
@pytest.mark.parametrize("shape", ["wide", "matrix", "ranked", "shuffled"])
def test_nan_or_null_matters_only_for_a_judged_pair(split, shape, null, missing):
    def table(scores):
        flat = pa.array(scores.ravel(), from_pandas=null)
        if shape == "wide":
            return {"query_id": split.query_ids(), "scores": pa.FixedSizeListArray.from_arrays(flat, 30)}
        return ORDERS[shape](with_column(long_table(split, scores), "score", flat))

    judged = split.judged(split.query_ids())
    scores = np.where(judged, scores_for(split), np.nan)
    assert_same(score(split, table(scores), missing=missing), score(split, scores_for(split)))
    column = np.flatnonzero(judged[40])[2]
    scores[40, column] = np.nan
    with pytest.raises(GosoError, match=f"query {split.query_ids()[40]} and image {split.gallery_ids[column]} is NaN"):
        score(split, table(scores), missing=missing)


@pytest.mark.parametrize("order", ["matrix", "ranked", "shuffled"])
def test_a_pair_twice(plain, any_batching, order):
    table = long_table(plain, scores_for(plain))
    # The repeat takes its neighbour's place, so the number of rows is right.
    repeated = pa.concat_tables([table[:101], table[100:101], table[102:]])
    with pytest.raises(GosoError, match=f"query {plain.query_ids()[3]} and image {plain.gallery_ids[10]} has more"):
        score(plain, ORDERS[order](repeated), missing="last")


@pytest.mark.parametrize(("shape", "rows"), [(wide_table, 1), (long_table, 30)])
def test_a_query_twice_or_not_at_all(plain, any_batching, shape, rows):
    table, first = shape(plain, scores_for(plain)), plain.query_ids()[0]
    for repeated in ([table, table[:rows]], [table[:rows], table]):
        with pytest.raises(GosoError, match=f"{first} .*(twice|more than one row)"):
            score(plain, pa.concat_tables(repeated))
    for rest in (table[rows:], ORDERS["shuffled"](table[rows:])):
        with pytest.raises(GosoError, match=f"1 of the {len(plain.query_ids())} queries .* {first}"):
            score(plain, rest, missing="last")
    with pytest.raises(GosoError, match="have no scores"):
        score(plain, table[:0])


@pytest.mark.parametrize(("last", "count"), [(None, 0), ([0.0] * 29, 29)])
def test_a_list_of_the_wrong_length_names_the_expected_split(plain, last, count):
    table = {"query_id": plain.query_ids(), "scores": [*scores_for(plain).tolist()[:-1], last]}
    with pytest.raises(GosoError, match=f"{plain.query_ids()[-1]} has {count} scores.*{plain.fingerprint[:12]}"):
        score(plain, table)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["query", "scores"], "It needs"),
        (["query_id", "image_id", "score", "scores"], "only one of"),
        (["query_id", "image_id", "score", "Score"], "more than one score column"),
        (["query_id", "scores"], "list of numbers"),
    ],
)
def test_columns_that_make_no_shape(plain, columns, message):
    with pytest.raises(GosoError, match=message):
        score(plain, dict.fromkeys(columns, plain.query_ids()))


@pytest.mark.parametrize("shape", [wide_table, long_table])
def test_a_folder_of_shards_as_spark_writes_it(tmp_path, plain, shape):
    scores = scores_for(plain)
    table = shape(plain, scores)
    table = table.rename_columns([name.upper() for name in table.column_names]).append_column("run", table[0])
    for number, shard in enumerate([table[47:], table[:0], table[:47]]):
        pq.write_table(shard, tmp_path / f"part-{number}.snappy.parquet")
    for name in ("_SUCCESS", ".part-0.snappy.parquet.crc", "notes.txt"):
        (tmp_path / name).write_text("not data")
    assert_same(score(plain, tmp_path), score(plain, scores))


def test_files_and_folders_that_cannot_be_read(tmp_path, plain):
    def assert_fails(path, message):
        with pytest.raises(GosoError, match=message):
            score(plain, path)

    assert_fails(tmp_path, "holds no Parquet")
    assert_fails(tmp_path / "a.parquet", "does not exist")
    pq.write_table(wide_table(plain, scores_for(plain)), tmp_path / "a.parquet")
    pq.write_table(long_table(plain, scores_for(plain)), tmp_path / "b.parquet")
    assert_fails(tmp_path, "different shapes")
    (tmp_path / "b.parquet").write_bytes((tmp_path / "b.parquet").read_bytes()[:-9])
    assert_fails(tmp_path, r"b\.parquet cannot be read")


def test_one_huge_row_group_is_streamed(tmp_path, toy, monkeypatch):
    class Watching(Scorer):
        def add_block(self, queries, scores, nan_is_absent=False):
            held.append(pa.total_allocated_bytes() - before)

    scores = np.random.default_rng(0).random(200 * 312 * 160)
    table = pa.table(
        [np.tile(toy.query_ids(), 200), pa.FixedSizeListArray.from_arrays(scores, 160)], ["query_id", "scores"]
    )
    pq.write_table(table, tmp_path / "huge.parquet", use_dictionary=False, compression="none")
    assert pq.read_metadata(tmp_path / "huge.parquet").num_row_groups == 1
    monkeypatch.setattr("goso_bench.scoring.scorer.BLOCK_CELLS", 1 << 15)
    held, before = [], pa.total_allocated_bytes()
    Predictions(tmp_path / "huge.parquet").feed(lambda: Watching(toy))
    assert max(held) < scores.nbytes / 4


def test_a_shuffled_table_is_read_once_however_many_bands_it_fills(plain, monkeypatch):
    def counting(self, names, rows):
        for batch in batches(self, names, 100):
            read.append(len(batch))
            yield batch

    batches, read, scores = Predictions._batches, [], scores_for(plain)
    monkeypatch.setattr(Predictions, "_batches", counting)
    monkeypatch.setattr(long, "BAND_BYTES", 30 * 4 * 7)
    assert_same(score(plain, ORDERS["shuffled"](long_table(plain, scores))), score(plain, scores))
    assert sum(read) == scores.size + 100  # The first batch shows that it is shuffled.


def test_no_room_to_sort_a_shuffled_table(plain, monkeypatch, tmp_path):
    monkeypatch.setattr(long, "BAND_BYTES", 30 * 4 * 7)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(GosoError, match=r"cannot be sorted in .*gone.*TMPDIR"):
        score(plain, ORDERS["shuffled"](long_table(plain, scores_for(plain))))


def test_long_lists_are_read_in_smaller_batches_and_longer_ones_not_at_all(tmp_path, plain, monkeypatch):
    pq.write_table(wide_table(plain, scores_for(plain)), tmp_path / "run.parquet")
    monkeypatch.setattr(sources, "MAX_LIST_LENGTH", 60)
    (source,) = sources.open_sources(tmp_path / "run.parquet", [["query_id", "scores"]])
    assert max(map(len, source.read(["scores"], 1000))) == 2
    monkeypatch.setattr(sources, "MAX_LIST_LENGTH", 29)
    with pytest.raises(GosoError, match="lists of 30 numbers"):
        score(plain, tmp_path / "run.parquet")


def test_a_changed_score_is_caught_by_the_files_own_checksum(tmp_path, plain):
    path, scores = tmp_path / "run.parquet", scores_for(plain)
    pq.write_table(wide_table(plain, scores), path, compression="none", use_dictionary=False, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(scores[0].tobytes(), scores[1].tobytes()))
    with pytest.raises(GosoError, match="checksum"):
        score(plain, path)
