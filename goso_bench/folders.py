"""Replacing a folder as a whole, so that a failed or interrupted run leaves the earlier one."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

lazy from filelock import FileLock


@contextmanager
def replacing_folder(target: Path, ours: Collection[str]) -> Iterator[Path]:
    """Yield an empty folder that becomes `target`. Old files that are not in `ours` are the user's, and stay."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    fresh, earlier = _beside(target, "partial"), _beside(target, "earlier")
    with _lock(target):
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


def restore_folder(target: Path) -> None:
    """Bring back the earlier folder, if a run was killed between its two renames. Readers call this first."""
    if not target.exists() and _beside(target := target.resolve(), "earlier").exists():
        with _lock(target):
            _undo_first_rename(target)


def restore_folders_in(parent: Path) -> None:
    for earlier in list(parent.glob(".?*.earlier")):
        restore_folder(earlier.with_name(earlier.stem[1:]))


def _beside(target: Path, role: str) -> Path:
    return target.with_name(f".{target.name}.{role}")


def _lock(target: Path) -> AbstractContextManager[object]:
    return FileLock(_beside(target, "lock"))


def _undo_first_rename(target: Path) -> None:
    if _beside(target, "earlier").exists() and not target.exists():
        _beside(target, "earlier").rename(target)


def _settle(target: Path, fresh: Path, earlier: Path, ours: Collection[str]) -> None:
    _undo_first_rename(target)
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
