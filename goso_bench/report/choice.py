"""Which queries a report shows."""

from collections.abc import Sequence
from difflib import get_close_matches
from statistics import median
from typing import Any, NamedTuple

from goso_bench.errors import GosoError, some_of
from goso_bench.splits.split import Split

# A row of `Result.per_query`.
Query = dict[str, Any]


class Section(NamedTuple):
    title: str
    explanation: str
    queries: list[Query]


def check_class_names(split: Split, names: Sequence[str]) -> None:
    truth = split.truth
    with_queries = {truth.classes.names[row] for row in set(truth.crops.classes.tolist())}
    for name in names:
        if name not in with_queries:
            alike = some_of(map(repr, get_close_matches(name, with_queries)))
            advice = f"Did you mean {alike}?" if alike else "`goso-bench inspect --per-class` lists the classes."
            raise GosoError(f"{split} has no queries of a class named {name!r}. {advice}")


def choose_queries(queries: list[Query], count: int, class_names: Sequence[str]) -> list[Section]:
    """`count` of each kind from the known classes and from the unknown ones, or from each named class. None twice."""
    if class_names:
        pools = [[query for query in queries if query["category"] == name] for name in dict.fromkeys(class_names)]
    else:
        pools = [[query for query in queries if query["known"] == known] for known in (True, False)]
    best = Section("Best queries", "The highest AP", [])
    typical = Section("Typical queries", "The AP nearest to the median", [])
    worst = Section("Worst queries", "The lowest AP", [])
    for pool in filter(None, pools):
        middle, taken = median(query["map"] for query in pool), set[int]()
        share = min(count, max(1, len(pool) // 3))
        for section, target in ((best, 1.0), (worst, 0.0), (typical, middle)):
            chosen = _nearest([query for query in pool if query["query_id"] not in taken], target, share, len(pool))
            taken.update(query["query_id"] for query in chosen)
            section.queries.extend(chosen)
    return [section for section in (best, typical, worst) if section.queries]


def _nearest(queries: list[Query], target: float, count: int, pool_size: int) -> list[Query]:
    """Of different classes where the nearest tenth of the pool allows it, since one class's queries fare alike."""
    ordered = sorted(queries, key=lambda query: abs(query["map"] - target))[: max(count, pool_size // 10)]
    first_of_class = {query["category_id"]: place for place, query in reversed(list(enumerate(ordered)))}
    firsts = set(first_of_class.values())
    places = sorted(range(len(ordered)), key=lambda place: place not in firsts)[:count]
    return [ordered[place] for place in sorted(places)]
