"""Replacing a folder as a whole, so that a failed or interrupted run leaves the earlier one."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock


@contextmanager
def replacing_folder(target: Path, ours: Collection[str]) -> Iterator[Path]:
    """Yield an empty folder that becomes `target`. Old files that are not in `ours` are the user's, and stay."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    fresh, earlier = (target.with_name(f".{target.name}.{state}") for state in ("partial", "earlier"))
    with FileLock(target.with_name(f".{target.name}.lock")):
        _settle(target, fresh, earlier, ours)  # after a run that was killed
        try:
            fresh.mkdir()
            yield fresh
            if target.exists():
                target.rename(earlier)
            fresh.rename(target)
        except OSError as error:
            if error.errno and not error.filename:
                error.filename = str(target)
            raise
        finally:
            _settle(target, fresh, earlier, ours)


def _settle(target: Path, fresh: Path, earlier: Path, ours: Collection[str]) -> None:
    if earlier.exists() and not target.exists():
        earlier.rename(target)
    if earlier.exists():
        _move_users_files(earlier, target, {earlier / name for name in ours})
        shutil.rmtree(earlier)
    shutil.rmtree(fresh, ignore_errors=True)


def _move_users_files(source: Path, target: Path, ours: set[Path]) -> None:
    """The user's own folders move whole: a `.git` breaks without its empty ones."""
    for path in set(source.iterdir()) - ours:
        if not any(path in file.parents for file in ours):
            target.mkdir(parents=True, exist_ok=True)
            path.rename(target / path.name)
        elif path.is_dir() and not path.is_symlink():
            _move_users_files(path, target / path.name, ours)
