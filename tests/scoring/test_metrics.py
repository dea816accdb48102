"""Every figure against an independent oracle."""

import itertools
import math

import numpy as np
import pytest
import pytrec_eval
from lvis import LVIS
from sklearn.metrics import average_precision_score, roc_auc_score

import goso_bench
from goso_bench.scoring.intervals import percentile_intervals
from goso_bench.scoring.metrics import chance_metrics
from tests import reference
from tests.generated import CLASS_NAMES, annotation_file, assert_same, build_custom, long_table, scores_for

METRICS, SIZES = ("map", "r_at_k", "auroc"), ("small", "medium", "large")


def r_at_k_over_all_orders(relevant, scores):
    """Counts the ways in which the tie that K cuts can fill the places left for it."""
    k = relevant.sum()
    cut = np.sort(scores)[-k]
    left, tied = k - (scores > cut).sum(), relevant[scores == cut]
    ways = [math.comb(tied.sum(), hits) * math.comb((~tied).sum(), left - hits) for hits in range(left + 1)]
    return (relevant[scores > cut].sum() + np.average(range(left + 1), weights=ways)) / k


def oracle(relevant, scores):
    ranks = np.unique(scores, return_inverse=True)[1]  # scikit-learn refuses infinities
    return (
        average_precision_score(relevant, ranks),
        r_at_k_over_all_orders(relevant, ranks),
        roc_auc_score(relevant, ranks),
    )


SCORES = {
    "distinct": lambda generator, shape: generator.standard_normal(shape),
    "few values": lambda generator, shape: generator.integers(-2, 2, shape),
    "half precision": lambda generator, shape: (1 + generator.random(shape) / 50).astype(np.float16),
    "infinities and zeros": lambda generator, shape: generator.choice([-np.inf, -0.0, 0.0, 1e-310, np.inf], shape),
    "apart only in float64": lambda generator, shape: 1 + generator.integers(20, size=shape) * 1e-15,
}


@pytest.mark.parametrize(("federated", "negatives"), [(False, "judged"), (True, "judged"), (True, "all")])
@pytest.mark.parametrize("missing", ["error", "last"])
@pytest.mark.parametrize("kind", SCORES)
def test_metrics_equal_scikit_learns(tmp_path, kind, missing, federated, negatives):
    seed = 4 * list(SCORES).index(kind) + 2 * federated + (missing == "last")
    file, generator = annotation_file(seed, 14 + seed, 34, federated), np.random.default_rng(seed)
    split, labels = build_custom(tmp_path, file), reference.Labels(file, CLASS_NAMES)
    scores = SCORES[kind](generator, (len(split.query_ids()), len(labels.image_ids)))
    given = generator.random(scores.shape) < (0.6 if missing == "last" else 1)
    given[:, 0] = True
    predictions = long_table(split, scores).filter(given.ravel()) if missing == "last" else scores
    result = goso_bench.score(split, predictions, negatives=negatives, missing=missing)

    ranks = np.where(given, np.unique(scores, return_inverse=True)[1].reshape(scores.shape), -1)
    judged_pairs = absent_pairs = tied_pairs = 0
    queries = reference.queries(labels).values()
    for row, row_ranks, (source, class_id, *_) in zip(result.per_query.to_pylist(), ranks, queries, strict=True):
        sizes = np.array([labels.positive[class_id].get(id_, "") for id_ in labels.image_ids])
        negative = sizes == "" if negatives == "all" else np.isin(labels.image_ids, list(labels.negative[class_id]))
        sizes[labels.image_ids.index(source)] = ""
        for suffix, relevant in {"": sizes != "", **{f"_{size}_targets": sizes == size for size in SIZES}}.items():
            counted = relevant | negative
            expected = oracle(relevant[counted], row_ranks[counted]) if relevant.any() else (None,) * 3
            assert [row[metric + suffix] for metric in METRICS] == pytest.approx(expected, abs=1e-9)
        judged = row_ranks[(sizes != "") | negative]
        repeats = np.bincount(judged[judged >= 0])
        judged_pairs, absent_pairs = judged_pairs + len(judged), absent_pairs + (judged < 0).sum()
        tied_pairs += repeats[repeats > 1].sum()
    assert (result.judged_pairs, result.absent_pairs, result.missing) == (judged_pairs, absent_pairs, missing)
    assert result.tied_share == pytest.approx(tied_pairs / (judged_pairs - absent_pairs))


