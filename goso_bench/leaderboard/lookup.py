"""From what a user types to entries: names, boards' ids, entries' files, and predictions to score."""

from collections.abc import Sequence
from os.path import exists
from pathlib import Path

import msgspec

from goso_bench.errors import GosoError, some_of
from goso_bench.files import StrPath
from goso_bench.leaderboard.boards import board_id, by_board
from goso_bench.leaderboard.entry import MAX_NAME_LENGTH, BoardKey, Entry, name_key
from goso_bench.leaderboard.records import entry_from_results
from goso_bench.leaderboard.store import DEFAULT_FOLDER, Store, load_entries, load_entry
from goso_bench.scoring.api import score
from goso_bench.scoring.predictions import Predictions
from goso_bench.scoring.ranking import Negatives
from goso_bench.scoring.result import Missing
from goso_bench.splits.discovery import find_split
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split
from goso_bench.text_output import printable


def open_entry(given: str, leaderboard: StrPath = DEFAULT_FOLDER, board: str | None = None) -> Entry:
    """`given` is an entry's file, or else its name."""
    return load_entry(given) if _is_entry_file(given) else _find_entries(load_entries(leaderboard), [given], board)[0]


def open_methods(
    given: Sequence[str],
    leaderboard: StrPath = DEFAULT_FOLDER,
    board: str | None = None,
    split: StrPath | None = None,
    queries: QuerySet | None = None,
    negatives: Negatives = "judged",
    missing: Missing = "error",
) -> list[Entry]:
    """Each is an entry's file, predictions to score, or else an entry's name."""
    opened = Split(split) if split else None

    def fits(entry: Entry) -> bool:
        # `judged` is also what a user gets who says nothing, so it rules out no entry.
        on_split = not opened or opened.fingerprint == entry.fingerprint
        return on_split and queries in (None, entry.query_set) and negatives in ("judged", entry.negatives)

    def scored(path: Path) -> Entry:
        table = Predictions(path)
        found = opened or find_split(table.query_ids)
        result = score(found, table, queries=queries, negatives=negatives, missing=missing)
        name = (result.description and result.description.name) or path.name or str(path)
        return entry_from_results(result, printable(name)[:MAX_NAME_LENGTH])

    files = [item for item in given if exists(item)]  # noqa: PTH110 - Path's fails on a long name
    entries = {item: load_entry(item) if _is_entry_file(item) else scored(Path(item)) for item in files}
    for item, entry in entries.items():
        if not fits(entry):
            raise GosoError(
                f"{item} holds figures for {entry.split}, {entry.query_set} set, {entry.negatives} negatives, which is "
                "not what --split, --queries and --negatives ask for. Leave those out, or give its predictions."
            )
    if names := [item for item in given if item not in entries]:
        if not Store(leaderboard).exists():
            raise GosoError(f"{names[0]!r} is not a file, and {leaderboard} has no leaderboard to find the name on.")
        beside = next((entry.board for entry in entries.values()), None)
        candidates = list(filter(fits, load_entries(leaderboard)))
        entries |= zip(names, _find_entries(candidates, names, board, beside), strict=True)
    if len({entry.name for entry in entries.values()}) < len(entries):
        entries |= {item: msgspec.structs.replace(entries[item], name=item) for item in files}
    return [entries[item] for item in given]


def choose_boards(ids: Sequence[str], wanted: str | None) -> list[str]:
    chosen = [wanted] if wanted and wanted in ids else [id_ for id_ in ids if id_.startswith(wanted or "")]
    if wanted and not chosen:
        raise GosoError(f"No board's id begins with {wanted!r}. The boards are: {', '.join(sorted(ids))}.")
    return chosen


def _is_entry_file(given: str) -> bool:
    return given.lower().endswith(".json") and exists(given)  # noqa: PTH110


def _find_entries(
    entries: Sequence[Entry], names: Sequence[str], board: str | None = None, beside: BoardKey | None = None
) -> list[Entry]:
    """The named entries, from the one board that has them all. `board` is a board's id or its beginning."""
    ids = {key: board_id(ranked) for key, ranked in by_board(entries).items()}
    chosen = choose_boards(list(ids.values()), board)
    by_name = {(entry.board, name_key(entry.name)): entry for entry in entries if ids[entry.board] in chosen}
    for name in names:
        if all(key != name_key(name) for _, key in by_name):
            known = sorted({repr(entry.name) for entry in by_name.values()})
            raise GosoError(
                f"{name!r} is neither a file nor an entry's name. Entries that fit: {some_of(known or ['none'], 12)}."
            )
    fitting = [key for key in ids if beside in (None, key) and all((key, name_key(name)) in by_name for name in names)]
    if not fitting:
        raise GosoError(
            "These are not all on one board, so they are not comparable. See `goso-bench leaderboard show`."
        )
    if len(fitting) > 1:
        raise GosoError(f"Several boards fit: {', '.join(sorted(ids[key] for key in fitting))}. Choose with --board.")
    return [by_name[fitting[0], name_key(name)] for name in names]
