import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import goso_bench
from goso_bench import GosoError
from goso_bench.leaderboard import check, entry_from_results, load_entries
from goso_bench.splits.rules import CROWD_ONLY
from goso_models.reproduce import jobs
from goso_models.reproduce.api import Reproduction
from goso_models.reproduce.choices import read_tuned
from goso_models.reproduce.claims import judge_claims
from goso_models.reproduce.plan import Row, plan_path, read_plan
from goso_models.reproduce.results import read_results
from goso_models.reproduce.tuning import tune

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

    assert (
        models_cli("tables", out / "results.json", "--leaderboard", out / "leaderboard", "--out", tmp_path).exit_code
        == 0
    )
    assert (tmp_path / "README.md").read_text() == page
    assert models_cli("reproduce", *plan, "--coco", toy.folder, "--out", out).exit_code == 0
    assert "### LVIS\n\n|" in (out / "tables/README.md").read_text()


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
    assert [job.settings.learning_rate for job in planned.jobs if job.trained] == [best] * 3
    plan[0].write_text(PLAN.replace("epochs = 1", "epochs = 2"))
    with pytest.raises(GosoError, match="was not tuned as this plan has it"):
        Reproduction(str(plan[0]), {"coco": toy.folder}, tmp_path, checkpoints=plan[2], tuned=tmp_path / "tuned.json")


def test_a_plan_can_tune_each_method_on_one_backbone_for_all(plan, toy, toy_validation, tmp_path):
    shutil.copy(plan[2] / "tiny.safetensors", plan[2] / "copy.safetensors")
    plan[0].write_text(
        'tune_on = "=Tiny_&"\n'
        + PLAN.split("[tables")[0].replace(
            "[tuning]", 'Copy = { name = "test_vit", checkpoint = "copy.safetensors" }\n[tuning]'
        )
        + '[tables.one]\ntitle = "One"\nrows = [{ backbones = ["Copy"], methods = ["tfa"], settings.head = "paper" }]'
    )
    (choice,) = tune(str(plan[0]), [toy_validation], tmp_path, checkpoints=plan[2]).choices
    assert choice.row == Row("coco", "=Tiny_&", "tfa")
    planned = Reproduction(
        str(plan[0]), {"coco": toy.folder}, tmp_path, checkpoints=plan[2], tuned=tmp_path / "tuned.json"
    )
    assert [job.settings.learning_rate for job in planned.jobs] == [choice.best.settings["learning_rate"]]
    planned.run()
    chosen = [line for line in (tmp_path / "tables/README.md").read_text().splitlines() if line.endswith("yes |")]
    assert len(chosen) == 1 and f"{100 * max(trial.map for trial in choice.trials):.1f}" in chosen[0]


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
    trained = [job.settings for job in planned.jobs if job.trained]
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
        ('"frozen", "sea"] }', '"frozen"], rerank = 5 }', "cannot have `rerank`"),
        ('"resnet50", checkpoint = "moco.pth.tar"', '"resnet18", checkpoint = "tiny.safetensors"', "does not fit"),
        ("[tables.1-coco]", "[tables.Readme]", "is not a plan"),
        ('"frozen", "sea"]', '"sea", ' * 101 + "]", "length <= 100"),
        ("checkpoint =", 'family = "Swin", checkpoint =', "have one `family`"),
        ('recipe = "small"', 'tune_on = "Tinny"', "`tune_on` in"),
        ("[tuning]", "[tuning]\nft = [{ epochs = 2 }]", "as many trials for every method"),
    ],
)
def test_a_wrong_plan_is_refused_before_any_job(old, new, message, plan, toy, tmp_path):
    plan[0].write_text(PLAN.replace(old, new))
    with pytest.raises(GosoError, match=message):
        Reproduction(str(plan[0]), {"coco": toy.folder}, tmp_path, checkpoints=plan[2])


def test_a_split_whose_two_folders_moved_apart_and_rows_that_share_a_name(models_cli, plan, toy_files, tmp_path):
    split = toy_files.build("split", images="none")
    for part in ("test", "train"):
        (tmp_path / f"new-{part}").mkdir()
        (toy_files.root / part).rename(tmp_path / f"new-{part}" / part)
    # `tfa` reads the last stage alone, so its name does not tell its stages.
    rows = (f'{{ backbones = ["=Tiny_&"], methods = ["tfa"]{more} }}' for more in ("", ", settings.stages = [4]"))
    plan[0].write_text(PLAN.split("[tables")[0] + f'[tables.one]\ntitle = "One"\nrows = [{", ".join(rows)}]')
    command = ["reproduce", *plan, "--coco", split.folder, "--out", tmp_path / "out", "--root", tmp_path / "new-test"]
    assert "missing" in models_cli(*command).stderr
    assert models_cli(*command, "--train-root", tmp_path / "new-train").exit_code == 0
    first, second = sorted(entry.name for entry in load_entries(tmp_path / "out/leaderboard"))
    assert second == f"{first} (tfa, stages 4)"
    assert "small recipe and epochs 1" in (tmp_path / "out/tables/README.md").read_text()


