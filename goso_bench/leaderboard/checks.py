"""Everything about a leaderboard that can be checked without predictions or splits."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from goso_bench.errors import GosoError
from goso_bench.files import StrPath
from goso_bench.leaderboard.boards import Boards, by_board
from goso_bench.leaderboard.entry import Entry, name_key
from goso_bench.leaderboard.official import false_claims
from goso_bench.leaderboard.page import render_page
from goso_bench.leaderboard.standing import Verification
from goso_bench.leaderboard.store import (
    BOARDS_FILE,
    DEFAULT_FOLDER,
    PAGE_FILE,
    SCHEMA_FILE,
    Store,
    entry_schema,
    load_entry,
)
from goso_bench.leaderboard.summary import first_difference


def check(leaderboard: StrPath = DEFAULT_FOLDER) -> list[str]:
    """A message for each fault."""
    store, entries, faults = Store(leaderboard), {}, []
    for path in store.entry_paths():
        try:
            entries[path] = load_entry(path)
        except GosoError as error:
            faults.append(str(error))
    if faults:
        return faults
    try:
        faults += false_claims(list(entries.values()))
        for ranked in by_board(list(entries.values())).values():
            faults += _board_faults(ranked)
        records = store.verifications()
        faults += _unfounded_verifications(store, entries, records)
        faults += _stale_files(store, store.boards(entries, records))
    except GosoError as error:
        faults.append(str(error))
    return faults


def duplication(entry: Entry, other: Entry) -> str | None:
    if entry.board != other.board:
        return None
    if name_key(entry.name) == name_key(other.name):
        return f"This board already has an entry named {other.name!r}."
    if entry.predictions == other.predictions:
        return f"The predictions of {entry.name!r} are already on this board, as {other.name!r}."
    return None


def _board_faults(ranked: Sequence[Entry]) -> Iterator[str]:
    first_with: dict[object, Entry] = {}
    for entry in ranked:
        holders = [first_with.setdefault(key, entry) for key in (name_key(entry.name), entry.predictions)]
        if other := next((holder for holder in holders if holder is not entry), None):
            yield f"{duplication(entry, other)} Delete one of the two."
        if None in entry.predictions or len(entry.predictions) < len(entry.runs):
            yield f"Each run of {entry.name!r} must have its own predictions' SHA-256. Submit it again."
        if difference := first_difference(_chance(entry), _chance(ranked[0])):
            yield f"{entry.name!r} and {ranked[0].name!r} claim one split but differ in its chance level: {difference}."


def _chance(entry: Entry) -> dict[str, object]:
    return {group: figures and figures.chance for group, figures in entry.metrics.items()}


def _unfounded_verifications(
    store: Store, entries: Mapping[Path, Entry], records: Mapping[Path, Verification]
) -> Iterator[str]:
    owners = {store.verification_path(path): entry for path, entry in entries.items()}
    for path, record in records.items():
        if objection := record.objection(owners[path]) if path in owners else "there is no such entry":
            yield f"{path} does not hold: {objection}. Delete it, or verify the entry again."


def _stale_files(store: Store, boards: Boards) -> Iterator[str]:
    def is_current(name: str, content: bytes) -> bool:
        if name == PAGE_FILE:
            # Drawn from the stored figures, so that a last digit of this machine's cannot change a rounding.
            stored = msgspec.json.decode((store.folder / BOARDS_FILE).read_bytes(), type=Boards)
            return content.replace(b"\r\n", b"\n") == render_page(stored).encode()
        return not first_difference(msgspec.json.decode(content), boards if name == BOARDS_FILE else entry_schema())

    for name in (SCHEMA_FILE, BOARDS_FILE, PAGE_FILE):
        try:
            current = is_current(name, (store.folder / name).read_bytes())
        except FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            current = False
        if not current:
            yield f"{store.folder / name} is not current. Run `goso-bench leaderboard build`."
            return
