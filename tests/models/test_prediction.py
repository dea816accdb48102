import shlex
import shutil

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import goso_bench
import goso_models
from goso_bench import GosoError
from goso_bench.data import toy as drawings
from goso_models import features, provenance
from goso_models.feature_cache import FeatureCache
from goso_models.prediction import pairs, rows


@pytest.fixture
def predict(exact, scores_of, tmp_path):
    def run(model, split, **options):
        goso_models.predict(model, split, tmp_path / "p.parquet", **{"runtime": exact} | options)
        return scores_of(tmp_path / "p.parquet")

    return run


@pytest.fixture
def backbone_images(monkeypatch, tmp_path):
    """With an empty cache, how many images go through a backbone."""
    monkeypatch.setenv("GOSO_BENCH_CACHE", str(tmp_path / "cache"))
    counts, call = [], features.Extractor.__call__
    monkeypatch.setattr(
        features.Extractor, "__call__", lambda self, pixels: counts.append(len(pixels)) or call(self, pixels)
    )

    def taken():
        total, counts[:] = sum(counts), []
        return total

    return taken


@pytest.mark.parametrize("federated", [False, True])
@pytest.mark.parametrize(("method", "options"), [("tfa", {}), ("sea", {}), ("sea", {"rerank": 10})])
def test_changing_the_test_labels_changes_no_score(method, options, federated, predict, toy_run, toy_files):
    def by_crop(split):
        scores = predict(toy_run(method), split, allow_other_classes=True, **options)
        crops = split.truth.crops
        return dict(zip(map(tuple, np.column_stack([crops.images, crops.boxes])), scores, strict=True))

    before = by_crop(toy_files.build("before"))
    for box, category_id in zip(
        toy_files.test["annotations"], np.random.default_rng(0).integers(1, 13, 999).tolist(), strict=False
    ):
        box["category_id"] = category_id
    if federated:
        toy_files.federate(every=6)
    after = by_crop(toy_files.build("after"))
    assert before.keys() == after.keys()
    old, new = np.array(list(before.values())), np.array([after[crop] for crop in before])
    scored = ~np.isnan(new)
    assert scored.mean() > 0.2
    np.testing.assert_allclose(new[scored], old[scored], atol=2e-6)


def test_a_fusion_model_skips_unjudged_pairs_unless_asked_for_all(predict, toy_run, toy_files, monkeypatch):
    toy_files.federate(every=6)
    split = toy_files.build("federated")
    skipping = predict(toy_run("sea"), split, allow_other_classes=True)
    every = predict(toy_run("sea"), split, allow_other_classes=True, negatives="all")
    judged = split.judged(split.query_ids())
    assert (~np.isnan(skipping) == judged).all() and not np.isnan(every).any()
    np.testing.assert_allclose(skipping[judged], every[judged], atol=2e-6)
    monkeypatch.setattr(rows, "_MEMORY_BYTES", dict.fromkeys([True, False], 1 << 19))
    np.testing.assert_allclose(predict(toy_run("sea"), split, allow_other_classes=True), skipping, atol=2e-6)


def test_rerank_runs_the_model_on_the_frozen_top_k_without_the_source(predict, toy_run, tiny, toy, tmp_path):
    frozen, whole = predict(goso_models.load_model("frozen", **tiny), toy), predict(toy_run("sea"), toy)
    reranked = predict(toy_run("sea"), toy, rerank=7)
    for row, source in enumerate(toy.gallery_columns(toy.source_image_ids())):
        top = np.argsort(-reranked[row])[:7]
        rest = np.setdiff1d(np.arange(160), [*top, source])
        assert source not in top and frozen[row, top].min() >= frozen[row, rest].max() - 1e-6
        np.testing.assert_allclose(reranked[row, top], whole[row, top], atol=2e-6)
        assert np.ptp(reranked[row, rest] - frozen[row, rest]) < 2e-6
    result = goso_bench.score(toy, tmp_path / "p.parquet")
    assert result.description.uses_other_gallery_images and "top 7" in str(result)


