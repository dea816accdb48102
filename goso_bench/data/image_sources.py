"""Where a photograph's bytes come from, given its path below the data root."""

import os
import zipfile
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path, PureWindowsPath

import msgspec

from goso_bench.data.archives import open_zip, read_file, read_member
from goso_bench.errors import GosoError, some_of
from goso_bench.parallel import thread_map
from goso_bench.progress import Progress
lazy from goso_bench.data.downloads import download_folder, fetch_image
lazy from goso_bench.data.toy import draw

MAX_IMAGE_BYTES = 512 << 20
_DOWNLOAD_THREADS = 16


def clean_path(file_name: str) -> str:
    """The name with forward slashes. One that could leave the root is refused."""
    path = file_name.replace("\\", "/")
    if path.startswith("/") or (":" in path and PureWindowsPath(path).drive) or ".." in path.split("/"):
        raise GosoError(
            f"The image path {file_name!r} leaves the data root. Make it relative to the root, without '..'."
        )
    return path


class Folder(msgspec.Struct, frozen=True, tag=True):
    """A root with `val2017/1.jpg` as a file, or as a member of `val2017.zip`."""

    root: str

    def read(self, path: str) -> bytes:
        found = self._find(path)
        if found is None:
            raise self._missing([path])
        if isinstance(found, Path):
            return read_file(found, MAX_IMAGE_BYTES)
        return read_member(found, path, MAX_IMAGE_BYTES)

    def prepare(self, paths: Iterable[str]) -> None:
        """Fail now, and not after hours, if an image is not there."""
        if missing := self.absent(paths):
            raise self._missing(missing)

    def absent(self, paths: Iterable[str]) -> list[str]:
        return [path for path in dict.fromkeys(paths) if self._find(path) is None]

    def _find(self, path: str) -> Path | zipfile.ZipFile | None:
        file = Path(self.root, clean_path(path))
        if file.is_file():
            return file
        zip_path = Path(self.root, path.partition("/")[0] + ".zip")
        if zip_path.is_file():
            archive = _open_zip(zip_path, zip_path.stat().st_mtime_ns, os.getpid())
            if path in archive.NameToInfo:
                return archive
        return None

    def _missing(self, paths: Sequence[str]) -> GosoError:
        return GosoError(
            f"{len(paths):,} image(s) are missing under {self.root}: {some_of(paths, 3)}. "
            "Give the folder that these paths start from with --root (--train-root for a custom training file)."
        )


class Download(msgspec.Struct, frozen=True, tag=True):
    """The user's cache, where what no downloaded zip holds is fetched image by image from `base_url`."""

    base_url: str

    def read(self, path: str) -> bytes:
        self.prepare([path])
        return self._cache().read(path)

    def prepare(self, paths: Iterable[str]) -> None:
        cache = self._cache()
        missing = cache.absent(paths)

        def fetch(path: str) -> None:
            fetch_image(self.base_url + path, Path(cache.root, path), MAX_IMAGE_BYTES)

        with Progress("Downloading images", len(missing)) as progress:
            for _ in thread_map(fetch, missing, _DOWNLOAD_THREADS):
                progress.advance()

    @staticmethod
    def _cache() -> Folder:
        return Folder(str(download_folder()))


class Drawn(msgspec.Struct, frozen=True, tag=True):
    """The toy benchmark, whose pictures follow from their names."""

    def read(self, path: str) -> bytes:
        return draw(path)

    def prepare(self, paths: Iterable[str]) -> None:
        """Every name can be drawn."""


ImageSource = Folder | Download | Drawn


@lru_cache(maxsize=4)
def _open_zip(path: Path, modified: int, process: int) -> zipfile.ZipFile:
    """Keyed by process too, since forked workers would share one file position."""
    return open_zip(path)
