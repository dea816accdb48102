import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import goso_bench
from goso_bench import GosoError
from goso_bench.leaderboard import check, entry_from_results, load_entries
from goso_bench.splits.rules import CROWD_ONLY
from goso_models.reproduce import jobs
from goso_models.reproduce.api import Reproduction
from goso_models.reproduce.claims import judge_claims
from goso_models.reproduce.plan import Row, plan_path, read_plan
from goso_models.reproduce.results import read_results
from goso_models.reproduce.tables import write_tables
from goso_models.reproduce.tuning import read_tuned

PROJECT = Path(__file__).parents[2]

PLAN = """
queries = "small"
recipe = "small"
settings = { epochs = 1, image_size = 48 }

[backbones]
"=Tiny_&" = { name = "test_vit", checkpoint = "tiny.safetensors" }
Absent = { name = "resnet50", checkpoint = "moco.pth.tar" }

[tuning]
default = [{ learning_rate = 1e-6 }, { learning_rate = 3e-3 }]

[tables.1-coco]
title = "COCO"
rows = [{ backbones = ["=Tiny_&", "Absent"], methods = ["frozen", "sea"] }]

[tables.2-lvis]
title = "LVIS"
split = "lvis"
rows = [{ backbones = ["=Tiny_&"], methods = ["frozen", "ft", "tfa", "sea"] }]

[tables.5-osf]
title = "OSF"
rows = [
    { backbones = ["=Tiny_&"], methods = ["sea"], osf = false },
    { backbones = ["=Tiny_&"], methods = ["sea"], seeds = 2 },
]
"""


@pytest.fixture
def plan(tiny, tmp_path):
    """The plan's and its checkpoints' arguments."""
    (tmp_path / "plan.toml").write_text(PLAN)
    return tmp_path / "plan.toml", "--checkpoints", tiny["checkpoint"].parent


def test_an_interrupted_reproduction_repeats_no_job_and_writes_every_table(
    models_cli, plan, toy, toy_files, monkeypatch, tmp_path
):
    toy_files.federate(every=4)
    for image in toy_files.train["images"]:
        image["neg_category_ids"] = [id_ for id_ in range(1, 13) if (id_ + image["id"]) % 3 == 0]
    out, started, execute = tmp_path / "out", [], jobs.Job.execute
    command = ["reproduce", *plan, "--coco", toy.folder, "--lvis", toy_files.build("federated").folder, "--out", out]

    def interrupted_at_the_fourth(job, runtime):
        started.append(str(job))
        if len(started) == 4:
            raise KeyboardInterrupt
        execute(job, runtime)

    monkeypatch.setattr(jobs.Job, "execute", interrupted_at_the_fourth)
    assert models_cli(*command).exit_code == 1
    listed = models_cli(*command, "--dry-run").stdout
    assert listed.count(" done ") == 3 and "all 8 jobs" in listed and len(started) == 4
    for _ in range(2):
        assert models_cli(*command).exit_code == 0
        assert len(started) == 9 and len(set(started)) == 8
    # The row without OSF took the run of the row with it.
    assert len(list((out / "runs").iterdir())) == 5

    assert len(load_entries(out / "leaderboard")) == 7 and not check(out / "leaderboard")
    with (out / "tables/2-lvis.csv").open() as file:
        rows = {row["method"]: row for row in csv.DictReader(file)}
    assert list(rows) == ["frozen", "ft", "tfa", "sea"] and rows["sea"]["backbone"] == "'=Tiny_&"
    assert float(rows["sea"]["parameters, M"]) > float(rows["frozen"]["parameters, M"])
    federated = out.glob("predictions/tfa-*.parquet")
    scored = goso_bench.score(command[-3], *federated)
    assert rows["tfa"]["AUROC unknown"] == f"{100 * scored.metrics['unknown'].auroc:.1f}"
    assert r"=Tiny\_\&" in (out / "tables/5-osf.tex").read_text()
    page = (out / "tables/README.md").read_text()
    assert "NOT OFFICIAL" in page and "Not run on Absent" in page and "OSF helps unknown classes" in page


