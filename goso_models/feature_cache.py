"""A frozen backbone's features on disk: a folder for each kind, a file for each image."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock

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
        self._in_use: set[str] = set()

    def __contains__(self, key: str) -> bool:
        return (self.folder / key).is_file()

    def read(self, key: str) -> Features | None:
        """None if the file is gone or damaged, so that the caller computes it again."""
        try:
            return load_tensors(self.folder / key)
        except OSError, GosoError:
            return None

    def write(self, key: str, features: Features) -> None:
        with suppress(FileNotFoundError):  # The user has just deleted the cache.
            save_tensors(self.folder / key, features)

    def filling(self, share: int) -> BaseFileLock:
        """Held while a share of the images is computed, so that another command waits and need not repeat it."""
        return FileLock(self.folder / f".{share}.lock")

    def make_room(self, keys: Collection[str], bytes_each: int, limit: int) -> bool:
        """Delete old files until the cache can hold `keys` too. False, and no change, if it cannot."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.touch()
        if needed := bytes_each * sum(key not in self for key in keys):
            with FileLock(self.folder.parent / ".lock"):
                if not self._free(needed, limit, {str(self.folder / key) for key in (*keys, *self._in_use)}):
                    return False
        self._in_use.update(keys)
        return True

    def _free(self, needed: int, limit: int, spared: Collection[str]) -> bool:
        files = sorted(_files(self.folder.parent))
        used = sum(file.size for file in files)
        excess = used + needed - min(limit, (used + shutil.disk_usage(self.folder).free) // 2)
        files = [file for file in files if file.path not in spared]
        if excess > sum(file.size for file in files):
            return False
        for file in files:
            if excess > 0:
                Path(file.path).unlink(missing_ok=True)
                excess -= file.size
        return True


class _File(NamedTuple):
    """They sort in the order of deletion."""

    kind_used: float
    written: float
    path: str
    size: int


def _files(root: Path) -> Iterator[_File]:
    for folder in root.glob("[!.]*/"):
        used = folder.stat().st_mtime
        for entry in os.scandir(folder):
            if not entry.name.startswith("."):  # Those are locks, and files that are being written.
                yield _File(used, entry.stat().st_mtime, entry.path, entry.stat().st_size)
