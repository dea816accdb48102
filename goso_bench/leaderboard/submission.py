"""Scoring predictions files into an entry, and putting it on a leaderboard."""

import hashlib
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace as replaced

from goso_bench.errors import GosoError
from goso_bench.files import StrPath, file_sha256
from goso_bench.leaderboard.boards import Board
from goso_bench.leaderboard.checks import duplication
from goso_bench.leaderboard.declarations import check_url, declared_by_run
from goso_bench.leaderboard.entry import Entry, encode_entry
from goso_bench.leaderboard.records import checked_name, entry_from_results, validated, with_name
from goso_bench.leaderboard.store import DEFAULT_FOLDER, MAX_FILE_BYTES, Store
from goso_bench.scoring.api import score
from goso_bench.scoring.description import Description
from goso_bench.scoring.long import LONG
from goso_bench.scoring.predictions import WIDE, Predictions
from goso_bench.scoring.ranking import Negatives
from goso_bench.scoring.result import Missing
from goso_bench.scoring.sources import open_sources
from goso_bench.splits.discovery import find_split
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import Split, as_split


class Submission(NamedTuple):
    entry: Entry
    path: Path
    board: Board
    hints: list[str]


def submit(
    predictions: StrPath | Sequence[StrPath],
    name: str | None = None,
    description: Description | None = None,
    *,
    split: Split | StrPath | None = None,
    leaderboard: StrPath = DEFAULT_FOLDER,
    queries: QuerySet | None = None,
    negatives: Negatives = "judged",
    missing: Missing = "error",
    predictions_urls: Sequence[str] = (),
    replace: bool = False,
) -> Submission:
    """Score one file, or one for each seed, write the entry and regenerate the leaderboard's files.

    What `name` and `description` state overrides the descriptions in the files.
    """
    paths = [predictions] if isinstance(predictions, str | PathLike) else list(predictions)
    if not paths or len(predictions_urls) not in (0, len(paths)):
        raise GosoError("Give at least one predictions file, and --predictions-url once for each or not at all.")
    for url in predictions_urls:
        check_url("predictions_url", url)
    hashes = [predictions_sha256(path) for path in paths]
    _refuse_repeats(paths, hashes)
    tables = [Predictions(path) for path in paths]
    # Before the scoring, which may take minutes.
    checked_name(declared_by_run([table.description for table in tables], with_name(description, name))[0].get("name"))

    found = as_split(split) if split else find_split(tables[0].query_ids)
    results = [score(found, table, queries=queries, negatives=negatives, missing=missing) for table in tables]
    _refuse_repeats(paths, [(result.per_class, result.tied_share) for result in results])
    entry = entry_from_results(results, name, description)
    runs = [
        replaced(run, predictions_sha256=sha256, predictions_url=predictions_urls[index] if predictions_urls else None)
        for index, (run, sha256) in enumerate(zip(entry.runs, hashes, strict=True))
    ]
    entry = validated(replaced(entry, runs=runs))
    hints = list(dict.fromkeys(hint for result in results for hint in result.hints))
    return Submission(entry, *_add(Store(leaderboard), entry, replace), hints)


def predictions_sha256(path: StrPath) -> str:
    """A file's SHA-256; for a folder, that of its shards' sorted hex digests, each followed by a newline."""
    digests = [file_sha256(source.origin) for source in open_sources(path, (WIDE, LONG))]
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(f"{digest}\n" for digest in sorted(digests)).encode()).hexdigest()


def _refuse_repeats(paths: Sequence[StrPath], contents: Sequence[object]) -> None:
    for index, content in enumerate(contents):
        if (first := contents.index(content)) != index:
            raise GosoError(
                f"{paths[first]} and {paths[index]} are the same predictions, so they are not two seeds. Give one."
            )


def _add(store: Store, entry: Entry, replace: bool) -> tuple[Path, Board]:
    content = encode_entry(entry)
    if len(content) > MAX_FILE_BYTES:
        raise GosoError(f"The entry would be over {MAX_FILE_BYTES >> 20} MB. Shorten its description.")
    with store.editing():
        entries, records = store.entries(), store.verifications()
        path, displaced = _place(entry, store.new_path(entry), entries, replace)
        boards = store.boards({old: entries[old] for old in entries if old != displaced} | {path: entry}, records)
        store.publish(boards, {path: content})
        # Last, and the record before its entry, so that after a kill the same command finds what is left.
        if (record := records.get(store.verification_path(path))) and record.objection(entry):
            store.verification_path(path).unlink()
        if displaced and displaced != path:
            store.verification_path(displaced).unlink(missing_ok=True)
            displaced.unlink()
    return path, next(
        each for each in boards.boards if (each.fingerprint, each.query_set, each.negatives) == entry.board
    )


def _place(entry: Entry, new_path: Path, entries: Mapping[Path, Entry], replace: bool) -> tuple[Path, Path | None]:
    """The entry's path, and that of the one it displaces. The very same entry may come again, as after a kill."""
    same = next((old for old, other in entries.items() if other == entry), None)
    clashes = {old: clash for old, other in entries.items() if old != same and (clash := duplication(entry, other))}
    if len(clashes) > 1:
        raise GosoError(f"{' '.join(clashes.values())} One submission replaces one entry: delete the other first.")
    displaced = next(iter(clashes), None)
    if displaced and not replace:
        raise GosoError(f"{clashes[displaced]} Add --replace to take the place of {displaced}.")
    path = same or (displaced if displaced and entries[displaced].name == entry.name else new_path)
    if path in entries and path not in (same, displaced):
        raise GosoError(f"{path} holds another entry, {entries[path].name!r}. Rename that file.")
    return path, displaced