def test_the_r_at_k_oracle_is_the_mean_over_permutations():
    relevant, scores = np.array([1, 0, 1, 0, 1, 0], bool), np.array([3, 2, 2, 2, 2, 0])
    orders = [list(order) for order in itertools.permutations(range(6)) if (np.diff(scores[list(order)]) <= 0).all()]
    assert r_at_k_over_all_orders(relevant, scores) == pytest.approx(np.mean([relevant[o[:3]] for o in orders]))


@pytest.mark.parametrize(("positives", "negatives"), [(1, 1), (1, 6), (3, 4), (5, 1)])
def test_chance_is_the_mean_over_all_rankings(positives, negatives):
    places = np.arange(positives + negatives)
    every = [oracle(np.isin(places, chosen), places) for chosen in itertools.combinations(places, positives)]
    assert chance_metrics(np.array([positives]), np.array([negatives]))[0] == pytest.approx(np.mean(every, axis=0))


def test_groups_classes_and_target_sizes_are_means_over_their_queries(plain):
    def check(figures, chosen, suffix=""):
        assert figures.queries == len(chosen)
        assert figures.values() == pytest.approx([chosen[metric + suffix].mean() for metric in METRICS], abs=1e-12)
        if not suffix:
            chance = chance_metrics(chosen.positives.to_numpy(), chosen.negatives.to_numpy())
            assert figures.chance.values() == pytest.approx(chance.mean(axis=0))

    result = goso_bench.score(plain, scores_for(plain))
    table = result.per_query.to_pandas()
    check(result.metrics["all"], table)
    check(result.metrics["known"], table[table.category.isin(["ant", "cat", "eel"])])
    check(result.metrics["unknown"], table[table.category.isin(["bee", "dog"])])
    for size in SIZES:
        check(result.metrics[size], table[table["size"] == size])
        check(result.target_sizes[size], table[table[f"map_{size}_targets"].notna()], f"_{size}_targets")
    assert [row.category for row in result.per_class] == list(CLASS_NAMES.values())
    for row in result.per_class:
        check(row.all, table[table.category == row.category])


def test_random_scores_reach_the_chance_level_of_every_group(toy):
    results = [goso_bench.score(toy, scores_for(toy, seed=seed)) for seed in range(20)]
    for part in ("metrics", "target_sizes"):
        for group, figures in getattr(results[0], part).items():
            means = np.mean([getattr(result, part)[group].values() for result in results], axis=0)
            assert means == pytest.approx(figures.chance.values(), abs=0.006)


@pytest.mark.parametrize("negatives", ["judged", "all"])
@pytest.mark.parametrize("query_set", ["small", "large"])
def test_trec_eval_agrees_through_the_exported_qrels(tmp_path, cli, split, query_set, negatives):
    path = tmp_path / "qrels"
    cli("qrels", "--split", split.folder, "--out", path, "--queries", query_set, "--negatives", negatives)
    qrels, scores = pytrec_eval.parse_qrel(path.read_text().splitlines()), scores_for(split, query_set)
    run = {
        str(query_id): dict(zip(map(str, split.gallery_ids), row, strict=True))
        for query_id, row in zip(split.query_ids(query_set), scores.tolist(), strict=True)
    }
    theirs = pytrec_eval.RelevanceEvaluator(qrels, {"map", "Rprec"}, judged_docs_only_flag=True).evaluate(run)
    ours = goso_bench.score(split, scores, negatives=negatives).per_query.to_pylist()
    assert len(qrels) == len(ours)
    for row in ours:
        assert theirs[str(row["query_id"])] == pytest.approx({"map": row["map"], "Rprec": row["r_at_k"]}, abs=1e-9)


@pytest.mark.parametrize("negatives", ["judged", "all"])
def test_real_federated_labels(real_data, tmp_path, negatives):
    path = real_data / "lvis/lvis_v0.5_val_100.json"
    split, lvis = goso_bench.build_split("custom", test=path, out=tmp_path, images="none"), LVIS(str(path))
    scores = scores_for(split).round(1)
    result = goso_bench.score(split, scores, negatives=negatives)
    for row, row_scores in zip(result.per_query.to_pylist(), scores, strict=True):
        class_id, images = row["category_id"], lvis.load_imgs(sorted(lvis.imgs))
        relevant = np.array([image["id"] in lvis.cat_img_map[class_id] for image in images])
        counted = relevant | [negatives == "all" or class_id in image["neg_category_ids"] for image in images]
        counted &= split.gallery_ids != row["source_image_id"]
        expected = oracle(relevant[counted], row_scores[counted])
        assert [row[metric] for metric in METRICS] == pytest.approx(expected, abs=1e-9)


