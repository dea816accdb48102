"""A frozen backbone's features on disk: a folder for each kind, a file for each image."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from goso_bench.errors import GosoError
from goso_bench.files import cache_folder
from goso_bench.splits.rules import digest
from goso_models.backbones import Features
from goso_models.weights import load_tensors, save_tensors

# Part of every key: raise it when `Backbone.pixels` or `Backbone.forward` changes what it gives.
_VERSION = 1


class FeatureCache:
    """`kind` names everything but the pixels that the features depend on."""

    def __init__(self, *kind: object) -> None:
        self.folder = cache_folder() / "features" / digest(_VERSION, *map(str, kind))[:32]

    def __contains__(self, key: str) -> bool:
        return (self.folder / key).is_file()

    def read(self, key: str) -> Features | None:
        """None if the file is gone or damaged, so that the caller computes it again."""
        try:
            return load_tensors(self.folder / key)
        except (FileNotFoundError, GosoError):
            return None

    def write(self, key: str, features: Features) -> None:
        save_tensors(self.folder / key, features)

    def make_room(self, keys: Collection[str], bytes_each: int, limit: int) -> bool:
        """Delete the kinds used longest ago until the cache can hold `keys` too. False, and no change, if it cannot."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.touch()
        needed = bytes_each * sum(key not in self for key in keys)
        if not needed:
            return True
        sizes = {folder: _size(folder) for folder in sorted(self.folder.parent.iterdir(), key=os.path.getmtime)}
        limit = min(limit, (sum(sizes.values()) + shutil.disk_usage(self.folder).free) // 2)
        if sizes.pop(self.folder) + needed > limit:
            return False
        excess = _size(self.folder) + sum(sizes.values()) + needed - limit
        for folder, size in sizes.items():
            if excess > 0:
                shutil.rmtree(folder, ignore_errors=True)
                excess -= size
        return True


def _size(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError, NotADirectoryError):
        for entry in os.scandir(folder):
            with suppress(FileNotFoundError):  # Another process may be renaming it.
                total += entry.stat().st_size
    return total
