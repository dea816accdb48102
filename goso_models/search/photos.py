"""Finding the image files under a folder."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from goso_bench.data.image_sources import MAX_IMAGE_BYTES
from goso_bench.errors import GosoError
from goso_bench.files import StrPath

_READABLE = {".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# Photographs that cannot be decoded are tried too, so that they are listed and not passed over in silence.
IMAGE_SUFFIXES = _READABLE | {".arw", ".avif", ".cr2", ".cr3", ".dng", ".heic", ".heif", ".jxl", ".nef", ".orf", ".raf"}


class Listing(NamedTuple):
    files: dict[str, os.stat_result]  # by path within the folder
    skipped: dict[str, str]  # why; a folder's path ends in a slash


def list_photos(folder: Path) -> Listing:
    """Hidden files and folders are left out. Links are followed, and a folder is visited once."""
    listing, visited = Listing({}, {}), {folder.resolve()}

    def name_of(path: Path) -> str:
        return path.relative_to(folder).as_posix()

    def unlisted(error: OSError) -> None:
        listing.skipped[f"{name_of(Path(error.filename))}/"] = f"{error.strerror}."

    for parent, folders, files in os.walk(folder, onerror=unlisted, followlinks=True):
        unvisited = []
        for name in sorted(folders):
            if not name.startswith(".") and (real := Path(parent, name).resolve()) not in visited:
                visited.add(real)
                unvisited.append(name)
        folders[:] = unvisited
        # Strings, since `Path`s would take four times as long as the listing itself.
        prefix = f"{name_of(Path(parent))}/".removeprefix("./")
        for name in sorted(files):
            if not name.startswith(".") and name[name.rfind(".") :].lower() in IMAGE_SUFFIXES:
                try:
                    (prefix + name).encode()
                    listing.files[prefix + name] = _status(f"{parent}{os.sep}{name}")
                except UnicodeEncodeError:
                    listing.skipped[prefix + name] = "Its name is not UTF-8. Rename it."
                except (OSError, GosoError) as error:
                    listing.skipped[prefix + name] = reason(error)
    return listing


def read_photo(path: Path) -> bytes:
    _status(path)
    return path.read_bytes()


def reason(error: Exception) -> str:
    return f"{error.strerror}." if isinstance(error, OSError) and error.strerror else str(error)


def _status(path: StrPath) -> os.stat_result:
    status = os.stat(path)  # noqa: PTH116
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_IMAGE_BYTES:
        raise GosoError(f"{Path(path).name} is not a regular file of at most {MAX_IMAGE_BYTES >> 20} MiB.")
    return status
