import shlex

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import normalize

import goso_models
from goso_bench import GosoError
from goso_bench.splits.rules import CROWD_ONLY
from goso_models.regions import untrained
from goso_models.regions.calibration import calibration_error, plan_rehearsal, platt_scaling
from goso_models.regions.extraction import cluster


def encodings(model, split, runtime):
    method = model.method.to(runtime.device)
    extractor = method.new_extractor(runtime)
    crops = extractor.for_crops()
    with runtime.inference():
        return (
            method.encode_crops(crops([crops.pixels(image) for image in split.queries("small")])),
            method.encode(extractor([extractor.pixels(image) for image in split.gallery()])),
        )


def test_a_small_object_gets_a_region_of_its_own():
    torch.manual_seed(0)
    things = torch.tensor([0] * 500 + [1] * 390 + [2] * 9 + [3])
    patches = normalize(torch.eye(32)[things] + 0.03 * torch.randn(900, 32), dim=1)
    centres, cells = cluster(patches, 4)
    assert len(set(zip(things.tolist(), cells.tolist(), strict=True))) == len(cells.unique()) == 4
    assert torch.allclose(centres[cells[0]], normalize(patches[:500].mean(0), dim=0), atol=1e-6)


@pytest.mark.parametrize("size", [(1, 1), (640, 480), (3000, 20), (20, 3000), (331, 100)])
def test_any_shape_gives_features_of_one_shape(size, untrained_regions, exact):
    extractor = untrained_regions.method.to(exact.device).new_extractor(exact)
    features = extractor([extractor.pixels(Image.new("RGB", each, "red")) for each in (size, (64, 64))])
    rows, columns = features["grid"][0].tolist()
    assert rows * columns <= features["cells"].shape[1]
    assert columns / rows == pytest.approx(np.clip(size[0] / size[1], 1 / 4, 4), rel=0.15)
    assert torch.allclose(features["regions"].cpu().float().norm(dim=-1), torch.ones(2, 48), atol=0.01)


def test_the_class_token_is_timms_own(tiny_any_shape, untrained_regions, toy, exact):
    network = timm.create_model("test_vit", dynamic_img_size=True, checkpoint_path=tiny_any_shape["checkpoint"]).eval()
    extractor, config = untrained_regions.method.to(exact.device).new_extractor(exact), network.pretrained_cfg
    pixels = extractor.pixels(toy.gallery()[0].crop((0, 0, 120, 60)))
    image = ((pixels / 255 - torch.tensor(config["mean"])) / torch.tensor(config["std"])).permute(2, 0, 1)
    expected = normalize(network.forward_features(image[None])[:, 0], dim=1)
    assert torch.allclose(extractor([pixels])["pooled"].cpu(), expected, atol=1e-5)


def test_scores_are_best_matches_and_expansion_leaves_out_the_source(
    untrained_regions, toy, exact, tmp_path, scores_of, monkeypatch
):
    monkeypatch.setattr(untrained, "_CPU_TILE", 1 << 16)
    (crops,), (regions,) = ([part.cpu().numpy() for part in side] for side in encodings(untrained_regions, toy, exact))
    cosines = np.einsum("qd,ird->qir", crops, regions, optimize=True)
    plain = goso_models.evaluate(untrained_regions, toy, tmp_path / "a.parquet", queries="small", runtime=exact)
    assert scores_of(tmp_path / "a.parquet") == pytest.approx(cosines.max(2), abs=1e-5)

    sources, expected, source_was_among_best = toy.gallery_columns(toy.source_image_ids("small")), [], 0
    for crop, row, source in zip(crops, cosines, sources, strict=True):
        ranked = np.argsort(-row.max(1))
        source_was_among_best += source in ranked[:5]
        joined = crop + np.mean([regions[image, row[image].argmax()] for image in ranked[ranked != source][:5]], 0)
        expected.append((regions @ joined).max(1) / np.linalg.norm(joined))
    expanded = goso_models.evaluate(
        untrained_regions, toy, tmp_path / "b.parquet", queries="small", expand=True, runtime=exact
    )
    assert source_was_among_best > 10
    # Rounding may swap two images that all but tie for fifth place.
    assert np.isclose(scores_of(tmp_path / "b.parquet"), expected, atol=1e-5).all(1).mean() > 0.98
    assert [result.description.uses_other_gallery_images for result in (plain, expanded)] == [False, True]
    assert "--expand" in expanded.description.command and "expanded" in expanded.description.name


