"""Scoring a matrix in memory, beside scikit-learn, pytrec_eval and torchmetrics."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pytrec_eval
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torchmetrics.functional import retrieval

import goso_bench
from benchmarks.measure import Setting, print_header, print_row, seconds
from benchmarks.synthetic import plausible_scores
from goso_bench.splits.rules import CROWD_ONLY

Rankings = Iterator[tuple[Any, Any]]


def run(setting: Setting) -> None:
    split = setting.coco_split()
    print_header("scores", "evaluator", "mAP", "seconds", "× ours")
    for query_set in ("small", "large"):
        # torchmetrics drops scores at or below 0.
        scores = plausible_scores(split, split.query_ids(query_set)) + 10
        shape = "{:,} × {:,}".format(*scores.shape)
        mean_ap = goso_bench.score(split, scores).metrics["all"].map
        ours = seconds(partial(goso_bench.score, split, scores), repeats=9)
        print_row(shape, "goso-bench", f"{mean_ap:.6f}", f"{ours:.3f}", 1)
        for name, peer in (
            ("scikit-learn", _scikit_learn),
            ("pytrec_eval (no AUROC)", _pytrec),
            ("torchmetrics", _torch),
        ):
            values: list[Any] = []
            elapsed = seconds(partial(values.extend, peer(_rankings(split, query_set, scores))))
            print_row(shape, name, f"{np.mean(values, axis=0)[0]:.6f}", f"{elapsed:.1f}", f"{elapsed / ours:.0f}")


def _rankings(split: goso_bench.Split, query_set: Any, scores: Any) -> Rankings:
    crops = split.truth.crops.subset(split.truth.rows_of(query_set))
    positive = split.truth.labels >= CROWD_ONLY
    for row, class_row, source in zip(scores, crops.classes, crops.images, strict=True):
        yield np.delete(positive[class_row], source), np.delete(row, source)


def _scikit_learn(rankings: Rankings) -> Iterator[tuple[float, ...]]:
    for labels, scores in rankings:
        count = labels.sum()
        r_at_k = labels[np.argpartition(-scores, count)[:count]].mean()
        yield average_precision_score(labels, scores), r_at_k, roc_auc_score(labels, scores)


def _pytrec(rankings: Rankings) -> Iterator[tuple[float, ...]]:
    names: list[str] = []
    for labels, scores in rankings:
        names = names or [str(column) for column in range(len(scores))]
        relevant = {names[column]: 1 for column in np.flatnonzero(labels).tolist()}
        evaluator = pytrec_eval.RelevanceEvaluator({"q": relevant}, {"map", "Rprec"})
        measured = evaluator.evaluate({"q": dict(zip(names, scores.tolist(), strict=True))})["q"]
        yield measured["map"], measured["Rprec"]


def _torch(rankings: Rankings) -> Iterator[tuple[float, ...]]:
    metrics = retrieval.retrieval_average_precision, retrieval.retrieval_r_precision, retrieval.retrieval_auroc
    for labels, scores in rankings:
        yield tuple(float(metric(torch.from_numpy(scores), torch.from_numpy(labels))) for metric in metrics)
