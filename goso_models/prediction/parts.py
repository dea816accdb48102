"""Finished blocks of scores beside the output, through which processes share the work and a rerun resumes it."""

import shutil
from pathlib import Path

from torch import Tensor

from goso_bench.errors import GosoError
from goso_bench.splits.rules import digest
from goso_models.weights import load_tensors, save_tensors


class Parts:
    """`job` names everything that the scores depend on, so that another job's blocks are never used."""

    def __init__(self, out: Path, *job: object) -> None:
        self._folder = out.with_name(f".{out.name}.parts")
        self.key = digest(*map(str, job))[:32]

    def __contains__(self, number: int) -> bool:
        return self._path(number).is_file()

    def write(self, number: int, scores: Tensor) -> None:
        save_tensors(self._path(number), {"scores": scores})

    def read(self, number: int) -> Tensor:
        if number not in self:
            raise GosoError(
                f"A block of scores is missing from {self._folder}. Repeat the command, and if it runs on several "
                "machines, put --out on storage that all of them see."
            )
        return load_tensors(self._path(number), "Delete it, and repeat the command.")["scores"]

    def delete(self) -> None:
        shutil.rmtree(self._folder)

    def _path(self, number: int) -> Path:
        return self._folder / f"{self.key}-{number}.safetensors"
