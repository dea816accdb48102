"""A split as jobs see it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from goso_bench import Split
from goso_bench.splits.images import Photographs
from goso_bench.splits.rules import digest


@dataclass(frozen=True)
class JobData:
    """A fingerprint covers no pixels, so these digests do. Jobs share one of these, which hashes each file once."""

    folder: Path
    root: Path | None
    train_root: Path | None

    def open(self) -> Split:
        return Split(self.folder, self.root, self.train_root)

    @cached_property
    def test_pixels(self) -> str:
        split = self.open()
        return _digest(split.gallery(), split.pixel_rules(training=False))

    @cached_property
    def training_pixels(self) -> str:
        split = self.open()
        return _digest(split.training().images, split.pixel_rules(training=True))


def _digest(photographs: Photographs, rules: list[str]) -> str:
    return digest(*photographs.digests(), *rules)
