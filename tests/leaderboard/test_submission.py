import hashlib
import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import goso_bench
from goso_bench.baselines import random_scores
from goso_bench.leaderboard import check, load_entries, submit
from goso_bench.local_paths import command_without_local_paths


def test_an_entry_holds_what_score_gives_and_fits_the_published_schema(run, predictions, toy, board):
    path = predictions()
    assert "NOT OFFICIAL" in run("submit", path, "--name", "Mine")
    result = goso_bench.score(toy, path)
    (entry,) = load_entries(board)
    assert (entry.metrics, entry.target_sizes) == (result.metrics, result.target_sizes)
    assert entry.runs[0].predictions_sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    published = json.loads((board / "leaderboard.json").read_bytes())["boards"][0]["entries"][0]
    assert published["metrics"]["all"]["map"] == result.metrics["all"].map
    assert (published["description"], published["standing"]) == ({}, "self-reported")

    stored, schema = (json.loads(next(board.rglob(name)).read_bytes()) for name in ("mine-*", "entry.schema.json"))
    jsonschema.validate(stored, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(stored | {"description": {"code_url": "javascript:alert(1)"}}, schema)


def test_a_described_file_is_enough_and_options_override_it(cli, predictions, toy, tmp_path, monkeypatch):
    shutil.copytree(toy.folder, tmp_path / "splits/toy")
    monkeypatch.chdir(tmp_path)
    path = predictions(
        name="Net", backbone="r50", rerank_top_k=50, gallery_images_seen_in_training=7, uses_class_names=True
    )
    shown = cli("submit", path).stdout
    assert "trained on 7 gallery images; re-ranks top 50; uses class names" in shown
    cli("submit", path, "--replace", "--backbone", "r18", "--no-class-names", "--gallery-images-seen-in-training", 0)
    (entry,) = load_entries()
    declared = entry.description
    assert (entry.name, declared.backbone, declared.uses_class_names) == ("Net", "r18", False)
    assert (declared.rerank_top_k, declared.gallery_images_seen_in_training) == (50, 7)


def test_seeds_are_averaged_with_their_spread(predictions, toy, board):
    paths = [predictions(noise=seed, name="Net", seed=seed, command=f"train --seed {seed}") for seed in range(3)]
    entry = submit(paths, split=toy, leaderboard=board).entry
    values = [goso_bench.score(toy, path).per_query.filter(pc.field("known")).column("auroc") for path in paths]
    means = [np.mean(column) for column in values]
    assert entry.metrics["known"].auroc == pytest.approx(statistics.mean(means), abs=1e-12)
    assert entry.spread["known"].auroc == pytest.approx(np.std(means, ddof=1), abs=1e-12)
    assert [run.command for run in entry.runs] == [f"train --seed {seed}" for seed in range(3)]
    assert check(board) == []


def test_files_that_are_not_seeds_of_one_method_are_refused(run, predictions, board):
    first = predictions(name="Net", backbone="r50", seed=0)
    for second, message in [
        (first, "same predictions"),
        (predictions(name="Net", backbone="r50", seed=1), "same predictions"),
        (predictions(noise=1, name="Net", backbone="vit", seed=1), "`backbone` differs"),
        (predictions(noise=1, name="Other", backbone="r50", seed=1), "`name` differs"),
        (predictions(noise=1, name="Net", backbone="r50", seed=1, rerank_top_k=9), "`rerank_top_k` differs"),
        (predictions(noise=1, name="Net", backbone="r50", seed=0), "different seeds"),
        (predictions(noise=1, queries="large", name="Net", backbone="r50", seed=1), "query set"),
    ]:
        run("submit", first, second, fails=message)
    assert not board.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--name"),
        (["--name", "  "], "--name"),
        (["--name", "a\x1b[2J"], "printable"),
        (["--name", "a" * 201], "200"),
        (["--name", "a", "--code-url", "javascript:alert(1)"], "http://"),
        (["--name", "a", "--predictions-url", "file:///tmp/p"], "http://"),
        (["--name", "a", "--weights-url", "https://me:secret@example.org/w"], "password"),
        (["--name", "a", "--parameters", 10**30], "parameters"),
    ],
)
def test_bad_options_write_nothing(run, predictions, board, options, message):
    run("submit", predictions(), *options, fails=message)
    assert not board.exists()


def test_a_name_or_its_predictions_are_replaced_only_when_asked(run, predictions, board):
    weak, strong = predictions(0.5), predictions(2)
    run("submit", weak, "--name", "My Net")
    (before,) = load_entries(board)
    run("submit", strong, "--name", "my  net", fails="--replace")
    run("submit", weak, "--name", "Again", fails="already on this board")
    assert load_entries(board) == [before]
    run("submit", strong, "--name", "my net", "--replace")
    run("submit", strong, "--name", "Renamed", "--replace")
    (after,) = load_entries(board)
    assert after.name == "Renamed" and after.overall.map > before.overall.map
    assert check(board) == []


