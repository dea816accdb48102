import numpy as np
import pytest
from scipy.stats import rankdata

from goso_bench.report.retrieval import retrieve
from goso_bench.splits import rules


def ranks(hits):
    return [(hit.first_rank, hit.last_rank) for hit in hits]


@pytest.mark.parametrize("negatives", ["judged", "all"])
def test_ranks_and_misses_agree_with_scipy(awkward, negatives):
    truth, generator = awkward.truth, np.random.default_rng(0)
    for query in range(len(truth.query_ids)):
        labels = truth.labels[truth.crops.classes[query]]
        scores = generator.choice([-np.inf, np.inf, *range(query)], len(labels))
        counted = [
            column
            for column, label in enumerate(labels)
            if column != truth.crops.images[query] and (label != rules.UNJUDGED or negatives == "all")
        ]
        spans = zip(rankdata(-scores[counted], "min"), rankdata(-scores[counted], "max"), strict=True)
        expected = dict(zip(counted, spans, strict=True))
        positives = [column for column in counted if labels[column] >= rules.CROWD_ONLY]
        missed = sorted(expected[column] for column in positives if expected[column][1] > len(positives))

        found = retrieve(truth, query, scores, negatives, top=99)
        assert dict(zip((hit.column for hit in found.top), ranks(found.top), strict=True)) == expected
        assert ranks(found.top) == sorted(expected.values())
        assert sorted(hit.column for hit in found.top if hit.verdict == "right") == positives
        assert (found.missed_count, ranks(found.missed)) == (len(missed), missed[-4:])
        assert sum(found.spread) == len(positives)


def test_equal_scores_show_no_right_result_and_miss_everything(awkward):
    found = retrieve(awkward.truth, 0, np.zeros(40), "judged", top=8)
    assert [hit.verdict for hit in found.top] == ["wrong"] * 8
    assert set(ranks(found.hits)) == {(1, 19)}
    assert found.missed_count == 9


def test_unjudged_images_stand_apart_and_the_source_nowhere(awkward):
    truth = awkward.truth
    unjudged = truth.labels[truth.crops.classes[0]] == rules.UNJUDGED
    scores = np.arange(40.0) + 100 * unjudged
    scores[truth.crops.images[0]] = 1000
    found = retrieve(truth, 0, scores, "judged", top=8)
    assert [hit.verdict for hit in found.top_with_unjudged] == ["unjudged"] * 8
    assert {hit.verdict for hit in found.top} == {"right", "wrong"}
    assert truth.crops.images[0] not in [hit.column for hit in found.hits]


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_a_filler_for_skipped_images_is_no_result(awkward, filler):
    unjudged = awkward.truth.labels[awkward.truth.crops.classes[0]] == rules.UNJUDGED
    scores = np.where(unjudged, filler, -np.arange(1.0, 41))
    assert retrieve(awkward.truth, 0, scores, "judged", top=8).top_with_unjudged == []


def test_absent_pairs_rank_below_minus_infinity_and_are_no_results(awkward):
    negative = int(np.argmax(awkward.truth.labels[awkward.truth.crops.classes[0]] == rules.NEGATIVE))
    scores = np.full(40, np.nan)
    scores[negative] = -np.inf
    found = retrieve(awkward.truth, 0, scores, "judged", top=8)
    assert [(hit.column, hit.last_rank) for hit in found.top] == [(negative, 1)]
    assert {(hit.score, hit.first_rank, hit.last_rank) for hit in found.missed} == {(None, 2, 19)}
