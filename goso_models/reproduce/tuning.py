"""Choosing each method's settings on validation splits, with the same number of trials for all."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import msgspec

import goso_bench
from goso_bench import Split
from goso_bench.errors import GosoError
from goso_bench.files import StrPath, write_bytes
from goso_bench.splits.split import as_split
from goso_bench.versioned import decode_versioned, encode_json
from goso_models.reproduce.experiment import Experiment, is_trained
from goso_models.reproduce.jobs import Job, run_jobs
from goso_models.reproduce.plan import BackbonePlan, Changes, Plan, Row, plan_path, read_plan
from goso_models.runtime import Runtime

FORMAT_VERSION = 1
TUNED = "tuned.json"


class Trial(msgspec.Struct, frozen=True):
    settings: Changes
    map: float  # the mean over the validation splits


class Choice(msgspec.Struct, frozen=True):
    row: Row
    trials: list[Trial]

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.map)


class Tuned(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    splits: list[str]
    recipe: str
    settings: Changes
    backbones: dict[str, BackbonePlan]
    choices: list[Choice]

    def settings_for(self, row: Row, plan: Plan) -> Changes:
        if not is_trained(row.method):
            return {}
        tried = tuned_as(row, plan)
        conditions = self.recipe, self.settings, self.backbones.get(tried.backbone)
        if conditions == (plan.recipe, plan.settings, plan.backbones[tried.backbone]):
            for choice in self.choices:
                if choice.row == tried:
                    return choice.best.settings
        raise GosoError(f"{row.label} on {row.backbone} was not tuned as this plan has it. Run `tune` with this plan.")


def tuned_as(row: Row, plan: Plan) -> Row:
    """An ablation takes the settings of the whole method, and LVIS those of COCO. Another head or K is tuned apart."""
    if plan.tune_on:
        return Row("coco", plan.tune_on, row.method)
    return Row("coco", row.backbone, row.method, row.settings if "head" in row.changes else "{}", True, row.rerank)


def read_tuned(path: Path) -> Tuned:
    return decode_versioned(path.read_bytes(), Tuned, FORMAT_VERSION, path)


def tune(
    plan: str,
    splits: Sequence[Split | StrPath],
    out: StrPath,
    *,
    root: Path | None = None,
    checkpoints: Path | None = None,
    jobs: int = 1,
    runtime: Runtime | None = None,
) -> Tuned:
    """Try the plan's [tuning] for each method and backbone, and write `out`/tuned.json."""
    experiment, runtime = Experiment(read_plan(plan_path(plan)), Path(out), root, checkpoints), runtime or Runtime()
    opened, grids = [as_split(split) for split in splits], experiment.plan.tuning
    if not grids:
        raise GosoError(f"The plan {plan} has no [tuning] table, so there is nothing to try.")
    for split in opened:
        if split.manifest.validation_fold is None:
            raise GosoError(f"{split} is a test split, and nobody tunes on those. Build one with --validation 0.")
    trials: dict[Row, list[tuple[Changes, list[Job]]]] = {
        row: [
            (changes, [experiment.job(row, split, 0, changes) for split in opened])
            # An untrained method has one trial, as the figure to beat.
            for changes in (grids.get(row.method, grids["default"]) if is_trained(row.method) else [{}])
        ]
        for row in (tuned_as(each, experiment.plan) for each in experiment.plan.rows())
        if not experiment.lacks_checkpoint(row)
    }
    run_jobs([job for tried in trials.values() for _, folds in tried for job in folds], runtime, jobs)
    choices = [
        Choice(row, [Trial(changes, fmean(map(_map, folds))) for changes, folds in tried])
        for row, tried in trials.items()
    ]
    used = experiment.plan
    tuned = Tuned(
        splits=list(map(str, opened)),
        recipe=used.recipe,
        settings=used.settings,
        backbones=used.backbones,
        choices=choices,
    )
    if runtime.is_main:
        write_bytes(experiment.out / TUNED, encode_json(tuned))
    return tuned


def _map(job: Job) -> float:
    overall = goso_bench.score(job.split_folder, job.predictions, queries=job.queries).metrics["all"]
    assert overall
    return overall.map