@pytest.mark.parametrize(("method", "head"), [("sea", "lite"), ("aaf", "paper"), ("tfa", "lite"), ("ft", "lite")])
def test_little_memory_gives_the_same_scores(method, head, predict, toy_run, toy, monkeypatch):
    expected = predict(toy_run(method, head), toy, queries="small")
    monkeypatch.setattr(
        rows, "_MEMORY_BYTES", dict.fromkeys([True, False], 1 << (22 if method in ("sea", "aaf") else 15))
    )
    monkeypatch.setattr(pairs, "_CPU_BUDGET", 1 << 16)
    np.testing.assert_allclose(predict(toy_run(method, head), toy, queries="small"), expected, atol=2e-6)


def test_bfloat16_gives_float32_scores_without_ties(predict, toy_run, toy, tmp_path):
    expected = predict(toy_run("sea"), toy, queries="small")
    mixed = predict(toy_run("sea"), toy, queries="small", runtime=goso_models.Runtime(precision="bfloat16"))
    assert 0 < np.abs(mixed - expected).max() < 0.05
    assert goso_bench.score(toy, tmp_path / "p.parquet").tied_share < 0.01


def test_an_interrupted_prediction_repeats_no_block_and_takes_none_of_anothers(
    predict, toy_run, toy, monkeypatch, tmp_path
):
    monkeypatch.setattr(rows, "_MOST_QUERIES", 4 * 64)
    expected, calls, score = {name: predict(toy_run(name), toy) for name in ("sa", "sea")}, [], rows.RowScorer.score
    earlier = (tmp_path / "p.parquet").read_bytes()

    def interrupted_at_the_third(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return score(*arguments)

    monkeypatch.setattr(rows.RowScorer, "score", interrupted_at_the_third)
    for resumed, blocks_left in (("sea", 3), ("sa", 5)):
        calls.clear()
        with pytest.raises(KeyboardInterrupt):
            predict(toy_run("sea"), toy)
        assert (tmp_path / "p.parquet").read_bytes() == earlier
        assert np.array_equal(predict(toy_run(resumed), toy), expected[resumed])
        assert len(calls) == 3 + blocks_left
    assert [path.name for path in tmp_path.iterdir()] == ["p.parquet"]


def test_the_cache_key_covers_weights_preprocessing_precision_and_pixels(
    predict, tiny, toy_files, backbone_images, tmp_path
):
    split, frozen = toy_files.build("split", images="none"), goso_models.load_model("frozen", **tiny)
    everything = len(split.gallery_ids) + len(split.query_ids())
    first = predict(frozen, split)
    assert backbone_images() == everything
    assert np.array_equal(predict(frozen, split), first) and backbone_images() == 0

    (toy_files.root / "test/7.png").write_bytes(drawings.draw("test/99.png"))
    assert not np.array_equal(predict(frozen, split), first)
    assert backbone_images() == 1 + np.count_nonzero(split.source_image_ids() == 7)

    predict(frozen, split, runtime=goso_models.Runtime(precision="bfloat16"))
    assert backbone_images() == everything
    for changed in (frozen.method.backbone.network.pos_embed, frozen.method.backbone.mean):
        changed += 0.1
        predict(frozen, split)
        assert backbone_images() == everything


def test_features_are_not_reused_under_the_other_exif_rule(predict, tiny, toy_files):
    path, upside_down = toy_files.root / "test/7.png", Image.Exif()
    upside_down[ExifTags.Base.Orientation] = 3
    Image.open(path).copy().save(path, exif=upside_down)
    frozen = goso_models.load_model("frozen", **tiny)
    ignored, applied = (toy_files.build(rule, images="none", exif=rule) for rule in ("ignore", "apply"))
    before, after = predict(frozen, ignored), predict(frozen, applied)
    other_queries = applied.source_image_ids() != 7
    assert applied.gallery_ids[(before != after)[other_queries].any(0)].tolist() == [7]


def test_methods_share_features_and_a_damaged_file_is_computed_again(
    predict, toy_run, tiny, toy, backbone_images, tmp_path
):
    runs = [toy_run("sea"), toy_run("tfa"), goso_models.load_model("frozen", **tiny)]
    expected = predict(runs[0], toy)
    backbone_images()
    predict(runs[1], toy), predict(runs[2], toy)
    assert backbone_images() == 0
    for path in (tmp_path / "cache/features").glob(f"*/{toy.gallery().digests()[5]}*"):
        path.write_bytes(path.read_bytes()[:100])
    assert np.array_equal(predict(runs[0], toy), expected) and backbone_images() == 1


def test_the_cache_stays_within_its_limit(monkeypatch, tmp_path):
    monkeypatch.setenv("GOSO_BENCH_CACHE", str(tmp_path))
    old, recent, new, keys = FeatureCache("old"), FeatureCache("recent"), FeatureCache("new"), ["a", "b", "c"]
    for cache in (old, recent):
        for key in keys:
            cache.write(key, {"pooled": torch.zeros(2500)})
    assert not new.make_room(keys, 30_000, 70_000) and "a" in old
    assert new.make_room(keys, 10_000, 70_000)
    assert "a" not in old and "a" in recent
    # A kind gives up its own old files too, but not those that this command uses.
    assert recent.make_room(["c"], 10_000, 40_000) and recent.make_room(["d", "e"], 10_000, 40_000)
    assert [key in recent for key in keys] == [False, False, True]


def test_a_run_that_saw_the_gallery_or_other_classes_is_refused(predict, toy_run, toy_validation, tmp_path):
    with pytest.raises(GosoError, match=r"trained on 60 of the gallery's images .* other known classes"):
        predict(toy_run("sea"), toy_validation)
    with pytest.raises(GosoError, match="trained on 60 of the gallery's images"):
        predict(toy_run("sea"), toy_validation, allow_other_classes=True)
    assert not list(tmp_path.iterdir())
    predict(toy_run("sea"), toy_validation, allow_other_classes=True, allow_seen_images=True)
    result = goso_bench.score(toy_validation, tmp_path / "p.parquet")
    assert result.description.gallery_images_seen_in_training == 60 and "trained on 60" in str(result)


def test_a_re_encoded_coco_photograph_is_recognised_in_any_folder():
    class Named:
        def __init__(self, *file_names):
            self.file_names = file_names

    trained_on = provenance.identities(Named("train2017/000000000872.jpg", "1.jpg"), ["a", "b"])
    gallery = Named(
        "val2017/000000000872.jpg", "COCO_val2014_000000000872.jpg", "000000000139.jpg", "1.jpg", "copy.jpg"
    )
    assert provenance.seen_in_training(gallery, ["c", "d", "e", "f", "b"], trained_on) == [
        *gallery.file_names[:2],
        "copy.jpg",
    ]


def test_the_recorded_command_makes_the_same_predictions(
    models_cli, train, toy, tiny, scores_of, monkeypatch, tmp_path
):
    runtime = goso_models.Runtime()
    train("sea", toy, tmp_path / "mine", stages=[3, 4], seed=3, runtime=runtime)
    model = goso_models.load_model(tmp_path / "mine", osf=False)
    description = goso_models.evaluate(model, toy, tmp_path / "p.parquet", queries="small", rerank=20).description
    assert description.name == "sea, lite head, stages 3+4, no OSF, top 20 on test_vit (tiny.safetensors)"
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy.folder, "splits/toy")
    shutil.copy(tiny["checkpoint"], ".")
    for command in description.command.split(" && "):
        assert models_cli(*shlex.split(command)[1:]).exit_code == 0
    assert np.array_equal(scores_of("predictions.parquet"), scores_of("p.parquet"))


@pytest.mark.parametrize("options", [{}, {"rerank": 9}])
def test_several_cores_give_the_scores_of_one(options, predict, toy_run, toy, monkeypatch):
    monkeypatch.setattr(pairs, "_CPU_BUDGET", 1 << 14)
    expected = predict(toy_run("sea"), toy, queries="small", **options)
    torch.set_num_threads(2)
    try:
        np.testing.assert_allclose(predict(toy_run("sea"), toy, queries="small", **options), expected, atol=2e-6)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
