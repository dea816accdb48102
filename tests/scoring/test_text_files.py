"""CSV, TSV and TREC files as people and spreadsheets save them."""

import numpy as np
import pyarrow as pa
import pytest

from goso_bench import GosoError, score
from goso_bench.scoring import text as text_files
from tests.generated import assert_same, long_table, scores_for

CSV = "query_id,image_id,score\n", "{},{},{}\n"
TREC = "", "{} Q0 {} 1 {} tag\n"
LAYOUTS = {
    "csv": CSV,
    "tsv": ("query_id\timage_id\tscore\n", "{}\t{}\t{}\n"),
    "spaces": ("query_id image_id score\n", "{} {} {}\n"),
    "bars": ("query-id|image-id|score\n", "{}|{}|{}\n"),
    "trec": TREC,
    "trec with tabs and padding": ("\ufeff\n", " {}\t0\t{}   9\t{} tag \r\n\r\n"),
    "excel": ("\ufeffQuery ID;Image ID;Score\r\n", "{};{};{}\r\n"),
    "old mac": ("query_id,image_id,score\r", "{},{},{}\r"),
    "quoted": ('"query_id","image_id","score"\n', '"{}","{}","{}"\n'),
    "padded": ("query_id, image_id, score \n", "{}, {}, {} \n"),
    "padded and quoted": ('"query_id", "image_id", "score"\n', "{}, {}, {}\n"),
    "pandas index, other order": (",score,note,IMAGE_ID,query_id\n", '7,{2},"a,\nb",{1}.0,{0}.0\n'),
    "title and empty rows": ("Score of each pair,,\n\n,,\nquery_id,image_id,score\n", "{},{},{}\n,,\n  \n"),
    "zero-padded ids, exponents": (CSV[0], "{},{:012},{:+.6E}\n"),
}


def text_of(split, scores, layout):
    header, line = layout
    return header + "".join(line.format(*row.values()) for row in long_table(split, scores).to_pylist())


def scored(split, path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return score(split, path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, plain, layout):
    scores = scores_for(plain)
    scores[:, :2] = np.inf, -np.inf
    assert_same(scored(plain, tmp_path / "run", text_of(plain, scores, LAYOUTS[layout])), score(plain, scores))


@pytest.mark.parametrize("layout", [CSV, TREC])
@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".zst", ".lz4"])
def test_compressed_files_in_many_blocks(tmp_path, federated, any_batching, layout, suffix):
    scores = np.where(federated.judged(federated.query_ids()), scores_for(federated), np.nan)
    path = tmp_path / f"run.csv{suffix}"
    with pa.output_stream(path) as compressing:
        compressing.write(text_of(federated, scores, layout).encode())
    assert_same(score(federated, path), score(federated, scores))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(GosoError, match="cannot be read"):
        score(federated, path)


def test_decimal_commas(tmp_path, plain):
    scores = scores_for(plain)
    text = text_of(plain, scores, LAYOUTS["excel"]).replace(".", ",")
    assert_same(scored(plain, tmp_path / "run.csv", text), score(plain, scores))
    with pytest.raises(GosoError, match="one way"):
        scored(plain, tmp_path / "run.csv", text + "1;1;0.5\n")


def test_thousands_points_are_refused_wherever_the_first_smaller_score_stands(tmp_path, plain, any_batching):
    scores = 1000 + scores_for(plain).argsort() * 37
    layout = "query_id;image_id;score\n", "{};{};{:,}\n"
    all_grouped = text_of(plain, scores, layout).replace(",", ".")
    assert_same(scored(plain, tmp_path / "run.csv", all_grouped), score(plain, scores))
    scores[-1, -1] = 999
    with pytest.raises(GosoError, match="decimals or thousands"):
        scored(plain, tmp_path / "run.csv", text_of(plain, scores, layout).replace(",", "."))


def test_three_decimals_beside_whole_scores_are_no_thousands(tmp_path, plain):
    scores = 1 + scores_for(plain).argsort() / 8
    text = text_of(plain, scores, (CSV[0], "{},{},{:g}\n"))
    assert ",1.125\n" in text and ",2\n" in text
    assert_same(scored(plain, tmp_path / "run.csv", text), score(plain, scores))


@pytest.mark.parametrize(
    ("start", "filling", "message"),
    [
        (CSV[0], "\n", "no scores below its header"),
        (CSV[0] + "{},0,1\n", "\n", "bytes for each row"),
        ("{} Q0 0 1 1 tag\n", " \n", "bytes for each row"),
        (CSV[0], "{},0,1\n", "far more rows"),
        (CSV[0] + "{},0,1", "0", "line of more than"),
    ],
    ids=["nothing", "empty lines", "empty TREC lines", "one row over and over", "one endless line"],
)
def test_a_small_file_that_unpacks_to_much_is_refused_before_its_end(
    tmp_path, plain, monkeypatch, start, filling, message
):
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 1 << 16)
    start, filling = (part.format(plain.query_ids()[0]).encode() for part in (start, filling))
    path = tmp_path / "run.csv.zst"
    with pa.output_stream(path) as compressing:
        compressing.write(start + filling * ((16 << 20) // len(filling)))
    path.write_bytes(path.read_bytes()[:-9])  # Reading to the end would give another message.
    with pytest.raises(GosoError, match=message):
        score(plain, path)


def test_another_encoding_in_an_extra_column(tmp_path, plain):
    text = text_of(plain, scores_for(plain), ("query_id,image_id,score,modèle\n", "{},{},{},été\n"))
    assert_same(scored(plain, tmp_path / "run.csv", text, "cp1252"), score(plain, scores_for(plain)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "header row"),
        ("1,2,0.5\n", "header row"),
        ("query_id,image_id,score\n".encode("utf-16").decode("latin-1"), "UTF-8"),
        ("query_id,image_id,distance\n", "It needs"),
        ("query_id,image_id,score\n", "no scores below its header"),
        ("query_id,scores\n1,[0.5]\n", "cannot hold lists"),
        ("query_id,image_id,score\n1,2,0,5\n", "1,2,0,5"),
        ("query_id,image_id,score\n1,2,high\n", "'high'"),
        ("query_id,image_id,score\n,2,0.5\n", "no query_id"),
        ("query_id;image_id;score\n1;2;1,234\n", "decimals or thousands"),
        ("query_id;image_id;score\n1;2;1.234\n1;3;987\n", "'1.234' may mark decimals or thousands"),
        ("query_id,image_id,score\nTotal,5,0.5\n", "'Total'.*no row of totals"),
        ("1 Q0 2 1 0.5 tag\n1 Q0 3 2 0.4\n", "'1 Q0 3 2 0.4' does not have six"),
    ],
)
def test_text_that_cannot_be_scored(tmp_path, plain, text, message):
    with pytest.raises(GosoError, match=message):
        scored(plain, tmp_path / "run.csv", text, "latin-1")
