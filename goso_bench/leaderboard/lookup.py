"""Finding the entries that a user names."""

from collections.abc import Sequence

from goso_bench.errors import GosoError, some_of
from goso_bench.leaderboard.boards import board_id, by_board
from goso_bench.leaderboard.entry import BoardKey, Entry, name_key


def find_entries(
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


def choose_boards(ids: Sequence[str], wanted: str | None) -> list[str]:
    chosen = [wanted] if wanted and wanted in ids else [id_ for id_ in ids if id_.startswith(wanted or "")]
    if wanted and not chosen:
        raise GosoError(f"No board's id begins with {wanted!r}. The boards are: {', '.join(sorted(ids))}.")
    return chosen
