"""From a plan's rows to jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from goso_bench import Split
from goso_bench.errors import GosoError
from goso_models.backbones import Backbone, pretrained_config
from goso_models.methods.base import PairScorer
from goso_models.methods.registry import find_method
from goso_models.reproduce.job_data import JobData
from goso_models.reproduce.jobs import Job
from goso_models.reproduce.plan import Changes, Plan, Row
from goso_models.settings import resolve_settings


@dataclass(frozen=True)
class Experiment:
    plan: Plan
    out: Path
    root: Path | None
    train_root: Path | None
    checkpoints: Path | None
    _data: dict[Path, JobData] = field(default_factory=dict, init=False)

    def checkpoint(self, row: Row) -> Path | None:
        name = self.plan.backbones[row.backbone].checkpoint
        return (self.checkpoints or Path()) / name if name else None

    def lacks_checkpoint(self, row: Row) -> bool:
        return (path := self.checkpoint(row)) is not None and not path.is_file()

    def job(self, row: Row, split: Split, seed: int, tuned: Changes) -> Job:
        changes = self.plan.settings | tuned | row.changes | {"seed": seed}
        settings = resolve_settings(row.method, self.plan.recipe, changes=changes)
        if is_trained(row.method) and split.manifest.training_fingerprint is None:
            raise GosoError(f"{split} was built without a training file, which {row.method} needs.")
        return Job(
            row=row,
            backbone=self.plan.backbones[row.backbone].name,
            checkpoint=self.checkpoint(row),
            settings=settings,
            trained=is_trained(row.method),
            data=self._data.setdefault(split.folder, JobData(split.folder, self.root, self.train_root)),
            queries=self.plan.queries,
            out=self.out,
        )


def is_trained(method: str) -> bool:
    kind = find_method(method)
    if kind.untrained:
        raise GosoError(f"A plan cannot hold `{method}`, which has two forms. Run it with `train` or `evaluate`.")
    return kind.method.trains_on is not None


def check_jobs(jobs: Sequence[Job]) -> None:
    """Fail now on what would stop a job days from now."""
    for name, checkpoint, size in dict.fromkeys(
        (job.backbone, job.checkpoint, job.settings.image_size) for job in jobs
    ):
        pretrained_config(name)
        if checkpoint:
            Backbone(name, size, checkpoint)
    for job in jobs:
        if job.row.rerank and not issubclass(find_method(job.row.method).method, PairScorer):
            raise GosoError(f"{job.row.method} does not score pairs, so its row cannot have `rerank`.")
