"""Frozen features from JPEG files, beside a plain float32 loop of timm and a DataLoader."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torchvision import transforms

import goso_models
from benchmarks.bench_pairs import BACKBONES
from benchmarks.measure import Setting, print_header, print_row, seconds
from goso_bench.parallel import core_count
from goso_models.features import Extractor, FeatureSet

TIMED_IMAGES = 64


class _Files(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path], transform: Any) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


def run(setting: Setting) -> None:
    split, runtime = setting.sample_split(), goso_models.Runtime()
    photographs = split.gallery()[: TIMED_IMAGES if runtime.on_cpu else None]
    paths = [setting.sample / name for name in photographs.file_names]
    print_header("backbone", f"ours ({runtime.precision}), images/s", "plain float32, images/s", "faster by")
    for label, name in (
        BACKBONES | {"DeiT-Ti": "deit_tiny_patch16_224.fb_in1k", "ResNet-18": "resnet18.a1_in1k"}
    ).items():
        extractor = goso_models.load_model("frozen", name).method.to(runtime.device).new_extractor(runtime)
        network = timm.create_model(name, pretrained=True, num_classes=0).to(runtime.device).eval()
        _ours(extractor, photographs[:16]), _plain(network, paths[:8], 0)
        ours = seconds(partial(_ours, extractor, photographs), repeats=3)
        plain = min(seconds(partial(_plain, network, paths, workers)) for workers in (0, min(core_count(), 8)))
        print_row(label, f"{len(paths) / ours:,.1f}", f"{len(paths) / plain:,.1f}", f"{plain / ours:.1f}×")


def _ours(extractor: Extractor, photographs: Any) -> None:
    """With hashing and writing to an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        for cache in extractor.caches:
            cache.folder = Path(folder, "features")
        FeatureSet(extractor, photographs, photographs.digests()).fill_cache("the gallery")


def _plain(network: Any, paths: list[Path], workers: int) -> torch.Tensor:
    config, device = network.pretrained_cfg, next(network.parameters()).device
    resize = transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC)
    transform = transforms.Compose([resize, transforms.ToTensor(), transforms.Normalize(config["mean"], config["std"])])
    with torch.no_grad():
        loader = torch.utils.data.DataLoader(_Files(paths, transform), batch_size=32, num_workers=workers)
        return torch.cat([network(batch.to(device)).cpu() for batch in loader])
