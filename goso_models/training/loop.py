"""The training loop, for one process or many."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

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
    runtime.check_agreement("the step to resume from", first)
    steps = range(first, len(epochs) * steps_per_epoch)
    stream = batches.stream(
        epochs[step // steps_per_epoch].rows(step % steps_per_epoch * batch_size + piece)
        for step in steps
        for piece in pieces
    )
    ours = type(method).__module__.startswith("goso_models.")
    shared: torch.nn.Module = method.train()
    unshared: Callable[[], AbstractContextManager[None]] = nullcontext
    if accelerator.num_processes > 1:
        # Not `accelerator.prepare`: a user's launch config can make it shard the weights that the optimiser holds.
        shared = DistributedDataParallel(method, find_unused_parameters=not ours)
        unshared = shared.no_sync
    if runtime.is_main:
        _cut_log(folder / LOG, first)
    checkpointed = time.monotonic()
    with runtime.progress("Training steps", len(steps)) as progress:
        for step in steps:
            torch.manual_seed(hash((settings.seed, step, accelerator.process_index)))
            total = torch.zeros((), device=runtime.device)
            for piece in pieces:
                # Outside `_repeatable`, which changes the attention kernel: features must equal the cache's.
                batch = next(stream)
                with _repeatable(strictly=ours), nullcontext() if piece is pieces[-1] else unshared():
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
            if runtime.is_main:
                _log(folder / LOG, record | {"gradient_norm": norm, "precision": runtime.precision})
                if time.monotonic() - checkpointed >= CHECKPOINT_SECONDS:
                    optimiser.save(folder / CHECKPOINT, step + 1)
                    checkpointed = time.monotonic()
            progress.advance()
    method.eval()


def delete_checkpoint(folder: Path) -> None:
    """With what a run that was killed while saving it left."""
    for path in (*folder.glob(CHECKPOINT), *folder.glob(f".{CHECKPOINT}.*")):
        path.unlink(missing_ok=True)


def _cut_log(path: Path, steps_done: int) -> None:
    earlier = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    write_bytes(path, b"".join(earlier[:steps_done]))


def _log(path: Path, record: Mapping[str, object]) -> None:
    try:
        with path.open("a") as log:
            print(json.dumps(record), file=log)
    except OSError as error:
        error.filename = str(path)  # A failed write names no file.
        raise


@contextmanager
def _repeatable(strictly: bool) -> Iterator[None]:
    """Deterministic kernels, without which a GPU gives another result each time. Others' methods may lack them."""
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True, warn_only=not strictly)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before[0], warn_only=before[1])
