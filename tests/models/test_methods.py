import json

import numpy as np
import pytest
import timm
import torch
from torch.nn.functional import cosine_similarity
from torchvision.transforms import functional

import goso_models
from goso_models.backbones import Backbone
from goso_models.costs import count_costs, score_as_costed
from goso_models.methods.base import PairBatch
from goso_models.methods.registry import METHODS
from goso_models.settings import Settings


def fusion_on_random_features(name, **settings):
    torch.manual_seed(0)
    method = METHODS[name].method(Backbone("test_vit", 128, pretrained=False), 5, Settings(**settings))
    pixels = torch.randint(256, (7, 128, 128, 3), dtype=torch.uint8)
    return method, pixels, method.backbone(pixels, method.tokens)


def take(features, rows):
    return {name: feature[torch.as_tensor(rows)] for name, feature in features.items()}


def training_forward(method, batch, monkeypatch):
    """The loss, and the B_q and B_g that it was computed from."""
    fuse, fused = method.fuse, []
    with monkeypatch.context() as patch:
        patch.setattr(method, "fuse", lambda *sides: fused.extend(fuse(*sides)) or fused)
        return method.train()(batch), *(half[:, 0].detach() for half in fused)


@pytest.mark.parametrize("head", ["paper", "lite"])
@pytest.mark.parametrize("name", ["aaf", "sa", "sea", "mpa"])
def test_fast_scoring_equals_the_training_forward_pass(name, head, monkeypatch):
    method, pixels, features = fusion_on_random_features(name, head=head)
    rows, columns = np.repeat([0, 1, 2], 4), np.tile([3, 4, 5, 6], 3)
    batch = PairBatch(take(features, rows), torch.zeros(12, dtype=torch.long), take(features, columns[:, None]))
    _, b_q, b_g = training_forward(method, batch, monkeypatch)
    own = cosine_similarity(b_q[:, 0], b_g[:, 0])
    expected = own + cosine_similarity(features["pooled"][rows], features["pooled"][columns])
    assert own.std() > 1e-4
    with torch.no_grad():
        crops, images = method.eval().encode(take(features, [0, 1, 2])), method.encode(take(features, [3, 4, 5, 6]))
        for scores in (
            method.score_all(crops, images).flatten(),
            method.score_pairs([part[rows] for part in crops], [part[columns - 3] for part in images]),
            score_as_costed(method, pixels[rows], pixels[columns]),
        ):
            torch.testing.assert_close(scores, expected, atol=1e-5, rtol=0)
        method.osf = False
        torch.testing.assert_close(method.score_all(crops, images).flatten(), own, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("name", "pairs"), [("sea", "positive"), ("sea", "both"), ("sea-rank", "positive")])
def test_loss_equals_its_definition(name, pairs, monkeypatch):
    method, _, features = fusion_on_random_features(name, head="lite", pairs=pairs, negatives=2)
    images = [[2, 3, 4], [5, 6, 2]] if "negatives" in method.trains_on else [[2], [5]]
    batch = PairBatch(take(features, [0, 1]), torch.tensor([3, 1]), take(features, images))
    loss, b_q, b_g = training_forward(method, batch, monkeypatch)

    def surprise(feature, target):
        return -method.classifier(feature).log_softmax(0)[target].item()

    expected = []
    for row, target in enumerate([3, 1]):
        seen = b_q[row, 0], b_g[row, 0], features["pooled"][row], features["pooled"][images[row][0]]
        total = np.mean([surprise(feature, target) for feature in seen])
        if pairs == "both":
            total += np.mean([surprise(feature, 5) for feature in (*b_q[row, 1:], *b_g[row, 1:])]) / 2
        if name == "sea-rank":
            odds = np.exp(10 * cosine_similarity(b_q[row], b_g[row]).numpy())
            total -= np.log(odds[0] / odds.sum())
        expected.append(total)
    assert loss.item() == pytest.approx(np.mean(expected), abs=1e-5)


def test_sea_net_on_swin_b_has_the_papers_size_and_cost():
    backbone = Backbone("swin_base_patch4_window7_224.ms_in1k", pretrained=False)
    costs = count_costs(METHODS["sea"].method(backbone, 80, Settings()))
    shapes = [backbone.stage_shape(stage, "all") for stage in (1, 2, 3, 4)]
    assert shapes == [(784, 256), (196, 512), (49, 1024), (49, 1024)]
    assert costs.parameters == pytest.approx(118.92e6, rel=0.001)
    assert costs.gmac == pytest.approx(36.15, rel=0.005)


@pytest.mark.parametrize(
    ("method", "head"),
    [
        *((name, "lite") for name in METHODS if name not in ("frozen", "regions")),
        *((name, "paper") for name in ("tfa", "aaf", "sa", "sea")),
    ],
)
def test_every_method_learns_and_is_scored_on_toy(method, head, train, toy, exact, tmp_path):
    train(method, toy, tmp_path / "run", head=head, epochs=4, learning_rate=2e-3)
    losses = [json.loads(line)["loss"] for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert np.mean(losses[-3:]) < 0.95 * np.mean(losses[:3])
    result = goso_models.evaluate(tmp_path / "run", toy, tmp_path / "p.parquet", queries="small", runtime=exact)
    assert result.metrics["all"].auroc > 0.53
    assert (result.description.method, result.description.training_split) == (method, "toy")


def test_frozen_scores_are_the_cosines_of_timms_own_features(tiny, toy, exact, tmp_path, scores_of):
    network = timm.create_model("test_vit", img_size=48, checkpoint_path=tiny["checkpoint"]).eval()
    network.reset_classifier(0)

    def embed(images):
        resized = [
            functional.to_tensor(functional.resize(image, [48, 48], functional.InterpolationMode.BICUBIC))
            for image in images
        ]
        return network(
            functional.normalize(torch.stack(resized), network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
        )

    with torch.no_grad():
        expected = cosine_similarity(embed(toy.queries("small"))[:, None], embed(toy.gallery()), dim=-1)
    goso_models.predict(
        goso_models.load_model("frozen", **tiny), toy, tmp_path / "p.parquet", queries="small", runtime=exact
    )
    scores = scores_of(tmp_path / "p.parquet")
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_a_subset_of_stages_has_only_their_layers():
    method, _, features = fusion_on_random_features("sea", head="lite", stages=(2, 4))
    assert list(method.layers) == ["stage2", "stage4"]
    with torch.no_grad():
        scores = method.score_all(*[method.encode(features)] * 2)
        for stage, matters in ((1, False), (2, True), (3, False), (4, True)):
            changed = method.encode(features | {f"stage{stage}": features[f"stage{stage}"].flip(0)})
            assert torch.equal(method.score_all(changed, changed), scores) != matters
