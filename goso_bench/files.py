"""Writing that never leaves half a file, and the user's cache folder."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

lazy import platformdirs

from goso_bench.errors import GosoError

StrPath = str | os.PathLike[str]

_PARTIAL = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial")
# A folder with more entries is listed only once, or filling it would take quadratic time.
_CROWDED = 200
_partials_of_crowded_folders: dict[Path, list[re.Match[str]]] = {}


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield an empty file to write to, which takes the place of `path` only if the block ends well."""
    if Path(path).exists() and not Path(path).is_file():  # Renaming would destroy a pipe or a device.
        raise GosoError(f"{path} exists and is not a regular file. Write to another path.")
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    _remove_partials_of(target)
    try:
        with partial.open("x+b") as held:
            yield partial
            # Another writer of this path may have removed it as a killed run's.
            if not partial.exists() and os.fstat(held.fileno()).st_size:
                with partial.open("xb") as again:
                    shutil.copyfileobj(held, again)
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        partial.unlink(missing_ok=True)


def _remove_partials_of(target: Path) -> None:
    """Those that killed runs left."""
    with suppress(OSError):
        partials = _partials_of_crowded_folders.get(target.parent)
        if partials is None:
            names = [path.name for path in target.parent.iterdir()]
            partials = list(filter(None, map(_PARTIAL.fullmatch, names)))
            if len(names) > _CROWDED:
                _partials_of_crowded_folders[target.parent] = partials
        for partial in partials:
            if partial[1] == target.name:
                target.with_name(partial[0]).unlink(missing_ok=True)


def write_bytes(path: StrPath, content: bytes) -> None:
    write_together({Path(path): content})


def write_together(contents: Mapping[Path, bytes]) -> None:
    """None is replaced before all are written, so a full disk cannot leave some new and some old."""
    with ExitStack() as renames:
        for path, content in contents.items():
            renames.enter_context(replacing(path)).write_bytes(content)


def file_sha256(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("GOSO_BENCH_CACHE") or platformdirs.user_cache_dir("goso-bench"))
