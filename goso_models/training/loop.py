"""The training loop, for one process or many."""

import json
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

import numpy as np
import torch

from goso_bench.errors import GosoError
from goso_bench.files import write_bytes
from goso_bench.splits.training import TrainingData
from goso_models.methods.base import Method
from goso_models.runtime import Runtime
from goso_models.training.batches import Batches
from goso_models.training.optimiser import Optimiser, learning_rate
from goso_models.training.sampling import Samples

CHECKPOINT, LOG = "checkpoint.safetensors", "metrics.jsonl"
CHECKPOINT_SECONDS = 60.0


def piece_size(method: Method, runtime: Runtime) -> int:
    """Samples through the method at once. A `lite` head is small, so it takes more than a backbone does."""
    return runtime.micro_batch_size * (4 if method.tokens == "7x7" else 1)


def train_method(
    method: Method,
    data: TrainingData,
    digests: Sequence[str],
    epochs: Sequence[Samples],
    folder: Path,
    runtime: Runtime,
) -> None:
    fit(method, Batches(data, method.new_extractor(runtime), digests, epochs), epochs, folder, runtime)


def fit(method: Method, batches: Batches, epochs: Sequence[Samples], folder: Path, runtime: Runtime) -> None:
    """Train from the folder's checkpoint, if it has one. An epoch's last, short batch is dropped."""
    settings, accelerator = method.settings, runtime.accelerator
    batch_size = min(settings.batch_size, len(epochs[0].images))
    if batch_size < accelerator.num_processes:
        raise GosoError(f"A batch of {batch_size} cannot be shared by {accelerator.num_processes} processes.")
    steps_per_epoch = len(epochs[0].images) // batch_size
    own_rows = np.array(runtime.share(list(range(batch_size))))
    pieces = np.array_split(own_rows, math.ceil(len(own_rows) / piece_size(method, runtime)))

    optimiser = Optimiser(method, settings)
    first = optimiser.restore(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else 0
    steps = range(first, len(epochs) * steps_per_epoch)
    stream = batches.stream(
        epochs[step // steps_per_epoch].rows(step % steps_per_epoch * batch_size + piece)
        for step in steps
        for piece in pieces
    )
    shared = accelerator.prepare_model(method.train(), device_placement=False)
    checkpointed = time.monotonic()
    with (
        _log(folder / LOG, first, runtime) as log,
        _repeatable(method),
        runtime.progress("Training steps", len(steps)) as progress,
    ):
        for step in steps:
            torch.manual_seed(hash((settings.seed, step, accelerator.process_index)))
            total = torch.zeros((), device=runtime.device)
            for piece in pieces:
                batch = next(stream)
                with nullcontext() if piece is pieces[-1] else accelerator.no_sync(shared):
                    with runtime.autocast():
                        # Gradients are averaged over processes, so each piece weighs its share of the whole batch.
                        loss = shared(batch) * (len(piece) * accelerator.num_processes / batch_size)
                    loss.backward()
                total += loss.detach()
            rate = learning_rate(settings, step, steps_per_epoch)
            mean_loss, norm = float(accelerator.reduce(total, "mean")), optimiser.step(rate)
            if not math.isfinite(mean_loss + norm):
                raise GosoError(f"Training diverged at step {step + 1}. Lower --learning-rate, and use another --out.")
            record = {"step": step + 1, "epoch": step // steps_per_epoch + 1, "loss": mean_loss, "learning_rate": rate}
            print(json.dumps(record | {"gradient_norm": norm, "precision": runtime.precision}), file=log, flush=True)
            if runtime.is_main and time.monotonic() - checkpointed >= CHECKPOINT_SECONDS:
                optimiser.save(folder / CHECKPOINT, step + 1)
                checkpointed = time.monotonic()
            progress.advance()
    method.eval()
    accelerator.free_memory()


def _log(path: Path, steps_done: int, runtime: Runtime) -> TextIO:
    """The log, cut back to the checkpoint."""
    if not runtime.is_main:
        return Path(os.devnull).open("w")
    earlier = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    write_bytes(path, b"".join(earlier[:steps_done]))
    return path.open("a")


@contextmanager
def _repeatable(method: Method) -> Iterator[None]:
    """Deterministic kernels, without which a GPU gives another result each time. Others' methods may lack them."""
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True, warn_only=not type(method).__module__.startswith("goso_models."))
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before[0], warn_only=before[1])
