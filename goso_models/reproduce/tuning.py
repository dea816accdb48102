"""Choosing each method's settings on validation splits, with the same number of trials for all."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import goso_bench
from goso_bench import Split
from goso_bench.errors import GosoError
from goso_bench.files import StrPath, write_bytes
from goso_bench.splits.split import as_split
from goso_bench.versioned import encode_json
from goso_models.reproduce.choices import Choice, Trial, Tuned, tuned_as
from goso_models.reproduce.experiment import Experiment, check_jobs, is_trained
from goso_models.reproduce.jobs import Job, run_jobs
from goso_models.reproduce.plan import Changes, Row, plan_path, read_plan
from goso_models.runtime import Runtime

TUNED = "tuned.json"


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
    # A validation split has only training photographs, so one root is enough.
    experiment = Experiment(read_plan(plan_path(plan)), Path(out), root, root, checkpoints)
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
    all_jobs, runtime = [job for tried in trials.values() for _, folds in tried for job in folds], runtime or Runtime()
    if not all_jobs:
        raise GosoError(f"No row of the plan {plan} can run. Give the folder of its checkpoints with --checkpoints.")
    check_jobs(all_jobs)
    with runtime.sole_user_of(experiment.out):
        run_jobs(all_jobs, runtime, jobs)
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
    overall = goso_bench.score(job.data.folder, job.predictions, queries=job.queries).metrics["all"]
    assert overall
    return overall.map