def test_a_name_cannot_steer_the_path(predictions, toy, board):
    names = ["../../up", "/up", "..\\up", "up", "CON", "..", "模型"]
    paths = {submit(predictions(noise=n), name, split=toy, leaderboard=board).path for n, name in enumerate(names)}
    assert len(paths) == len(names)
    assert {path.resolve().parent.parent for path in paths} == {board.resolve() / "entries"}
    assert {entry.name for entry in load_entries(board)} == set(names)


def test_simultaneous_submissions_lose_none(predictions, toy, board):
    command = [sys.executable, "-m", "goso_bench", "submit", "--split", toy.folder, "--leaderboard", board]
    arguments = [[predictions(noise=n), "--name", name] for n, name in enumerate(["A", "B", "B"])]
    processes = [subprocess.Popen(command + more, stdout=subprocess.DEVNULL) for more in arguments]
    assert sorted(process.wait() for process in processes) == [0, 0, 1]
    assert sorted(entry.name for entry in load_entries(board)) == ["A", "B"]
    assert check(board) == []


def test_someone_elses_page_is_not_overwritten(run, predictions, board):
    board.mkdir()
    (board / "index.html").write_text("my site")
    run("submit", predictions(), "--name", "A", fails="not a leaderboard")
    assert (board / "index.html").read_text() == "my site"


def test_a_folder_of_shards_is_one_run(run, predictions, tmp_path):
    table, shards = pq.read_table(predictions()), tmp_path / "shards"
    shards.mkdir()
    pq.write_table(table[:50], shards / "a.parquet")
    pq.write_table(table[50:], shards / "b.parquet")
    run("submit", shards, "--name", "A")
    (shards / "a.parquet").rename(shards / "c.parquet")
    assert "rescored" in run("leaderboard", "verify", "A", shards)


@pytest.mark.parametrize(
    ("given", "published"),
    [
        ("/home/ann/env/bin/predict --split=/data/ann/coco ~/runs/a", "predict --split=coco a"),
        ("predict '/home/ann b/my run' --root ../ann/data", "predict 'my run' --root data"),
        (r"predict C:\Users\ann\run --weights local-dir:/home/ann/w/", "predict run --weights local-dir:w"),
        ("predict /dev/shm/ann/run", "predict run"),
        ("predict {cwd}/runs/a --cache {home}", "predict runs/a --cache ~"),
        ("predict runs/a hf-hub:timm/vit https://example.org/a/b ViT-B/16 a / b > /dev/null", None),
    ],
)
def test_local_paths_are_not_published(given, published, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command_without_local_paths(given.format(cwd=Path.cwd(), home=Path.home())) == (published or given)


def test_a_files_local_paths_reach_no_published_file(run, predictions, board):
    run("submit", predictions(name="A", command="predict /home/ann/run", backbone="/home/lee ann/weights"))
    assert not any(b"ann/" in path.read_bytes() for path in board.rglob("*") if path.is_file())
    assert load_entries(board)[0].runs[0].command == "predict run"


def test_chance_is_the_random_baseline(cli, toy, tmp_path, monkeypatch):
    monkeypatch.setattr("goso_bench.leaderboard.chance._BLOCK_ROWS", 100)
    cli("chance", "--split", toy.folder, "--seed", 3, "--out", tmp_path / "c.parquet")
    written = np.stack(pq.read_table(tmp_path / "c.parquet")["scores"].to_numpy())
    assert np.array_equal(written, random_scores(toy, seed=3))


@pytest.mark.parametrize(("skill", "auroc"), [(100, 1), (-100, 0), (None, 0.5)])
def test_perfect_inverted_and_constant_scores_are_in_range(toy, scores, tmp_path, board, skill, auroc):
    goso_bench.write_predictions(tmp_path / "p.parquet", toy, scores(skill) if skill else 0 * scores())
    assert submit(tmp_path / "p.parquet", "A", split=toy, leaderboard=board).entry.overall.auroc == auroc
    assert check(board) == []


def test_top_k_predictions_say_so_and_verify_with_their_own_options(run, toy, scores, tmp_path):
    matrix, ids = scores(queries="large"), toy.query_ids()
    lines = [
        f"{query},{toy.gallery_ids[column]},{row[column]}"
        for query, row in zip(ids, matrix, strict=True)
        for column in np.argsort(-row)[:10]
    ]
    path = tmp_path / "top.csv"
    path.write_text("\n".join(["query_id,image_id,score", *lines]))
    options = ["--missing", "last", "--queries", "small", "--negatives", "all"]
    assert "absent pairs ranked last" in run("submit", path, "--name", "A", *options)
    assert "rescored" in run("leaderboard", "verify", "A", path)
