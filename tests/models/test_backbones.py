import argparse

import pytest
import timm
import torch
import torchvision

from goso_bench import GosoError
from goso_models.backbones import Backbone, default_image_size
from goso_models.methods.registry import METHODS
from goso_models.settings import Settings

PIXELS = torch.randint(256, (2, 224, 224, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("resnet18.a1_in1k", [(49, 64), (49, 128), (49, 256), (49, 512)]),
        ("deit_tiny_patch16_224.fb_in1k", [(196, 192)] * 4),
        ("deit_tiny_distilled_patch16_224.fb_in1k", [(196, 192)] * 4),
        ("vit_small_patch14_reg4_dinov2.lvd142m", [(256, 384)] * 4),
        ("swin_tiny_patch4_window7_224.ms_in1k", [(784, 192), (196, 384), (49, 768), (49, 768)]),
    ],
)
def test_each_family_gives_four_stages_and_timms_pooled_feature(name, shapes):
    backbone = Backbone(name, pretrained=False)
    config = backbone.network.pretrained_cfg
    images = torchvision.transforms.functional.normalize(
        PIXELS.permute(0, 3, 1, 2) / 255, config["mean"], config["std"]
    )
    expected = backbone.network(images)
    for head, tokens in (("paper", "all"), ("lite", "7x7")):
        features = backbone(PIXELS, tokens)
        wanted = [(count if tokens == "all" else 49, width) for count, width in shapes]
        assert [features[f"stage{stage}"].shape[1:] for stage in (1, 2, 3, 4)] == wanted
        assert [backbone.stage_shape(stage, tokens) for stage in (1, 2, 3, 4)] == wanted
        torch.testing.assert_close(features["pooled"], expected, atol=1e-4, rtol=1e-4)
        method = METHODS["sea"].method(backbone, 3, Settings(head=head))
        with torch.no_grad():
            assert method.score_all(*[method.encode(features)] * 2).shape == (2, 2)
    assert backbone.width == expected.shape[1]


def test_a_vits_stages_end_each_quarter_of_its_blocks():
    backbone, outputs = Backbone("deit_tiny_patch16_224", pretrained=False), []
    for block in backbone.network.blocks:
        block.register_forward_hook(lambda _, __, output: outputs.append(output))
    features = backbone(PIXELS, "all")
    for stage, block in enumerate((2, 5, 8, 11), 1):
        torch.testing.assert_close(features[f"stage{stage}"], backbone.network.norm(outputs[block])[:, 1:])


def as_moco(weights):
    encoder = {key: value for key, value in weights.items() if not key.startswith("fc.")} | {
        "fc.0.weight": torch.ones(2, 2)
    }
    state = {f"module.encoder_q.{key}": value for key, value in encoder.items()}
    return {
        "epoch": 200,
        "state_dict": {f"module.encoder_k.{key}": 0 * value for key, value in encoder.items()} | state,
    }


@pytest.mark.parametrize(
    "saved", [dict, as_moco, lambda weights: {"state_dict": {f"module.{key}": value for key, value in weights.items()}}]
)
def test_moco_and_relabel_checkpoints_give_torchvisions_features(saved, tmp_path):
    network = torchvision.models.resnet18().eval()
    torch.save(saved(network.state_dict()), tmp_path / "weights.pth.tar")
    backbone = Backbone("resnet18", checkpoint=tmp_path / "weights.pth.tar")
    network.fc = torch.nn.Identity()
    expected = network((PIXELS.permute(0, 3, 1, 2) - backbone.mean) / backbone.std)
    torch.testing.assert_close(backbone(PIXELS)["pooled"], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: {k: v for k, v in timm.create_model("resnet18").state_dict().items() if "layer4" not in k}, "lacks"),
        (lambda: timm.create_model("resnet34").state_dict(), "has no place for"),
        (lambda: timm.create_model("resnet18", in_chans=1).state_dict(), "other shapes"),
        (lambda: {"args": argparse.Namespace()}, "pickled code is never run"),
        (lambda: torch.ones(3), "no state_dict"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(content, message, tmp_path):
    torch.save(content(), tmp_path / "weights.pth")
    with pytest.raises(GosoError, match=message):
        Backbone("resnet18", checkpoint=tmp_path / "weights.pth")


@pytest.mark.parametrize("name", ["weights.pth", "weights.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04 cut short"])
def test_a_damaged_checkpoint_is_refused(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(GosoError, match="damaged"):
        Backbone("resnet18", checkpoint=tmp_path / name)


@pytest.mark.parametrize("name", ["resnet19.a1_in1k", "resnet18.a1_in2k"])
def test_an_unknown_backbone_gets_a_suggestion(name):
    with pytest.raises(GosoError, match=r"no backbone named .* Did you mean .*resnet18\.a1_in1k"):
        Backbone(name)


def test_a_name_that_timm_has_retired_is_refused():
    with pytest.raises(GosoError, match="no backbone named 'tv_resnet50'"):
        Backbone("tv_resnet50", pretrained=False)


@pytest.mark.parametrize(
    ("name", "size"),
    [("deit_base_patch16_384.fb_in1k", 384), ("resnetv2_101", 224), ("regnety_008", 224), ("resnet18", 224)],
)
def test_a_number_in_a_name_is_the_default_size_only_if_it_is_a_size(name, size):
    assert default_image_size(name) == size
