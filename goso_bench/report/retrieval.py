"""One query's ranking, as a reader sees it: the top results and the positives that were missed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from goso_bench.arrays import Floats, Ints, run_starts
from goso_bench.scoring.ranking import Negatives
from goso_bench.splits import rules
from goso_bench.splits.content import GroundTruth

MISSED_SHOWN = 4
SPREAD_BINS = 40


@dataclass(frozen=True)
class Hit:
    column: int
    verdict: Literal["right", "wrong", "unjudged"]
    score: float | None  # None for an absent pair
    first_rank: int
    last_rank: int  # beyond `first_rank` in a tie


@dataclass(frozen=True)
class Retrieval:
    top: list[Hit]  # among the images that count
    top_with_unjudged: list[Hit]  # empty unless unjudged images change the top
    missed: list[Hit]  # the lowest-ranked of `missed_count`
    missed_count: int  # positives that are not certainly in the top K
    spread: list[int]  # positives in each equal stretch of the ranking

    @property
    def hits(self) -> list[Hit]:
        return self.top + self.top_with_unjudged + self.missed


def retrieve(truth: GroundTruth, query: int, scores: Floats, negatives: Negatives, top: int) -> Retrieval:
    labels = truth.labels[truth.crops.classes[query]]
    others = np.arange(len(labels)) != truth.crops.images[query]
    left_out = (labels == rules.UNJUDGED) & (negatives == "judged")
    counted = _Ranking(np.flatnonzero(others & ~left_out), scores, labels)
    places = np.flatnonzero(labels[counted.columns] >= rules.CROWD_ONLY)
    missed = places[(counted.last_ranks[places] > len(places)) | np.isnan(scores[counted.columns[places]])]

    whole_top: list[Hit] = []
    # One value for every unjudged image is a filler from a method that skipped them.
    if left_out.sum() == 1 or len(np.unique(scores[left_out & ~np.isnan(scores)])) > 1:
        whole_top = _Ranking(np.flatnonzero(others), scores, labels).top(top)
    bins = min(SPREAD_BINS, len(counted.columns))
    return Retrieval(
        top=counted.top(top),
        top_with_unjudged=whole_top if any(hit.verdict == "unjudged" for hit in whole_top) else [],
        missed=[counted.hit(place) for place in missed[-MISSED_SHOWN:]],
        missed_count=len(missed),
        spread=np.bincount(places * bins // len(counted.columns), minlength=bins).tolist(),
    )


class _Ranking:
    """Best first and absent pairs last. In a tie the positives come last, so that it flatters no method."""

    def __init__(self, columns: Ints, scores: Floats, labels: Ints) -> None:
        self._scores, self._labels = scores, labels
        self.columns = columns[np.lexsort((labels[columns] >= rules.CROWD_ONLY, -scores[columns]))]
        self._scored = int(np.count_nonzero(~np.isnan(scores[columns])))
        starts = np.append(run_starts(scores[self.columns[: self._scored]]), self._scored)
        lengths = np.diff(starts, append=len(columns))
        self.first_ranks, self.last_ranks = np.repeat(starts + 1, lengths), np.repeat(starts + lengths, lengths)

    def top(self, count: int) -> list[Hit]:
        return [self.hit(place) for place in range(min(count, self._scored))]

    def hit(self, place: int) -> Hit:
        column = int(self.columns[place])
        label = self._labels[column]
        return Hit(
            column,
            "unjudged" if label == rules.UNJUDGED else "wrong" if label == rules.NEGATIVE else "right",
            float(self._scores[column]) if place < self._scored else None,
            int(self.first_ranks[place]),
            int(self.last_ranks[place]),
        )
