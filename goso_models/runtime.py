"""Where and in what precision a model runs. None of it changes a result beyond rounding."""

import ctypes
import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Literal

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import broadcast
from filelock import FileLock, Timeout

from goso_bench.errors import GosoError, check_choice
from goso_bench.files import cache_folder
from goso_bench.progress import Progress
from goso_bench.splits.rules import digest

Precision = Literal["auto", "float32", "bfloat16"]

# One process may wait this long for another's share of the predictions.
_PATIENCE = timedelta(days=2)


class Runtime:
    """Under `accelerate launch` or `torchrun`, each process gets its own device and its share of the work."""

    def __init__(
        self,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        precision: Precision = "auto",
        cache_gb: float = 20,
        micro_batch_size: int | None = None,
    ) -> None:
        check_choice("The device", device, ("auto", "cpu", "cuda"))
        check_choice("The precision", precision, ("auto", "float32", "bfloat16"))
        # Repeatable training needs it, and it may be read only once, at the first product on a GPU.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        if device == "cuda" and not torch.cuda.is_available():
            raise GosoError("torch finds no CUDA device. Leave out --device, or install a CUDA build of torch.")
        self.accelerator = Accelerator(
            # This choice holds for the whole process, so it is made only where it picks how processes talk.
            cpu=(device == "cpu" and "WORLD_SIZE" in os.environ) or not torch.accelerator.is_available(),
            mixed_precision="no",
            kwargs_handlers=[InitProcessGroupKwargs(timeout=_PATIENCE)],
        )
        self.device = (
            torch.device("cpu") if "cpu" in (device, self.accelerator.device.type) else self.accelerator.device
        )
        self.precision = _best_precision(self.device) if precision == "auto" else precision
        self.dtype = torch.bfloat16 if self.precision == "bfloat16" else torch.float32
        self.cache_bytes = int(cache_gb * 1e9)
        self.micro_batch_size = micro_batch_size or (16 if self.on_cpu else 64)
        self.arguments = device, precision, cache_gb, micro_batch_size
        if self.on_cpu:
            _keep_freed_memory()
        else:
            # float32 means float32, even after `accelerate launch --dynamo_backend`.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type.upper()
        return f"{name} in {self.precision}"

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def is_main(self) -> bool:
        return bool(self.accelerator.is_main_process)

    def bytes_to_keep(self, wanted: int) -> int:
        """As much of that as leaves a GPU room to work in."""
        if self.device.type != "cuda":
            return wanted
        return min(wanted, int(torch.cuda.get_device_properties(self.device).total_memory) // 4)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    @contextmanager
    def inference(self) -> Iterator[None]:
        with torch.no_grad(), self.autocast():
            yield

    def progress(self, label: str, total: int) -> Progress:
        return Progress(label, total, shown=self.is_main)

    def share[Job](self, jobs: list[Job]) -> list[Job]:
        """This process's, among all processes."""
        return jobs[self.accelerator.process_index :: self.accelerator.num_processes]

    def local_share[Job](self, jobs: list[Job]) -> list[Job]:
        """This process's, among those of its machine."""
        return jobs[int(os.environ.get("LOCAL_RANK", 0)) :: int(os.environ.get("LOCAL_WORLD_SIZE", 1))]

    @contextmanager
    def sole_user_of(self, path: Path) -> Iterator[None]:
        """Keep a second command from writing to `path` too. All processes leave the block together."""
        lock = FileLock(cache_folder() / "locks" / digest(str(path.resolve())), blocking=False)
        try:
            held = lock.acquire() if self.is_main else nullcontext()
        except Timeout:
            raise GosoError(f"Another command is writing to {path}. Wait for it, or choose another --out.") from None
        with held:
            yield
            self.wait_for_everyone()

    def wait_for_everyone(self) -> None:
        self.accelerator.wait_for_everyone()

    def check_agreement(self, subject: str, *facts: object) -> None:
        """Wait for everyone. Processes that go on from different `facts` would hang, or mix unlike results."""
        own = torch.tensor([int(digest(*map(str, facts))[:15], 16)], device=self.device)
        if self.accelerator.gather(own).ne(own).any():
            raise GosoError(
                f"The processes disagree about {subject}. Give them the same files and the same --precision, "
                "and put --out on storage that all of them see."
            )

    def take_from_main(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite them with the main process's."""
        if self.accelerator.num_processes > 1:
            for tensor in tensors:
                tensor.copy_(broadcast(tensor.contiguous()))


def _best_precision(device: torch.device) -> Precision:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"


def _keep_freed_memory() -> None:
    """glibc gives a freed tensor's pages back at once, and getting them again takes half of a `lite` head's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 29)
        libc.mallopt(mmap_threshold, 1 << 25)
