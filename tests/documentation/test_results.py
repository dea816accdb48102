"""The published tables follow from the committed results and entries, and those from the shipped plan."""

import shlex

from click.testing import CliRunner

from goso_models.cli import main
from goso_models.reproduce.choices import read_tuned
from goso_models.reproduce.plan import plan_path, read_plan
from goso_models.reproduce.results import read_results
from goso_models.settings import resolve_settings
from tests.documentation.pages import PROJECT, text_of

PUBLISHED = PROJECT / "docs/results"


def test_the_tables_regenerate(tmp_path):
    arguments = ["tables", PUBLISHED / "results.json", "--leaderboard", PROJECT / "leaderboard", "--out", tmp_path]
    assert CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    written, published = ({path.name: path.read_bytes() for path in each.iterdir()} for each in (tmp_path, PUBLISHED))
    del published["results.json"]
    assert written == published


def test_every_row_of_the_sample_plan_was_run_with_the_committed_settings():
    plan, results = read_plan(plan_path("sample")), read_results(PUBLISHED / "results.json")
    tuned = read_tuned(plan_path("sample").with_name(plan.tuned))
    assert (results.plan, results.tuned) == (plan, tuned)
    assert all("-val" in split for split in tuned.splits)
    entries = results.entries(PROJECT / "leaderboard")
    assert set(entries) == {row for row in plan.rows() if row.split == "coco"}
    for row, entry in entries.items():
        if row.method != "frozen":
            changes = plan.settings | tuned.settings_for(row, plan)
            settings = resolve_settings(row.method, plan.recipe, changes=changes)
            assert sorted(run.seed for run in entry.runs) == list(range(plan.rows()[row]))
            for words in (shlex.split(run.command) for run in entry.runs):
                assert float(words[words.index("--learning-rate") + 1]) == settings.learning_rate
                assert int(words[words.index("--epochs") + 1]) == settings.epochs


def test_the_readme_counts_the_verdicts_as_the_table_does():
    verdicts = [line.split("|")[2].strip() for line in text_of("docs/results/claims-coco.md").splitlines()[2:]]
    counts = (f"{verdicts.count(verdict)} {verdict}" for verdict in ("supported", "contradicted", "inconclusive"))
    assert "{}, {} and {}".format(*counts) in " ".join(text_of("README.md").split())
