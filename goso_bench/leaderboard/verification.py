"""Scoring an entry's predictions again. Its command is never run here: it is a stranger's text."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from goso_bench.errors import GosoError
from goso_bench.files import StrPath, cache_folder
from goso_bench.leaderboard.boards import CLASS_GROUPS
from goso_bench.leaderboard.declarations import SEEN
from goso_bench.leaderboard.entry import Entry, Run, slug
from goso_bench.leaderboard.official import identify
from goso_bench.leaderboard.paired import check_comparable
from goso_bench.leaderboard.records import entry_from_results
from goso_bench.leaderboard.standing import Verification
from goso_bench.leaderboard.store import Store
from goso_bench.leaderboard.submission import predictions_sha256
from goso_bench.leaderboard.summary import first_difference
from goso_bench.scoring.api import score
from goso_bench.scoring.result import Result
from goso_bench.splits.manifest import split_folders
from goso_bench.splits.split import Split, as_split
from goso_bench.versioned import encode_json
lazy from goso_bench.data.downloads import fetch_file

MAX_DOWNLOAD_BYTES = 16 << 30  # five times the wide predictions of LVIS's large set


def verify(
    entry: Entry, predictions: Sequence[StrPath] = (), split: Split | StrPath | None = None, reproduced: bool = False
) -> Verification:
    """Raises unless the predictions bear the entry out. Without any, they are fetched from the entry's addresses.

    With `reproduced` they come from running the entry's command again, and need only come close.
    """
    opened = _split_of(entry, split)
    if not predictions and not reproduced and all(run.predictions_url for run in entry.runs):
        predictions = [_download(run) for run in entry.runs]
    files = {predictions_sha256(path): path for path in predictions}
    if len(files) != len(entry.runs):
        raise GosoError(f"{entry.name!r} has {len(entry.runs)} run(s). Give one predictions file for each.")
    hashes = list(files) if reproduced else [run.predictions_sha256 or "" for run in entry.runs]
    if foreign := [path for sha256, path in files.items() if sha256 not in hashes]:
        raise GosoError(
            f"{foreign[0]} is not what {entry.name!r} was made from: its SHA-256 differs. Give the submitted file, "
            "or add --reproduced if this one comes from running the entry's command."
        )
    results = [
        score(opened, files[sha256], queries=entry.query_set, negatives=entry.negatives, missing=entry.missing)
        for sha256 in hashes
    ]
    again = entry_from_results([replace(result, description=None) for result in results], entry.name)
    fault = _hidden_disclosure(entry, results) or (
        None if reproduced else first_difference(_facts(entry), _facts(again))
    )
    if fault:
        raise GosoError(f"{entry.name!r} is not what its predictions give: {fault}. Submit it again.")
    if entry.official and not opened.official and not identify(entry).official:
        raise GosoError(f"{entry.name!r} calls its split official, but {opened} is not. Submit it again.")
    check_comparable(entry, again)
    verification = Verification(
        name=entry.name,
        entry_sha256=entry.sha256(),
        standing="reproduced" if reproduced else "rescored",
        predictions_sha256=hashes,
        largest_difference=_largest_difference(entry, again),
    )
    if objection := verification.objection(entry):
        raise GosoError(f"{entry.name!r} is not {verification.standing}: {objection}.")
    return verification


def record_verification(verification: Verification, leaderboard: StrPath) -> Path:
    """Raise the entry's standing. A reproduction is never replaced by a mere rescoring."""
    store = Store(leaderboard)
    store.require()
    with store.editing():
        entries = store.entries()
        owner = next((path for path, entry in entries.items() if not verification.objection(entry)), None)
        if owner is None:
            raise GosoError(f"{verification.name!r} is not on the leaderboard in {store.folder}. Submit it first.")
        path, records = store.verification_path(owner), store.verifications()
        if path not in records or records[path].objection(entries[owner]) or verification.standing == "reproduced":
            records[path] = verification
        store.publish(store.boards(entries, records), {path: encode_json(records[path])})
    return path


def _split_of(entry: Entry, split: Split | StrPath | None) -> Split:
    given = [split] if split else split_folders(Path("splits"))
    for candidate in given:
        opened = as_split(candidate)
        if opened.fingerprint == entry.fingerprint:
            return opened
    raise GosoError(
        f"{entry.name!r} was scored on the split {entry.split!r} with fingerprint {entry.fingerprint[:12]}, which is "
        f"not {split or 'under ./splits'}. Build it, and name it with --split."
    )


def _download(run: Run) -> Path:
    url, sha256 = str(run.predictions_url), str(run.predictions_sha256)
    # The suffix tells the reader a file's compression.
    target = cache_folder() / "predictions" / f"{sha256}.{slug(Path(url.partition('?')[0]).suffix)}"
    fetch_file(url, sha256, target, MAX_DOWNLOAD_BYTES, "Give the predictions' file instead.")
    return target


def _hidden_disclosure(entry: Entry, results: Sequence[Result]) -> str | None:
    for recorded in filter(None, (result.description for result in results)):
        if (recorded.gallery_images_seen_in_training or 0) > (entry.description.gallery_images_seen_in_training or 0):
            return f"they record {SEEN} = {recorded.gallery_images_seen_in_training}"
        if recorded.rerank_top_k and not entry.description.rerank_top_k:
            return f"they record rerank_top_k = {recorded.rerank_top_k}"
    return None


def _facts(entry: Entry) -> dict[str, object]:
    runs = [{"means": run.means, "absent_pairs": run.absent_pairs, "tied_share": run.tied_share} for run in entry.runs]
    fields = ("metrics", "target_sizes", "classes", "gallery_images")
    return {field: getattr(entry, field) for field in fields} | {"runs": runs}


def _largest_difference(entry: Entry, again: Entry) -> float:
    return max(
        abs(ours - theirs)
        for group in CLASS_GROUPS
        if (figures := entry.figures(group)) and (figures_again := again.figures(group))
        for ours, theirs in zip(figures.values(), figures_again.values(), strict=True)
    )
