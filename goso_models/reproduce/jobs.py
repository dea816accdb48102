"""Jobs: training one run and predicting with it. A finished one leaves a record, and is never repeated."""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import torch

from goso_bench import Split
from goso_bench.errors import GosoError
from goso_bench.files import file_sha256, write_bytes
from goso_bench.leaderboard.entry import slug
from goso_bench.parallel import core_count
from goso_bench.splits.rules import QuerySet, digest
from goso_bench.versioned import encode_json
from goso_models.costs import count_costs
from goso_models.methods.registry import source_digest
from goso_models.model import load_model
from goso_models.prediction.api import predict
from goso_models.reproduce.plan import Row
from goso_models.reproduce.workers import in_workers
from goso_models.runtime import Runtime
from goso_models.settings import Settings
from goso_models.text_files import read_json
from goso_models.training.api import train

FORMAT_VERSION = 1


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    parameters: int
    gmac: float
    seconds: float
    device: str


@dataclass(frozen=True)
class Job:
    row: Row
    backbone: str
    checkpoint: Path | None
    settings: Settings
    trained: bool
    split_folder: Path
    root: Path | None
    train_root: Path | None
    queries: QuerySet
    out: Path

    def __str__(self) -> str:
        seed = f", seed {self.settings.seed}" if self.trained else ""
        return f"{self.row.label} on {self.row.backbone}{seed}, {self.split_folder.name}"

    def split(self) -> Split:
        return Split(self.split_folder, self.root, self.train_root)

    @cached_property
    def run(self) -> Path:
        """Named after all that decides it, so that a changed plan never takes an old run for its own."""
        weights = file_sha256(self.checkpoint) if self.checkpoint else ""
        data = self.split().manifest.training_fingerprint
        method = self.row.method, source_digest(self.row.method)
        key = digest(*map(str, (method, self.backbone, weights, self.settings, data, *self._exif_rule)))
        return self.out / "runs" / f"{slug(f'{self.row.method} {self.row.backbone}')}-{key[:8]}"

    @cached_property
    def predictions(self) -> Path:
        key = digest(self.split().fingerprint, self.queries, str(self.row.osf), self.row.rerank or 0)
        return self.out / "predictions" / f"{self.run.name}-{key[:6]}.parquet"

    @property
    def _exif_rule(self) -> list[str]:
        """It changes the pixels, and no fingerprint."""
        return ["exif"] * (self.split().manifest.exif == "apply")

    def record(self) -> Record | None:
        path = self.predictions.with_suffix(".json")
        if not (path.is_file() and self.predictions.is_file()):
            return None
        return read_json(path, Record, FORMAT_VERSION)

    def execute(self, runtime: Runtime) -> None:
        started, row, split = time.monotonic(), self.row, self.split()
        osf = None if row.osf else False
        if self.trained:
            changes = msgspec.structs.asdict(self.settings)
            model = train(
                row.method, self.backbone, split, self.run, checkpoint=self.checkpoint, runtime=runtime, **changes
            )
            if not row.osf:
                model = load_model(self.run, osf=osf)
        else:
            given = {"image_size": self.settings.image_size, "options": self.settings.options}
            model = load_model(row.method, self.backbone, checkpoint=self.checkpoint, osf=osf, **given)
        predict(model, split, self.predictions, queries=self.queries, rerank=row.rerank, runtime=runtime)
        if runtime.is_main:
            costs = count_costs(model.method)
            record = Record(
                parameters=costs.parameters, gmac=costs.gmac, seconds=time.monotonic() - started, device=str(runtime)
            )
            write_bytes(self.predictions.with_suffix(".json"), encode_json(record))
        runtime.wait_for_everyone()


def run_jobs(jobs: Sequence[Job], runtime: Runtime, at_once: int = 1) -> None:
    if at_once > 1 and runtime.accelerator.num_processes > 1:
        raise GosoError("--jobs starts processes of its own. Leave it out under accelerate or torchrun.")
    by_run: dict[Path, list[Job]] = {}
    for job in jobs:
        if not job.record():
            by_run.setdefault(job.run, []).append(job)
    done = len(jobs) - sum(map(len, by_run.values()))
    runtime.check_agreement("which jobs are left", [job.predictions.name for left in by_run.values() for job in left])
    for job in _finished(list(by_run.values()), runtime, at_once):
        done += 1
        if runtime.is_main:
            print(f"Finished job {done} of {len(jobs)}: {job}", file=sys.stderr, flush=True)


def _finished(groups: list[list[Job]], runtime: Runtime, at_once: int) -> Iterator[Job]:
    if at_once == 1:
        for group in groups:
            yield from _execute(group, runtime)
        return
    threads = max(1, core_count() // at_once)
    for finished in in_workers(partial(_execute_apart, runtime.arguments, threads), groups, at_once):
        yield from finished


def _execute(group: list[Job], runtime: Runtime) -> Iterator[Job]:
    for job in group:
        try:
            job.execute(runtime)
        except GosoError as error:
            raise GosoError(f"In the job {job}: {error}") from None
        yield job


def _execute_apart(runtime_arguments: tuple[Any, ...], threads: int, group: list[Job]) -> list[Job]:
    torch.set_num_threads(threads)
    try:
        return list(_execute(group, Runtime(*runtime_arguments)))
    finally:
        torch.cuda.empty_cache()  # The other processes share the device.
