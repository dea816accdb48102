"""Writing that never leaves half a file, and the user's cache folder."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from goso_bench.errors import GosoError

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if the block ends well."""
    target = Path(path)
    if target.exists() and not target.is_file():  # Renaming would destroy a pipe or a device.
        raise GosoError(f"{target} exists and is not a regular file. Write to another path.")
    if target.is_symlink():
        target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename, error.filename2 = str(target), None
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: StrPath, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def file_sha256(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("GOSO_BENCH_CACHE") or platformdirs.user_cache_dir("goso-bench"))
