import numpy as np
import pytest
import scipy.stats

import goso_bench
from benchmarks.bench_paired import rejection_rate
from goso_bench import GosoError
from goso_bench.leaderboard import ALL_GROUPS, entry_from_results, holm, paired_difference
from goso_bench.leaderboard.paired import sign_flip_test


@pytest.mark.parametrize("classes", [20, 80])
def test_equally_good_methods_are_rejected_about_one_time_in_twenty(classes):
    # Three standard errors of 1,500 trials.
    assert rejection_rate(classes, trials=1500) == pytest.approx(0.05, abs=0.017)


def test_a_real_gain_is_found():
    assert rejection_rate(20, trials=100, gain=0.08) > 0.8


@pytest.mark.parametrize(("classes", "tolerance"), [(2, 0), (6, 0), (12, 0), (17, 0.015)])
def test_p_values_are_scipys(classes, tolerance):
    random = np.random.RandomState(classes)
    differences, counts = random.normal(0.02, 0.05, classes), random.randint(1, 101, classes)
    exact = scipy.stats.permutation_test(
        [differences * counts], np.sum, permutation_type="samples", n_resamples=np.inf, vectorized=True
    )
    assert sign_flip_test(differences, counts).p_value == pytest.approx(exact.pvalue, abs=tolerance)


@pytest.mark.parametrize("classes", [6, 7, 15, 16, 20, 80])
def test_the_interval_is_exactly_what_the_test_does_not_reject(classes):
    random = np.random.RandomState(classes)
    for _ in range(5):
        differences, counts = random.normal(0.02, 0.05, classes), random.randint(1, 101, classes)
        low, high = sign_flip_test(differences, counts).interval
        shifts = [low - 1e-7, low + 1e-7, high - 1e-7, high + 1e-7]
        rejected = [sign_flip_test(differences - shift, counts).p_value <= 0.05 for shift in shifts]
        assert rejected == [True, False, False, True]


def test_too_few_classes_or_no_difference_prove_nothing():
    assert sign_flip_test([0.3], [10]).p_value is None
    five = sign_flip_test([0.3] * 5, [10] * 5)
    assert (five.p_value, five.interval) == (1 / 16, None)
    same = sign_flip_test([0.0] * 30, [10] * 30)
    assert (same.p_value, same.interval) == (1, (0, 0))


def test_every_machine_gives_these_bits():
    outcome = sign_flip_test([(n * 37 % 101 - 45) / 1000 for n in range(80)], [1 + n * 13 % 100 for n in range(80)])
    assert (outcome.p_value, outcome.interval) == (0.09173583984375, (-0.0011361141602634467, 0.014109090909090908))


def test_blocks_of_classes_change_no_bit(monkeypatch):
    random = np.random.RandomState(0)
    given = random.normal(0, 0.05, 300), random.randint(1, 101, 300)
    in_blocks = sign_flip_test(*given)
    monkeypatch.setattr("goso_bench.leaderboard.paired._BLOCK_CLASSES", 300)
    assert sign_flip_test(*given) == in_blocks


def test_differences_are_those_of_the_queries(toy, scores):
    results = [goso_bench.score(toy, scores(skill, seed)) for seed, skill in enumerate([1.0, 0.6])]
    ours, theirs = (result.per_query.to_pandas() for result in results)
    entries = [entry_from_results(result, "x") for result in results]
    chosen = {"all": ours.known | True, "known": ours.known, "unknown": ~ours.known}
    for group in ALL_GROUPS:
        for metric in ("map", "r_at_k", "auroc"):
            column = f"{metric}_{group[7:]}_targets" if group.startswith("target-") else metric
            rows = chosen.get(group, ours["size"] == group) if column == metric else ours[column].notna()
            found, back = paired_difference(*entries, metric, group), paired_difference(*entries[::-1], metric, group)
            assert found.difference == pytest.approx((ours[column] - theirs[column])[rows].mean(), abs=2e-8)
            assert (found.queries, found.classes) == (rows.sum(), ours.category_id[rows].nunique())
            assert (back.difference, back.p_value) == (-found.difference, found.p_value)


def test_other_boards_and_unknown_names_are_refused(entry):
    with pytest.raises(GosoError, match="not comparable"):
        paired_difference(entry("a"), entry("b", changes={"negatives": "all"}))
    with pytest.raises(GosoError, match="'unknown'"):
        paired_difference(entry("a"), entry("b"), group="novel")


def test_holm():
    assert holm([0.01, 0.04, None, 0.03, 0.005]) == pytest.approx([0.03, 0.06, None, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]
