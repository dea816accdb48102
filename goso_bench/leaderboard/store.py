"""A leaderboard's folder: entries and verification records, one file each, and the files generated from them."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock

from goso_bench.errors import GosoError
from goso_bench.files import StrPath, write_together
from goso_bench.leaderboard import entry as entry_format
from goso_bench.leaderboard import standing as standing_format
from goso_bench.leaderboard.boards import Boards, board_id, rank
from goso_bench.leaderboard.entry import Entry, name_key, slug
from goso_bench.leaderboard.page import render_page
from goso_bench.leaderboard.standing import Standing, Verification
from goso_bench.leaderboard.summary import inconsistency
from goso_bench.text_output import printable
from goso_bench.versioned import decode_versioned, encode_json

DEFAULT_FOLDER = "leaderboard"
BOARDS_FILE, PAGE_FILE, SCHEMA_FILE = "leaderboard.json", "index.html", "entry.schema.json"
MAX_FILE_BYTES = 20 << 20


class Store:
    def __init__(self, folder: StrPath = DEFAULT_FOLDER) -> None:
        self.folder = Path(folder)
        self.entry_folder, self.verification_folder = self.folder / "entries", self.folder / "verifications"

    def exists(self) -> bool:
        return self.entry_folder.is_dir() or (self.folder / SCHEMA_FILE).is_file()

    def require(self) -> None:
        if not self.exists():
            raise GosoError(
                f"There is no leaderboard in {self.folder}. Name one with --leaderboard, or start one with "
                "`goso-bench submit`."
            )

    def entry_paths(self) -> list[Path]:
        self.require()
        return _json_files(self.entry_folder)

    def entries(self) -> dict[Path, Entry]:
        return {path: load_entry(path) for path in self.entry_paths()}

    def new_path(self, entry: Entry) -> Path:
        """Only letters and digits of the name reach the path; the hash keeps `a+b` and `a-b` apart."""
        tag = hashlib.sha256(name_key(entry.name).encode()).hexdigest()[:8]
        return self.entry_folder / board_id([entry]) / f"{slug(entry.name)}-{tag}.json"

    def verification_path(self, entry_path: Path) -> Path:
        return self.verification_folder / entry_path.relative_to(self.entry_folder)

    def verifications(self) -> dict[Path, Verification]:
        newest = standing_format.FORMAT_VERSION
        return {path: _read(path, Verification, newest) for path in _json_files(self.verification_folder)}

    def boards(self, entries: Mapping[Path, Entry], records: Mapping[Path, Verification]) -> Boards:
        standings: dict[str, Standing] = {
            record.entry_sha256: record.standing
            for path, entry in entries.items()
            if (record := records.get(self.verification_path(path))) and not record.objection(entry)
        }
        return rank(list(entries.values()), standings)

    def publish(self, boards: Boards, new_files: Mapping[Path, bytes] | None = None) -> None:
        """Write `new_files` and the generated ones. All are whole before the first takes its place."""
        contents = {
            self.folder / PAGE_FILE: render_page(boards).encode(),
            self.folder / BOARDS_FILE: encode_json(boards),
            self.folder / SCHEMA_FILE: encode_json(entry_schema()),
            **(new_files or {}),
        }
        write_together(contents)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """One writer at a time. Starts a leaderboard where there is none, but never over someone's own files."""
        taken = [name for name in (BOARDS_FILE, PAGE_FILE) if (self.folder / name).exists()]
        if taken and not self.exists():
            raise GosoError(
                f"{self.folder} is not a leaderboard, and its {taken[0]} would be overwritten. "
                "Name another folder with --leaderboard."
            )
        self.entry_folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            yield


def load_entry(path: StrPath) -> Entry:
    """Refuses an entry that does not fit the schema or contradicts itself."""
    entry = _read(Path(path), Entry, entry_format.FORMAT_VERSION)
    if fault := inconsistency(entry):
        raise GosoError(printable(f"{path} was edited: {fault}. Restore the file, or delete it and submit again."))
    return entry


def load_entries(leaderboard: StrPath = DEFAULT_FOLDER) -> list[Entry]:
    return list(Store(leaderboard).entries().values())


def load_boards(leaderboard: StrPath = DEFAULT_FOLDER) -> Boards:
    """Ranked afresh from the entries."""
    store = Store(leaderboard)
    return store.boards(store.entries(), store.verifications())


def rebuild(leaderboard: StrPath = DEFAULT_FOLDER) -> None:
    store = Store(leaderboard)
    store.require()
    with store.editing():
        store.publish(load_boards(leaderboard))


def entry_schema() -> dict[str, object]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Entry)}


def _json_files(folder: Path) -> list[Path]:
    """Not the hidden ones, such as the copies that Jupyter's editor keeps in .ipynb_checkpoints."""
    found = folder.rglob("*.json")
    return sorted(path for path in found if not any(part[0] == "." for part in path.relative_to(folder).parts))


def _read[Stored](path: Path, shape: type[Stored], newest: int) -> Stored:
    if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
        raise GosoError(f"{path} is no regular file of at most {MAX_FILE_BYTES >> 20} MB, as a leaderboard's are.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise GosoError(f"{path} is not in UTF-8. Restore the file, or save it in that encoding.") from None
    return decode_versioned(text.encode(), shape, newest, path)