def test_intervals_agree_with_an_independent_bootstrap(toy):
    generator = np.random.default_rng(1)
    skill = generator.uniform(0, 8, 12)[toy.truth.crops.classes, None]
    result = goso_bench.score(toy, scores_for(toy) + skill * (toy.truth.labels[toy.truth.crops.classes] > 1))
    table = result.per_query.to_pandas()
    for group, chosen in {"all": table, "known": table[table.known], "small": table[table["size"] == "small"]}.items():
        for metric in METRICS:
            by_class = chosen.groupby("category")[metric]
            drawn = generator.integers(len(by_class), size=(50_000, len(by_class)))
            means = by_class.sum().to_numpy()[drawn].sum(axis=1) / by_class.size().to_numpy()[drawn].sum(axis=1)
            # 2,000 resamples place a 2.5% tail within about 1%.
            low, high = getattr(result.metrics[group].interval, metric)
            assert [(means < low).mean(), (means > high).mean()] == pytest.approx([0.025, 0.025], abs=0.011)


def test_intervals_weight_classes_by_their_queries():
    # A quarter of the resamples draw the small class twice; in a larger field it hardly counts.
    assert percentile_intervals(np.array([[0.0], [1.0]]), np.array([1, 99])) == [(0, 1)]
    ((low, _),) = percentile_intervals(np.array([[0.0]] + [[1.0]] * 9), np.array([1] + [99] * 9))
    assert low == pytest.approx(7 * 99 / (7 * 99 + 3))


def test_an_empty_group_and_a_lone_classs_interval_are_null(tmp_path, federated):
    assert goso_bench.score(federated, scores_for(federated)).to_dict()["metrics"]["unknown"] is None
    split = build_custom(tmp_path, annotation_file(), unknown=["eel"])
    result = goso_bench.score(split, scores_for(split))
    assert result.metrics["unknown"].interval is None and result.metrics["known"].interval
    assert "unknown" in str(result)


def test_equal_scores_give_the_share_of_positives(split):
    result = goso_bench.score(split, np.zeros_like(scores_for(split)))
    for row in result.per_query.to_pylist():
        share = row["positives"] / (row["positives"] + row["negatives"])
        assert [row[metric] for metric in METRICS] == pytest.approx([share, share, 0.5])
    assert result.tied_share == 1 and "tied" in result.hints[-1]


@pytest.mark.parametrize("positive_id", [1, 2])
@pytest.mark.parametrize("step", [1, -1])
def test_a_tie_of_a_positive_and_a_negative_depends_on_neither_ids_nor_rows(tmp_path, positive_id, step):
    file = {
        "images": [{"id": id_, "file_name": f"{id_}.jpg", "width": 50, "height": 50} for id_ in range(4)],
        "annotations": [
            {"image_id": 0, "category_id": 1, "bbox": [0, 0, 9, 9]},
            {"image_id": positive_id, "category_id": 1, "bbox": [0, 0, 1, 1]},
        ],
        "categories": [{"id": 1, "name": "thing"}],
    }
    split = build_custom(tmp_path, file)
    table = long_table(split, np.array([[9.0, 5.0, 5.0, 1.0]]))[::step]
    assert goso_bench.score(split, table).metrics["all"].values() == (0.5, 0.5, 0.75)


def test_only_order_counts(split):
    scores = scores_for(split).round(1).astype(np.float64)
    for transformed in (scores - 100, np.exp(scores), scores * 1e-300):
        assert_same(goso_bench.score(split, transformed), goso_bench.score(split, scores))


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_the_source_image_and_unjudged_images_have_no_effect(split, value):
    scores = scores_for(split)
    changed = np.where(split.judged(split.query_ids()), scores, value)
    changed[np.arange(len(scores)), split.gallery_columns(split.source_image_ids())] = value
    assert_same(goso_bench.score(split, changed), goso_bench.score(split, scores))


def test_unjudged_images_ranked_first_count_with_negatives_all(federated):
    positive = federated.truth.labels[federated.truth.crops.classes] > 1
    scores = np.where(federated.judged(federated.query_ids()), positive, 2)
    assert goso_bench.score(federated, scores).metrics["all"].map == 1
    assert goso_bench.score(federated, scores, negatives="all").metrics["all"].map < 0.9


def test_hints_for_distances_and_for_shuffled_columns(toy):
    good = scores_for(toy) + 4 * (toy.truth.labels[toy.truth.crops.classes] > 1)
    assert goso_bench.score(toy, good).hints == []
    assert "negate" in goso_bench.score(toy, -good).hints[0]
    assert "ascending image_id" in goso_bench.score(toy, good[:, ::-1]).hints[0]