def test_training_helps_and_its_scores_are_calibrated(regions_run, untrained_regions, toy, exact, tmp_path, scores_of):
    before, after = (
        goso_models.evaluate(model, toy, tmp_path / "p.parquet", queries="small", runtime=exact)
        for model in (untrained_regions, regions_run)
    )
    assert after.metrics["known"].map > before.metrics["known"].map + 0.02
    positive = toy.truth.labels[toy.truth.crops.classes[toy.truth.rows_of("small")]] >= CROWD_ONLY
    judged = toy.judged(toy.query_ids("small"))
    pairs = torch.from_numpy(scores_of(tmp_path / "p.parquet")[judged]), torch.from_numpy(positive[judged])
    assert calibration_error(*pairs) < 0.05
    assert {path.name for path in regions_run.iterdir()} == {
        *("config.json", "metrics.jsonl", "model.safetensors", "training_images.json")
    }


def test_the_declared_command_gives_the_same_predictions_with_a_cache_and_without_unknown_labels(
    toy_files, tiny_any_shape, models_cli, tmp_path, monkeypatch, scores_of
):
    split = toy_files.build("mine")
    uncached = {"runtime": goso_models.Runtime(cache_gb=0), "epochs": 1, "flip": True, "crops_per_class": 10}
    model = goso_models.train("regions", split=split, out=tmp_path / "first", **uncached, **tiny_any_shape)
    result = goso_models.evaluate(model, split, tmp_path / "first.parquet", queries="small", expand=True)
    toy_files.train["annotations"] = [box for box in toy_files.train["annotations"] if box["category_id"] not in (1, 5)]
    toy_files.build("mine")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.safetensors").write_bytes(tiny_any_shape["checkpoint"].read_bytes())
    for command in result.description.command.split(" && "):
        assert models_cli(*shlex.split(command)[1:]).exit_code == 0
    assert np.array_equal(scores_of("predictions.parquet"), scores_of("first.parquet"))


def test_the_rehearsal_trains_on_nothing_that_it_is_scored_on(toy):
    data = toy.training()
    kept, images, crops = plan_rehearsal(data, 0)
    assert len(images) == len(data.images) // 4 and not set(data.images.ids[images]) & set(kept.images.ids)
    assert set(data.crop_images[crops]) <= set(images)
    assert set(data.class_ids[data.crop_classes[crops]]) > set(kept.class_ids)
    original = np.searchsorted(data.crops.ids, kept.crops.ids)
    assert np.array_equal(kept.class_ids[kept.crop_classes], data.class_ids[data.crop_classes[original]])
    assert np.array_equal(kept.images.ids[kept.crop_images], data.images.ids[data.crop_images[original]])
    assert (kept.labels[kept.crop_images, kept.crop_classes] == 1).all()


def test_too_little_data_gives_a_run_without_probabilities(toy_files, tiny_any_shape, exact, tmp_path, caplog):
    toy_files.train["images"] = toy_files.train["images"][:7]
    kept = {image["id"] for image in toy_files.train["images"]}
    toy_files.train["annotations"] = [box for box in toy_files.train["annotations"] if box["image_id"] in kept]
    split = toy_files.build("few")
    goso_models.train("regions", split=split, out=tmp_path / "run", epochs=1, runtime=exact, **tiny_any_shape)
    assert "no probabilities" in caplog.text
    assert not goso_models.load_model(tmp_path / "run").method.is_calibrated
    assert goso_models.evaluate(tmp_path / "run", split, tmp_path / "p.parquet", runtime=exact).tied_share < 0.5


def test_platt_scaling_is_logistic_regression():
    generator = np.random.default_rng(0)
    values = generator.normal(-3, 2, 20_000)
    positive = generator.random(len(values)) < 1 / (1 + np.exp(-(0.6 * values - 1)))
    oracle = LogisticRegression(alpha=0).fit(values[:, None], positive)
    values, positive = torch.from_numpy(values), torch.from_numpy(positive)
    assert platt_scaling(values, positive).tolist() == pytest.approx([oracle.coef_[0, 0], *oracle.intercept_], abs=0.01)
    assert platt_scaling(-values, positive).isnan().all()


def test_the_calibration_error_of_a_worked_example():
    probabilities, positive = torch.tensor([0.1, 0.1, 0.9, 1.0]), torch.tensor([False, True, True, False])
    assert calibration_error(probabilities, positive) == pytest.approx((0.8 + 0.1 + 1) / 4)


@pytest.mark.parametrize("backbone", ["test_resnet", "swin_tiny_patch4_window7_224"])
def test_a_backbone_that_is_no_vit_is_refused(backbone, tiny_any_shape):
    with pytest.raises(GosoError, match="is no ViT"):
        goso_models.load_model("regions", backbone, checkpoint=tiny_any_shape["checkpoint"])


def test_only_regions_expands(tiny, toy, tmp_path):
    with pytest.raises(GosoError, match="Only `regions`"):
        goso_models.predict(goso_models.load_model("frozen", **tiny), toy, tmp_path / "p.parquet", expand=True)
