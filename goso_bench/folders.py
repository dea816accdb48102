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
        for path in list(earlier.rglob("*")):
            relative = path.relative_to(earlier)
            if (path.is_symlink() or not path.is_dir()) and relative.as_posix() not in ours:
                (target / relative).parent.mkdir(parents=True, exist_ok=True)
                path.rename(target / relative)
        shutil.rmtree(earlier)
    shutil.rmtree(fresh, ignore_errors=True)
