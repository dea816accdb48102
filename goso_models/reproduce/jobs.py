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
from goso_models.reproduce.job_data import JobData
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
    pixels: list[str] = []


@dataclass(frozen=True)
class Job:
    row: Row
    backbone: str
    checkpoint: Path | None
    settings: Settings
    trained: bool
    data: JobData
    queries: QuerySet
    out: Path

    def __str__(self) -> str:
        seed = f", seed {self.settings.seed}" if self.trained else ""
        return f"{self.row.label} on {self.row.backbone}{seed}, {self.data.folder.name}"

    @cached_property
    def run(self) -> Path:
        """Named after all that decides it, so that a changed plan never takes an old run for its own."""
        weights = file_sha256(self.checkpoint) if self.checkpoint else ""
        data = self.data.open().manifest.training_fingerprint
        method = self.row.method, source_digest(self.row.method)
        key = digest(*map(str, (method, self.backbone, weights, self.settings, data)))
        return self.out / "runs" / f"{slug(f'{self.row.method} {self.row.backbone}')}-{key[:8]}"

    @cached_property
    def predictions(self) -> Path:
        key = digest(self.data.open().fingerprint, self.queries, str(self.row.osf), self.row.rerank or 0)
        return self.out / "predictions" / f"{self.run.name}-{key[:6]}.parquet"

    @property
    def pixels(self) -> list[str]:
        return [self.data.test_pixels, *([self.data.training_pixels] if self.trained else [])]

    def record(self) -> Record | None:
        """None unless the job was finished, and on these very pixels."""
        path = self.predictions.with_suffix(".json")
        if not (path.is_file() and self.predictions.is_file()):
            return None
        record = read_json(path, Record, FORMAT_VERSION)
        return record if record.pixels == self.pixels else None

    def execute(self, runtime: Runtime) -> None:
        pixels, started, row, split = self.pixels, time.monotonic(), self.row, self.data.open()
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
        # Until its new record is written, the job counts as unfinished under any pixels.
        if runtime.is_main:
            self.predictions.with_suffix(".json").unlink(missing_ok=True)
        predict(model, split, self.predictions, queries=self.queries, rerank=row.rerank, runtime=runtime)
        if runtime.is_main:
            costs = count_costs(model.method)
            record = Record(
                parameters=costs.parameters,
                gmac=costs.gmac,
                seconds=time.monotonic() - started,
                device=str(runtime),
                pixels=pixels,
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
