"""How often the paired test rejects equally good methods, beside a percentile bootstrap; and its time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measure import Setting, print_header, print_row, seconds
from goso_bench.arrays import Floats, Ints
from goso_bench.leaderboard.paired import is_significant, sign_flip_test
from goso_bench.scoring.intervals import percentile_intervals

TRIALS = 10_000

Simulation = Callable[[np.random.RandomState, Ints], Floats]


def alike(random: np.random.RandomState, counts: Ints) -> Floats:
    """Two methods share each class's difficulty. Each has its own luck with the class, and with each query."""
    luck = random.normal(size=(2, len(counts))) * np.sqrt(0.3**2 + 0.8**2 / counts)
    ours, theirs = 1 / (1 + np.exp(-random.normal(-1, 1, len(counts)) - luck))
    return ours - theirs


def lopsided(random: np.random.RandomState, counts: Ints) -> Floats:
    """Equal only on average: one method loses a little in most classes and gains much in a few (skewness 1)."""
    return 0.03 * (random.gamma(4, size=len(counts)) - 4)


def sign_flips_reject(differences: Floats, counts: Ints) -> bool:
    return is_significant(sign_flip_test(differences.tolist(), counts.tolist()).p_value)


def bootstrap_rejects(differences: Floats, counts: Ints) -> bool:
    ((low, high),) = percentile_intervals(differences[:, None], counts) or []
    return not low <= 0 <= high


def rejection_rate(
    classes: int,
    trials: int = TRIALS,
    gain: float = 0.0,
    simulate: Simulation = alike,
    rejects: Callable[[Floats, Ints], bool] = sign_flips_reject,
) -> float:
    """Each class has from 1 to 100 queries."""
    random = np.random.RandomState(0)
    draws = random.randint(1, 101, (trials, classes))
    return sum(rejects(simulate(random, counts) + gain, counts) for counts in draws) / trials


def run(setting: Setting) -> None:
    print_header("classes", "methods", "sign flips reject", "a percentile bootstrap rejects", "one test, ms")
    for classes in (10, 20, 80):
        one_test = seconds(partial(sign_flip_test, np.linspace(-0.1, 0.1, classes), [50] * classes), repeats=21)
        for simulate in (alike, lopsided):
            rates = (
                rejection_rate(classes, simulate=simulate, rejects=rejects)
                for rejects in (sign_flips_reject, bootstrap_rejects)
            )
            print_row(classes, simulate.__name__, *(f"{rate:.1%}" for rate in rates), f"{1000 * one_test:.1f}")
