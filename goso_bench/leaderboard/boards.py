"""Entries ranked into boards: the content of leaderboard.json, from which the page and `show` are drawn."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from goso_bench.leaderboard.entry import BoardKey, Declaration, Entry, Run, by_group, name_key
from goso_bench.leaderboard.official import SplitIdentity, identify
from goso_bench.leaderboard.paired import Difference, holm, is_significant, paired_difference
from goso_bench.leaderboard.standing import Standing
from goso_bench.scoring.ranking import Negatives
from goso_bench.scoring.result import GroupFigures, Metrics, Missing
from goso_bench.splits.rules import QuerySet

FORMAT_VERSION = 1
CLASS_GROUPS = ("all", "known", "unknown")


class Gain(msgspec.Struct, frozen=True):
    frozen_entry: str
    map: dict[str, Difference | None]  # by CLASS_GROUPS


class Row(msgspec.Struct, frozen=True, kw_only=True):
    rank: int
    name: str
    standing: Standing
    description: Declaration
    missing: Missing
    metrics: dict[str, GroupFigures | None]
    target_sizes: dict[str, GroupFigures | None]
    spread: dict[str, Metrics] | None
    runs: list[Run]
    against_leader: Difference | None
    adjusted_p_value: float | None
    level_with_leader: bool
    gain_over_frozen: Gain | None

    def figures(self, group: str) -> GroupFigures | None:
        return by_group(self.metrics, self.target_sizes)[group]


class Board(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    title: str
    official: bool
    note: str
    fingerprint: str
    query_set: QuerySet
    negatives: Negatives
    gallery_images: int
    queries: int
    entries: list[Row]


class Boards(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    boards: list[Board]


def split_of(entries: Sequence[Entry]) -> SplitIdentity:
    """Of one board. One entry that does not bear out an unpinned split's claim to be official withholds it."""
    return min(map(identify, entries), key=lambda split: (split.official, split))


def board_id(entries: Sequence[Entry]) -> str:
    entry = entries[0]
    return f"{split_of(entries).label}-{entry.query_set}{'-all-negatives' if entry.negatives == 'all' else ''}"


def by_board(entries: Sequence[Entry]) -> dict[BoardKey, list[Entry]]:
    """Each board's entries, best overall mAP first."""
    boards = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (-entry.overall.map, entry.name)):
        boards[entry.board].append(entry)
    return boards


def rank(entries: Sequence[Entry], standings: Mapping[str, Standing]) -> Boards:
    """`standings` goes by each entry's SHA-256."""
    boards = [_board(ranked, standings) for ranked in by_board(entries).values()]
    return Boards(boards=sorted(boards, key=lambda board: (not board.official, board.id, board.fingerprint)))


def _board(ranked: Sequence[Entry], standings: Mapping[str, Standing]) -> Board:
    leader = ranked[0]
    differences = [None, *(paired_difference(entry, leader) for entry in ranked[1:])]
    p_values = holm([difference.p_value if difference else None for difference in differences])
    # Equal scores share the best of their places.
    places = {entry.overall.map: place for place, entry in reversed(list(enumerate(ranked, 1)))}
    frozen = defaultdict(list)
    for entry in filter(_is_plain_frozen, ranked):
        frozen[_backbone_key(entry)].append(entry)
    rows = [
        Row(
            rank=places[entry.overall.map],
            name=entry.name,
            standing=standings.get(entry.sha256(), "self-reported"),
            description=entry.description,
            missing=entry.missing,
            metrics=entry.metrics,
            target_sizes=entry.target_sizes,
            spread=entry.spread,
            runs=entry.runs,
            against_leader=difference,
            adjusted_p_value=p_value,
            level_with_leader=p_value is not None and not is_significant(p_value),
            gain_over_frozen=_gain(entry, frozen[_backbone_key(entry)]),
        )
        for entry, difference, p_value in zip(ranked, differences, p_values, strict=True)
    ]
    split = split_of(ranked)
    return Board(
        id=board_id(ranked),
        title=split.title,
        official=split.official,
        note=split.note,
        **leader.board._asdict(),
        gallery_images=leader.gallery_images,
        queries=leader.overall.queries,
        entries=rows,
    )


def _gain(entry: Entry, frozen_best_first: Sequence[Entry]) -> Gain | None:
    """Over the best plain frozen entry, so that a weak one cannot flatter."""
    if _is_plain_frozen(entry) or not entry.description.backbone:
        return None
    for frozen in frozen_best_first:
        if _same_pretraining(entry.description, frozen.description):
            return Gain(frozen.name, {group: paired_difference(entry, frozen, "map", group) for group in CLASS_GROUPS})
    return None


def _is_plain_frozen(entry: Entry) -> bool:
    declared = entry.description
    extras = declared.uses_other_gallery_images or declared.uses_other_queries or declared.uses_class_names
    return name_key(declared.method or "") == "frozen" and not extras


def _backbone_key(entry: Entry) -> str:
    return name_key(entry.description.backbone or "")


def _same_pretraining(ours: Declaration, theirs: Declaration) -> bool:
    """As far as both declare it. One architecture with other pretraining is another backbone."""
    stated = [(ours.pretraining, theirs.pretraining), (ours.pretraining_scale, theirs.pretraining_scale)]
    return all(name_key(one) == name_key(other) for one, other in stated if one and other)
