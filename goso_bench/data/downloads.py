"""Downloads into the user's cache. A file gets its final name only once it is whole."""

import io
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pooch
from filelock import FileLock
from PIL import Image

from goso_bench.data.archives import Archive
from goso_bench.errors import GosoError
from goso_bench.files import cache_folder, write_bytes
from goso_bench.progress import Progress

_TIMEOUT_SECONDS = 60
_IMAGE_ATTEMPTS = 3


def download_folder() -> Path:
    """Laid out as a data root."""
    return cache_folder() / "data"


def fetch_archive(archive: Archive) -> Path:
    target = download_folder() / archive.name
    target.parent.mkdir(parents=True, exist_ok=True)
    url = _address(archive.url)
    pooch.get_logger().setLevel("WARNING")
    with FileLock(target.with_name("archives.lock")), _ByteProgress(f"Downloading {archive.name}, bytes") as progress:
        for abandoned in target.parent.glob("tmp????????"):  # pooch's, from a download that was killed
            abandoned.unlink()
        downloader = pooch.HTTPDownloader(progressbar=progress, chunk_size=1 << 20, timeout=_TIMEOUT_SECONDS)
        try:
            pooch.retrieve(url, f"sha256:{archive.sha256}", target.name, target.parent, downloader=downloader)
        except OSError as error:
            raise _failed(url, error) from None
        except ValueError:
            raise _failed(url, "its checksum is not the official archive's") from None
    return target


def fetch_image(url: str, target: Path) -> None:
    """Single images have no published checksum, so one counts as whole when it decodes to its last pixel."""
    url = _address(url)
    for attempts_left in reversed(range(_IMAGE_ATTEMPTS)):
        content = io.BytesIO()
        try:
            pooch.HTTPDownloader(chunk_size=1 << 16, timeout=_TIMEOUT_SECONDS)(url, content, None)
            Image.open(content).load()
        except OSError as error:
            if not attempts_left:
                raise _failed(url, error) from None
        else:
            write_bytes(target, content.getvalue())
            return


def _address(url: str) -> str:
    mirror = os.environ.get("GOSO_BENCH_MIRROR")
    return mirror.rstrip("/") + urlsplit(url).path if mirror else url


def _failed(url: str, cause: object) -> GosoError:
    return GosoError(f"Could not download {url}: {cause}. Run the command again, or give your own copy with --root.")


class _ByteProgress(Progress):
    """The part of tqdm's interface that pooch calls."""

    def update(self, count: int) -> None:
        self.advance(min(count, self.total - self.done) if self.total else count)

    def reset(self, *_: Any) -> None:
        pass

    close = reset
