"""Each layer against its equation, written out loop by loop in NumPy."""

import math

import numpy as np
import pytest
import torch

from goso_models.layers.fusion import FusionLayer
from goso_models.layers.hff import fuse_stages
from goso_models.methods.base import multi_label_loss


def linear(module, vector):
    return module.weight.detach().numpy() @ vector + module.bias.detach().numpy()


def layer_norm(module, vector):
    scaled = (vector - vector.mean()) / math.sqrt(vector.var() + module.eps)
    return scaled * module.weight.detach().numpy() + module.bias.detach().numpy()


def attention(queries, keys, values):
    rows = []
    for query in queries:
        weights = [math.exp(query @ key / math.sqrt(len(query))) for key in keys]
        rows.append(sum(weight / sum(weights) * value for weight, value in zip(weights, values, strict=True)))
    return rows


def transcribed(layer, x_q, x_g):
    width = x_q.shape[1]
    size = width // layer.heads
    halves = [[], []]
    for head in range(layer.heads):
        (Q_q, K_q, V_q), (Q_g, K_g, V_g) = (
            [
                [linear(layer.qkv, layer_norm(layer.attention_norm, token))[start : start + size] for token in x]
                for start in (part * width + head * size for part in range(3))
            ]
            for x in (x_q, x_g)
        )
        if layer.form == "aaf":
            joint = attention(Q_q + Q_g, K_q + K_g, V_q + V_g)
            outputs = joint[: len(x_q)], joint[len(x_q) :]
        else:
            outputs = {
                "sa": (attention(Q_q, K_g, V_g), attention(Q_g, K_q, V_q)),
                "sea": (attention(Q_q, K_g, V_q), attention(Q_g, K_q, V_g)),
                "mpa": (attention(Q_g, K_q, V_q), attention(Q_q, K_g, V_g)),
            }[layer.form]
        for half, output in zip(halves, outputs, strict=True):
            half.append(output)
    pooled = []
    for x, heads in zip((x_q, x_g), halves, strict=True):
        attended = np.concatenate(heads, axis=1)
        if layer.lite:
            x, attended = [x.mean(0)], [attended.mean(0)]
        z = []
        for token, gathered in zip(x, attended, strict=True):
            o = token + linear(layer.projection, gathered)
            hidden = [
                v * (1 + math.erf(v / math.sqrt(2))) / 2 for v in linear(layer.expand, layer_norm(layer.mlp_norm, o))
            ]
            z.append(linear(layer.to_final_width, o + linear(layer.contract, np.array(hidden))))
        pooled.append(np.mean(z, axis=0))
    return pooled


@pytest.mark.parametrize("mean_last", [False, True])
@pytest.mark.parametrize("lite", [False, True])
@pytest.mark.parametrize("form", ["aaf", "sa", "sea", "mpa"])
def test_fusion_layer_equals_its_equations(form, lite, mean_last):
    torch.manual_seed(0)
    layer = FusionLayer(form, 128, 24, lite).double()
    layer.mean_last = mean_last
    for weight in layer.parameters():
        torch.nn.init.normal_(weight, std=0.15 if weight.ndim > 1 else 0.7)
    crops, images = torch.randn(2, 2, 4, 128).double(), torch.randn(2, 3, 4, 128).double()
    assert layer.heads == 2
    with torch.no_grad():
        halves = layer(layer.prepare(crops), layer.prepare(images))
    for group, crop, image in np.ndindex(2, 2, 3):
        expected = transcribed(layer, crops[group, crop].numpy(), images[group, image].numpy())
        np.testing.assert_allclose([half[group, crop, image] for half in halves], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        ((1, 2, 3, 4), 3 / 32 + 30 / 8 + 75 + 1000),
        ((4,), 1000),
        ((3, 4), 1075),
        ((1, 4), 3 / 32 + 1000),
        ((2,), 30 / 8),
    ],
)
def test_hff_equals_equation_5(stages, expected):
    assert fuse_stages({stage: torch.tensor([10.0 ** (stage - 1)]) for stage in stages}).item() == expected


def test_multi_label_loss_skips_unjudged_labels():
    logits, labels = torch.tensor([[2.0, -1.0, 5.0], [0.5, 3.0, -2.0]]), torch.tensor([[1, 0, -1], [-1, -1, 1]])
    expected = (math.log1p(math.exp(-2)) + math.log1p(math.exp(-1)) + math.log1p(math.exp(2))) / 2
    assert multi_label_loss(logits, labels).item() == pytest.approx(expected)
