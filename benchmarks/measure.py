"""Timing calls and processes."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

import goso_bench
from goso_bench.parallel import core_count

GOSO_BENCH = str(Path(sys.executable).with_name("goso-bench"))

# A child's peak memory counts its parent's at the fork, so a small process starts and measures it.
_MEASURE_CHILD = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Setting:
    work: Path
    coco: Path | None
    sample: Path | None

    def coco_split(self) -> goso_bench.Split:
        return goso_bench.build_split(root=self.coco, out=self.work, images="none")

    def sample_split(self) -> goso_bench.Split:
        if self.sample is None:
            raise SystemExit("This benchmark needs photographs: give a small COCO root with --sample.")
        return goso_bench.build_split(root=self.sample, out=self.work / "sample")

    def generated(self, name: str, write: Callable[[Path], object]) -> Path:
        path = self.work / name
        if not path.exists():
            write(partial := path.with_name(f"partial-{name}"))
            partial.rename(path)
        return path


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def machine() -> str:
    return f"{platform.machine()}, {core_count()} cores, Python {platform.python_version()}"


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    timings = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        timings.append(time.perf_counter() - started)
    return median(timings)


def process_costs(*commands: Sequence[object], repeats: int = 5, cache: Path | None = None) -> list[Cost]:
    """Each command's median time and peak memory. They take turns, so that drift hits all alike."""
    environment = os.environ | ({"GOSO_BENCH_CACHE": str(cache.resolve())} if cache else {})
    runs = [[_process_cost(command, environment) for command in commands] for _ in range(repeats)]
    return [Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*runs, strict=True)]


def _process_cost(command: Sequence[object], environment: dict[str, str]) -> Cost:
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE_CHILD, *map(str, command)], capture_output=True, text=True, env=environment
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    elapsed, peak = done.stdout.split()
    return Cost(float(elapsed), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
