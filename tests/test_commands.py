"""`build-splits`, `score`, `qrels` and `demo` as a user runs them."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import goso_bench
from tests.generated import (
    annotation_file,
    assert_refused,
    build_custom,
    long_table,
    run_python,
    scores_for,
    wide_table,
    write_json,
)


@pytest.fixture
def split(tmp_path, monkeypatch):
    """In ./splits, with its predictions in ./run.parquet."""
    monkeypatch.chdir(tmp_path)
    built = build_custom(tmp_path, annotation_file(boxes=120, names={1: "=1+1", 2: "\x1b[2Jcat", 3: "猫", 4: "dog"}))
    pq.write_table(wide_table(built, scores_for(built)), "run.parquet")
    return built


def test_demo_beats_chance(tmp_path, cli):
    printed = cli("demo", "--out", tmp_path).stdout
    low, chance = re.search(r"^all +\d+ +\S+ \[ *(\S+), +\S+\] +(\S+)", printed, re.MULTILINE).groups()
    assert float(low) > float(chance) and "NOT OFFICIAL" in printed


def test_build_names_the_split_its_standing_and_its_classes_without_queries(split, cli):
    file = annotation_file()
    file["categories"].append({"id": 99, "name": "never seen"})
    write_json(Path("more.json"), file)
    printed = cli("build-splits", "custom", "--test", "more.json", "--name", "more", "--images", "none").stdout
    assert all(
        words in printed for words in (goso_bench.Split("splits/more").fingerprint, "NOT OFFICIAL", "never seen")
    )
    assert "not an official split" in Path("splits/more/README.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["custom"], "--test"),
        (["custom", "--test", "test.json", "--unknown", "dgo"], "'dog'"),
        (["custom", "--test", "test.json", "--train", "test.json"], "both list"),
        (["toy", "--unknown", "dog"], "for `custom`"),
        (["toy", "--name", "../up"], "cannot name"),
        (["toy", "--images", "none", "--out", "test.json/below"], "test.json"),
        (["--root", "."], "instances_val2017.json"),
    ],
)
def test_bad_build_options(split, cli, arguments, message):
    assert_refused(cli("build-splits", *arguments), message)


def test_json_is_one_object_with_the_apis_figures(split, cli):
    printed = json.loads(cli("score", "run.parquet", "--json").stdout)
    expected = goso_bench.score(split, scores_for(split))
    assert (printed["fingerprint"], printed["official"], printed["query_set"]) == (split.fingerprint, False, "large")
    assert list(printed["metrics"]) == ["all", "known", "unknown", "large", "medium", "small"]
    assert [printed["metrics"]["all"][name] for name in ("map", "r_at_k", "auroc", "queries")] == [
        *expected.metrics["all"].values(),
        len(split.query_ids()),
    ]
    options = json.loads(cli("score", "run.parquet", "--json", "--queries", "small", "--negatives", "all").stdout)
    assert (options["query_set"], options["negatives"]) == ("small", "all")


def test_the_table_and_the_files_keep_users_text_as_text(split, cli):
    printed = cli("score", "run.parquet", "--per-class", "--output", "out").stdout
    expected = goso_bench.score(split, scores_for(split))
    assert re.search(rf"\nall +{len(split.query_ids())} +{100 * expected.metrics['all'].map:.1f} ", printed)
    assert "NOT OFFICIAL" in printed and "\\x1b[2Jcat" in printed
    assert Path("out/result.json").read_text() == cli("score", "run.parquet", "--json").stdout
    classes, queries = (
        list(csv.DictReader(Path(f"out/per_{name}.csv").read_text().splitlines())) for name in ("class", "query")
    )
    assert [(row["category"], row["official"]) for row in classes[::2]] == [("'=1+1", "False"), ("猫", "False")]
    assert [float(row["map"]) for row in queries] == expected.per_query["map"].to_pylist()


def test_a_message_keeps_users_text_as_text(split, cli):
    file = annotation_file()
    file["images"][0]["file_name"] = "\x1b]0;title\x07.jpg"
    assert_refused(cli("build-splits", "custom", "--test", write_json(Path("odd.json"), file)), "\\x1b]0;title\\x07")


def test_the_split_is_found_by_its_query_ids(split, cli, tmp_path):
    file = json.loads(Path("test.json").read_bytes())
    other = build_custom(tmp_path, file, name="other", seed=1)
    pq.write_table(long_table(other, scores_for(other, "small"), "small"), "other.parquet")
    assert json.loads(cli("score", "run.parquet", "--json").stdout)["split"] == "custom"
    assert json.loads(cli("score", "other.parquet", "--json").stdout)["split"] == "other"
    assert_refused(cli("score", "other.parquet", "--split", split.folder), "split that was expected", split)

    pq.write_table(pq.read_table("run.parquet")[1:], "part.parquet")
    assert_refused(cli("score", "part.parquet"), "No split", "splits/custom", "splits/other")
    build_custom(tmp_path, file, name="twin", unknown=["dog"])
    assert_refused(cli("score", "run.parquet"), "Several splits", "splits/custom", "splits/twin")
    Path("splits").rename("gone")
    assert_refused(cli("score", "run.parquet"), "no split under ./splits", "--split")


def test_embedding_files(split, cli, tmp_path):
    build_custom(tmp_path, annotation_file(), name="other", seed=1)
    sides = {"query_id": split.query_ids(), "image_id": split.gallery_ids}
    vectors = [np.random.default_rng(len(ids)).random((len(ids), 4)) for ids in sides.values()]
    for (name, ids), side in zip(sides.items(), vectors, strict=True):
        pq.write_table(pyarrow.table({name: ids, "embedding": list(side)}), name)
    printed = json.loads(cli("score", "--embeddings", *sides, "--json").stdout)
    assert printed["metrics"]["all"]["map"] == goso_bench.score_embeddings(split, *vectors).metrics["all"].map
    assert cli("score").exit_code == cli("score", "run.parquet", "--embeddings", *sides).exit_code == 2


def test_commands_import_no_heavy_library(split):
    table = long_table(split, scores_for(split))
    sources = ~split.judged(split.query_ids()).ravel()
    with_nulls = table.set_column(2, "score", pyarrow.array(scores_for(split).ravel(), mask=sources))
    pq.write_table(
        with_nulls.set_column(0, "query_id", table[0].cast("double", safe=False)).sort_by("image_id"), "long.parquet"
    )
    pyarrow.csv.write_csv(with_nulls, "run.csv")
    Path("run.trec").write_text("".join("{} Q0 {} 1 {} x\n".format(*row.values()) for row in table.to_pylist()))
    code = """
import sys
from goso_bench.cli import main
assert "numpy" not in sys.modules, "--help would be slow"
main("build-splits custom --test test.json --images none --out again".split(), standalone_mode=False)
assert "pyarrow.compute" not in sys.modules, "a small build would take a tenth longer"
for command in sys.argv[1:]:
    main(command.split(), standalone_mode=False)
    heavy = {"torch", "pandas", "scipy", "datasets", "matplotlib", "jinja2", "goso_models"} & set(sys.modules)
    assert not heavy, (command, heavy)
"""
    commands = [f"score {name} --output out" for name in ("run.parquet", "long.parquet", "run.csv", "run.trec")]
    outcome = run_python(code, *commands, "demo")
    assert outcome.returncode == 0, outcome.stderr
    assert outcome.stdout.count("NOT OFFICIAL") == 6
