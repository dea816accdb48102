"""Files under a data root, unpacked or still inside their official zips."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from goso_bench.errors import GosoError
from goso_bench.files import file_sha256

MAX_ANNOTATION_BYTES = 8 << 30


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
            return read_file(self.path, MAX_ANNOTATION_BYTES)
        with open_zip(self.path) as archive:
            return read_member(archive, self.member, MAX_ANNOTATION_BYTES)


def find_annotation_file(root: Path, member: str, archive: Archive) -> AnnotationFile | None:
    """Look in `root` and `root/annotations`, first for the unpacked file and then for its zip."""
    folders = (root / "annotations", root)
    for name, inside in ((Path(member).name, None), (archive.name, member)):
        for folder in folders:
            if (folder / name).is_file():
                return AnnotationFile(folder / name, inside)
    return None


def read_file(path: Path, most_bytes: int) -> bytes:
    _check_size(path, path.stat().st_size, most_bytes)
    return path.read_bytes()


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise GosoError(f"{path} is damaged or incomplete ({error}). Download it again.") from None


def read_member(archive: zipfile.ZipFile, member: str, most_bytes: int) -> bytes:
    if member not in archive.NameToInfo:
        raise GosoError(f"{archive.filename} does not hold {member}. Use the official archive.")
    name, size = f"{member} in {archive.filename}", archive.getinfo(member).file_size
    _check_size(name, size, most_bytes)
    try:
        with archive.open(member) as file:
            return file.read(size + 1)  # With no count, zipfile inflates far past a size that is understated.
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise GosoError(f"{name} is damaged ({error}). Download the zip again.") from None
    except RuntimeError:  # Windows compresses large folders with Deflate64.
        raise GosoError(f"{name} is encrypted, or compressed in a way that Python cannot read. Unpack it.") from None


def _check_size(name: object, size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise GosoError(f"{name} has {size:,} bytes; such a file may have {most_bytes:,} at most.")
