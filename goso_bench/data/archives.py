"""Files under a data root, unpacked or still inside their official zips."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from goso_bench.errors import GosoError
from goso_bench.files import file_sha256

MAX_ANNOTATION_BYTES = 8 << 30
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError)


class Archive(msgspec.Struct, frozen=True):
    """An official download."""

    url: str
    bytes: int
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[1]

    def matches(self, path: Path) -> bool:
        return path.stat().st_size == self.bytes and file_sha256(path) == self.sha256


@dataclass(frozen=True)
class AnnotationFile:
    """A JSON file, or the `member` of a zip."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    def read(self) -> bytes:
        if self.member is None:
            self._check_size(self.path.stat().st_size)
            return self.path.read_bytes()
        try:
            with zipfile.ZipFile(self.path) as archive:
                size = archive.getinfo(self.member).file_size
                self._check_size(size)
                with archive.open(self.member) as file:
                    return file.read(size + 1)
        except KeyError:
            raise GosoError(f"{self.path} does not hold {self.member}. Use the official archive.") from None
        except ZIP_ERRORS as error:
            raise GosoError(f"{self.path} is damaged or incomplete ({error}). Download it again.") from None

    def _check_size(self, size: int) -> None:
        if size > MAX_ANNOTATION_BYTES:
            raise GosoError(f"{self} has {size:,} bytes; an annotation file may have {MAX_ANNOTATION_BYTES:,} at most.")


def find_annotation_file(root: Path, member: str, archive: Archive) -> AnnotationFile | None:
    """Look in `root` and `root/annotations`, first for the unpacked file and then for its zip."""
    folders = (root / "annotations", root)
    for name, inside in ((Path(member).name, None), (archive.name, member)):
        for folder in folders:
            if (folder / name).is_file():
                return AnnotationFile(folder / name, inside)
    return None
