"""Which split an entry is on, and whether it is official, as far as can be told without the entry's word."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from goso_bench.leaderboard.entry import Entry, slug
from goso_bench.splits.definitions import definition

COCO_SAMPLE = "cced4b2d53d210693fb93575b9a9a0298bc82d9adece33bad8059be9e87f479a"


class _Benchmark(NamedTuple):
    title: str
    gallery_images: int
    queries: dict[str, int] | None


_BENCHMARKS = {
    "coco-60-20": _Benchmark("COCO-60/20", 5000, {"small": 1580, "large": 7520}),
    "lvis-400": _Benchmark("LVIS-400", 19_809, None),
}


class SplitIdentity(NamedTuple):
    label: str  # for ids and paths
    title: str
    official: bool
    note: str


def identify(entry: Entry) -> SplitIdentity:
    if name := _official_benchmark(entry):
        unpinned = "No fingerprint is pinned yet: that it came from the official archives is the submitters' word."
        return SplitIdentity(name, _BENCHMARKS[name].title, True, "" if definition(name).fingerprint else unpinned)
    if entry.fingerprint == COCO_SAMPLE:
        note = "1,000 of val2017's 5,000 photographs: an easier gallery, so these are not COCO-60/20 scores."
        return SplitIdentity("coco-sample", "COCO sample (1,000 images)", False, note)
    note = "Not an official split, whatever its name: these scores compare only with each other."
    return SplitIdentity(f"{slug(entry.split)}-{entry.fingerprint[:8]}", entry.split, False, note)


def false_claims(entries: Sequence[Entry]) -> Iterator[str]:
    unpinned: dict[str, Entry] = {}
    for entry in entries:
        name = _official_benchmark(entry)
        if not name and any(definition(known).fingerprint == entry.fingerprint for known in _BENCHMARKS):
            yield f"{entry.name!r} has an official fingerprint, but not that split's classes, images or queries."
        elif not name and entry.official:
            yield (
                f"{entry.name!r} calls its split ({entry.fingerprint[:12]}) official, but it is not the pinned one. "
                "Submit it again; if it was built from the official archives, correct the pin under splits/."
            )
        elif name and unpinned.setdefault(name, entry).fingerprint != entry.fingerprint:
            yield f"{entry.name!r} and {unpinned[name].name!r} call different splits the official {name}. One is not."


def _official_benchmark(entry: Entry) -> str | None:
    for name, benchmark in _BENCHMARKS.items():
        defined = definition(name)
        classes = {(id_, True) for id_ in defined.known.values()} | {(id_, False) for id_ in defined.unknown.values()}
        if (
            (entry.fingerprint == defined.fingerprint if defined.fingerprint else entry.official)
            and entry.gallery_images == benchmark.gallery_images
            and {(row.id, row.known) for row in entry.classes} <= classes
            and (not benchmark.queries or entry.overall.queries == benchmark.queries[entry.query_set])
        ):
            return name
    return None
