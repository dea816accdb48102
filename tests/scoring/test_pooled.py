"""The metrics under one threshold, against scikit-learn over all judged pairs."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

import goso_bench
from goso_bench.scoring import pooled
from goso_bench.splits.rules import CROWD_ONLY
from tests.generated import long_table


def pairs_of(split):
    """Which are positive, and which count."""
    return split.truth.labels[split.truth.crops.classes] >= CROWD_ONLY, split.judged(split.query_ids())


def oracle(positive, scores):
    ranks = np.unique(scores, return_inverse=True)[1]
    false_rates, true_rates, _ = roc_curve(positive, ranks, drop_intermediate=False)
    return roc_auc_score(positive, ranks), np.interp(0.01, false_rates, true_rates)


def figures(result):
    return result.pooled.auroc, result.pooled.recall_at_1_percent_fpr


def shifted_scores(positive, seed=0):
    """Each query on a scale of its own, which only the pooled metrics notice."""
    generator = np.random.default_rng(seed)
    return generator.standard_normal(positive.shape) + 2 * positive + generator.standard_normal((len(positive), 1))


@pytest.mark.parametrize("change", [np.float32, np.round, lambda scores: np.where(scores > 2, np.inf, -np.inf)])
@pytest.mark.parametrize("absent", [0, 0.4, 0.995])
def test_they_equal_scikit_learns(split, change, absent):
    positive, judged = pairs_of(split)
    scores = change(shifted_scores(positive))
    given = np.random.default_rng(1).random(scores.shape) >= absent
    given[np.arange(len(given)), split.truth.crops.images] = True
    result = goso_bench.score(split, long_table(split, scores).filter(given.ravel()), missing="last")
    ranks = np.where(given, np.unique(scores, return_inverse=True)[1].reshape(scores.shape), -1)
    assert figures(result) == pytest.approx(oracle(positive[judged], ranks[judged]), abs=1e-12)
    assert result.pooled.exact


def test_all_negatives_pools_the_unjudged_too(federated):
    positive, _ = pairs_of(federated)
    scores, counted = shifted_scores(positive), np.arange(positive.shape[1]) != federated.truth.crops.images[:, None]
    result = goso_bench.score(federated, scores, negatives="all")
    assert figures(result) == pytest.approx(oracle(positive[counted], scores[counted]))


def test_equal_scores_give_chance(plain):
    result = goso_bench.score(plain, np.zeros(pairs_of(plain)[0].shape))
    assert figures(result) == pytest.approx((0.5, 0.01))
    assert "AUROC 50.0, recall 1.0 at 1% false positives" in str(result)
    assert result.to_dict()["pooled"]["exact"] is True


def test_thinning_is_bounded_close_and_blind_to_scale_and_order(toy, monkeypatch):
    positive, judged = pairs_of(toy)
    monkeypatch.setattr(pooled, "MOST_POSITIVES", most := int((positive & judged).sum()) // 3)
    monkeypatch.setattr(pooled, "MOST_NEGATIVES", most)
    scores, ids, scorer = shifted_scores(positive), toy.query_ids(), goso_bench.Scorer(toy)
    for rows in np.array_split(np.random.default_rng(2).permutation(len(ids)), 7):
        scorer.add(ids[rows], 1000 + scores[rows] / 1000)
    result = scorer.result()
    assert not result.pooled.exact
    assert all(sum(map(len, side)) < 1.1 * most for side in zip(*scorer._pooled, strict=True))
    assert result.pooled == goso_bench.score(toy, scores).pooled
    auroc, recall = oracle(positive[judged], scores[judged])
    assert figures(result) == (pytest.approx(auroc, abs=0.003), pytest.approx(recall, abs=0.03))