def test_tuning_picks_the_best_trial_on_validation_and_refuses_test_splits(
    models_cli, plan, toy, toy_validation, tmp_path
):
    assert "nobody tunes on those" in models_cli("tune", *plan, "--split", toy.folder, "--out", tmp_path).stderr
    assert models_cli("tune", *plan, "--split", toy_validation.folder, "--out", tmp_path, "--jobs", 2).exit_code == 0
    choices = {
        choice["row"]["method"]: choice["trials"]
        for choice in json.loads((tmp_path / "tuned.json").read_text())["choices"]
    }
    assert {method: len(trials) for method, trials in choices.items()} == {"frozen": 1, "sea": 2, "ft": 2, "tfa": 2}
    best = max(choices["sea"], key=lambda trial: trial["map"])["settings"]["learning_rate"]
    planned = Reproduction(
        str(plan[0]), {"coco": toy.folder}, tmp_path, checkpoints=plan[2], tuned=tmp_path / "tuned.json"
    )
    assert [job.settings.learning_rate for job in planned.jobs if job.settings] == [best] * 3


def test_claims_are_judged_by_the_paired_difference(toy):
    positive = toy.truth.labels[toy.truth.crops.classes] >= CROWD_ONLY

    def entry(skill, seed):
        scores = np.random.default_rng(seed).normal(size=positive.shape) + skill * positive
        return entry_from_results(goso_bench.score(toy, scores), "any")

    skills = {"sea": 1.0, "sa": 2.0, "aaf": 0.5, "tfa": 1.0}
    entries = {Row("coco", "Swin-B", method): entry(skill, seed) for seed, (method, skill) in enumerate(skills.items())}
    findings = judge_claims(read_plan(plan_path("paper")), entries, "coco")
    verdicts = {"SEA beats SA": "contradicted", "SA beats AAF": "supported", "SEA-Net beats TFA": "inconclusive"}
    assert {finding.claim: finding.verdict for finding in findings} == verdicts
    sea, sa = (entries[Row("coco", "Swin-B", method)].overall.map for method in ("sea", "sa"))
    assert findings[0].difference.difference == pytest.approx(sea - sa, abs=1e-7)


def test_the_full_scale_plan_has_the_papers_head_and_recipe(toy, tmp_path):
    planned = Reproduction("paper", {"coco": toy.folder, "lvis": toy.folder}, tmp_path)
    trained = [job.settings for job in planned.jobs if job.settings]
    assert len(planned.plan.tables) == 5 and len(planned.jobs) == 2 * 4 * 4 + 2 + 3 + 2
    assert {(each.head, each.epochs, each.peak_learning_rate) for each in trained} == {("paper", 10, 5e-4)}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"=Tiny_&", "Absent"]', '"Tinny"]', "A backbone in"),
        ('"frozen", "sea"]', '"seanet"]', "no method 'seanet'"),
        ('"test_vit"', '"test_vitt"', "no backbone named"),
        ("epochs = 1", "epoch = 1", "Did you mean epochs"),
        ("epochs = 1", "seed = 1", "seed among its settings"),
        ("[tables.1-coco]", '[tables."../1"]', "is not a plan"),
        ("[tuning]", "[tuning]\nft = [{ epochs = 2 }]", "as many trials for every method"),
    ],
)
def test_a_wrong_plan_is_refused_before_any_job(old, new, message, plan, toy, tmp_path):
    plan[0].write_text(PLAN.replace(old, new))
    with pytest.raises(GosoError, match=message):
        Reproduction(str(plan[0]), {"coco": toy.folder}, tmp_path, checkpoints=plan[2])


def test_the_published_tables_regenerate_from_the_committed_entries(tmp_path):
    published = PROJECT / "docs/results"
    shutil.copy(published / "results.json", tmp_path)
    write_tables(published / "results.json", PROJECT / "leaderboard", tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        path.name: path.read_text() for path in published.iterdir()
    }


def test_the_published_entries_used_the_committed_settings():
    tuned = read_tuned(plan_path("sample").with_name("sample-tuned.json"))
    assert all("-val" in split for split in tuned.splits)
    assert {len(choice.trials) for choice in tuned.choices if choice.row.method != "frozen"} == {4}
    for row, entry in read_results(PROJECT / "docs/results/results.json").entries(PROJECT / "leaderboard").items():
        if row.method != "frozen":
            assert all(
                f"--learning-rate {tuned.settings_for(row)['learning_rate']} " in run.command for run in entry.runs
            )
