"""How far the pooled metrics, from thinned ranks, are from scikit-learn's over every judged pair."""

import numpy as np
from sklearn.metrics import auc, roc_curve

import goso_bench
from benchmarks.measure import Setting, print_header, print_row
from benchmarks.synthetic import plausible_scores
from goso_bench.splits.rules import CROWD_ONLY


def run(setting: Setting) -> None:
    split = setting.coco_split()
    print_header("judged pairs", "AUROC", "scikit-learn's", "recall at 1%", "scikit-learn's")
    for query_set in ("small", "large"):
        ids = split.query_ids(query_set)
        scores, judged = plausible_scores(split, ids), split.judged(ids)
        positive = split.truth.labels[split.truth.crops.classes[split.truth.rows_of(query_set)]] >= CROWD_ONLY
        false_rates, true_rates, _ = roc_curve(positive[judged], scores[judged])
        ours = goso_bench.score(split, scores).pooled
        figures = (
            *(ours.auroc, auc(false_rates, true_rates)),
            *(ours.recall_at_1_percent_fpr, np.interp(0.01, false_rates, true_rates)),
        )
        print_row(f"{judged.sum():,}", *(f"{100 * figure:.3f}" for figure in figures))