def test_no_job_counts_as_finished_on_other_pixels(plan, toy_files, tmp_path):
    rows = '[{ backbones = ["=Tiny_&"], methods = ["frozen", "tfa"] }]'
    plan[0].write_text(PLAN.split("[tables")[0] + f'[tables.one]\ntitle = "One"\nrows = {rows}')

    def reproduction(**options):
        split = toy_files.build("split", images="none", **options)
        return Reproduction(str(plan[0]), {"coco": split.folder}, out=tmp_path / "out", checkpoints=plan[2])

    def finished(**options):
        return {job.row.method for job in reproduction(**options).jobs if job.record()}

    def darken(part):
        path = min((toy_files.root / part).iterdir())
        Image.open(path).point(lambda value: value // 2).save(path)

    reproduction().run()
    assert finished() == finished(exif="ignore") == {"frozen", "tfa"} and not finished(exif="apply")
    before = {entry.predictions for entry in load_entries(tmp_path / "out/leaderboard")}
    darken("test")
    assert not finished()
    reproduction().run()
    after = {entry.predictions for entry in load_entries(tmp_path / "out/leaderboard")}
    assert len(after) == 2 and not after & before
    darken("train")
    assert finished() == {"frozen"}
    with pytest.raises(GosoError, match="a run with other training images"):
        reproduction().run()


def test_a_dry_run_gives_ones_own_loss_the_labels_of_its_pairs(models_cli, plan, toy, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    loss = "def loss(self, batch): return super().loss(batch) + batch.labels[:, 0, self.class_count - 1].sum()"
    Path("labelled.py").write_text(f"from goso_models.methods.fusion import SEA\nclass Labelled(SEA):\n {loss}")
    plan[0].write_text(PLAN.split("[tables.2")[0].replace('"frozen", "sea"', '"labelled:Labelled"'))
    assert "all 1 jobs" in models_cli("reproduce", *plan, "--coco", toy.folder, "--dry-run").stdout


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tuned: tuned["choices"][0]["trials"].clear(), "damaged.*trials"),
        (lambda tuned: tuned["choices"][0]["row"].update(settings="[4]"), "damaged.*row"),
        (lambda tuned: tuned.update(recipe=" " * (17 << 20)), "larger than"),
    ],
)
def test_edited_tuned_settings_are_refused(edit, message, tmp_path):
    tuned = json.loads(plan_path("sample").with_name("sample-tuned.json").read_text())
    (tmp_path / "tuned.json").write_text(json.dumps(tuned), "utf-8-sig")
    assert read_tuned(tmp_path / "tuned.json").recipe == "small"
    edit(tuned)
    (tmp_path / "tuned.json").write_text(json.dumps(tuned))
    with pytest.raises(GosoError, match=message):
        read_tuned(tmp_path / "tuned.json")


def test_huge_results_are_refused_unread(tmp_path):
    with (tmp_path / "results.json").open("wb") as file:
        file.truncate(17 << 20)
    with pytest.raises(GosoError, match="16 MiB"):
        read_results(tmp_path / "results.json")


def test_a_row_of_ones_own_method_follows_its_options_and_its_code(plan, toy, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    rows = (
        f'{{ backbones = ["=Tiny_&"], methods = ["cut:Cut"], settings.options.width = {width} }}' for width in (2, 64)
    )
    plan[0].write_text(PLAN.split("[tables")[0] + f'[tables.own]\ntitle = "Own"\nrows = [{", ".join(rows)}]')
    figures = []
    for feature in ("features['pooled']", "features['pooled'].flip(1)"):
        embed = f"def embed(self, features): return {feature}[:, : self.settings.options['width']]"
        Path("cut.py").write_text(f"import goso_models\nclass Cut(goso_models.Embedder):\n {embed}")
        sys.modules.pop("cut", None)
        Reproduction(str(plan[0]), {"coco": toy.folder}, "out", checkpoints=plan[2]).run()
        figures += sorted(entry.overall.map for entry in load_entries("out/leaderboard"))
    assert len(figures) == 4 and figures[1] != figures[0] != figures[2]
