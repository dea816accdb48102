"""From a plan's rows to jobs."""

from dataclasses import dataclass
from pathlib import Path

from goso_bench import Split
from goso_bench.errors import GosoError
from goso_models.methods.registry import find_method
from goso_models.reproduce.jobs import Job
from goso_models.reproduce.plan import Changes, Plan, Row
from goso_models.settings import resolve_settings


@dataclass(frozen=True)
class Experiment:
    plan: Plan
    out: Path
    root: Path | None = None
    checkpoints: Path | None = None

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
            settings=settings if is_trained(row.method) else None,
            image_size=settings.image_size,
            split_folder=split.folder,
            root=self.root,
            queries=self.plan.queries,
            out=self.out,
        )


def is_trained(method: str) -> bool:
    if method == "regions":
        raise GosoError(
            "A plan cannot hold `regions`, which runs both trained and untrained. Use `train` or `evaluate`."
        )
    # The fusion methods are partials without the attribute, and all are trained.
    return getattr(find_method(method), "trains_on", True) is not None
