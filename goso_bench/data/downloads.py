"""Downloads into the user's cache. A file gets its final name only once it is whole."""

import io
import os
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO
from urllib.parse import urlsplit

import pooch
from filelock import FileLock

from goso_bench.data.archives import Archive
from goso_bench.data.pixels import decode
from goso_bench.errors import GosoError
from goso_bench.files import cache_folder, file_sha256, replacing, write_bytes
from goso_bench.progress import Progress

_TIMEOUT_SECONDS = 60
_IMAGE_ATTEMPTS = 3
_ADVICE = "Run the command again, or give your own copy with --root."


def download_folder() -> Path:
    """Laid out as a data root."""
    return cache_folder() / "data"


def fetch_archive(archive: Archive) -> Path:
    target, url = download_folder() / archive.name, _address(archive.url)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name("archives.lock")):
        if target.is_file() and archive.matches(target):
            return target
        with replacing(target) as partial, Progress(f"Downloading {archive.name}, bytes", archive.bytes) as progress:
            with partial.open("wb") as file:
                _download(url, file, progress, archive.bytes)
            if not archive.matches(partial):
                raise _failed(url, "its checksum is not the official archive's")
    return target


def fetch_image(url: str, target: Path, most_bytes: int) -> None:
    """Single images have no published checksum, so one counts as whole when it decodes to its last pixel."""
    url = _address(url)
    for attempts_left in reversed(range(_IMAGE_ATTEMPTS)):
        content = io.BytesIO()
        try:
            _download(url, content, Progress(url, shown=False), most_bytes)
            _check_whole(url, content.getvalue())
        except GosoError:
            if not attempts_left:
                raise
        else:
            write_bytes(target, content.getvalue())
            return


def fetch_file(url: str, sha256: str, target: Path, most_bytes: int, advice: str) -> None:
    """One that is not part of a data set, so no mirror has it."""
    if not (target.is_file() and file_sha256(target) == sha256):
        with replacing(target) as partial, Progress("Downloading, bytes") as progress:
            with partial.open("wb") as file:
                _download(url, file, progress, most_bytes, advice)
            if file_sha256(partial) != sha256:
                raise _failed(url, "its SHA-256 is not the recorded one", advice)


def _check_whole(url: str, content: bytes) -> None:
    try:
        decode(content, url)
    except GosoError:
        raise _failed(url, "it is not a whole image") from None


def _download(url: str, file: BinaryIO, progress: Progress, most_bytes: int, advice: str = _ADVICE) -> None:
    def write(chunk: bytes) -> None:
        progress.advance(len(chunk))
        if progress.done > most_bytes:
            raise _failed(url, f"it has more than {most_bytes:,} bytes", advice)
        file.write(chunk)

    counted = SimpleNamespace(write=write, flush=file.flush)  # the part of a file that pooch calls
    try:
        pooch.HTTPDownloader(chunk_size=1 << 20, timeout=_TIMEOUT_SECONDS)(url, counted, None)
    except (OSError, ValueError) as error:
        # A number marks the disk's own errors. Those of the network come wrapped, with none.
        if isinstance(error, GosoError) or getattr(error, "errno", None):
            raise
        raise _failed(url, error, advice) from None


def _address(url: str) -> str:
    mirror = os.environ.get("GOSO_BENCH_MIRROR")
    return mirror.rstrip("/") + urlsplit(url).path if mirror else url


def _failed(url: str, cause: object, advice: str = _ADVICE) -> GosoError:
    return GosoError(f"Could not download {url}: {cause}. {advice}")
