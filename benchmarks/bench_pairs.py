"""Fusion models' pairs a second, beside the model as the paper costs it and the device's matrix-product rate."""

from collections.abc import Callable
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measure import Setting, print_header, print_row, seconds
from goso_models import Runtime
from goso_models.backbones import Backbone
from goso_models.costs import score_as_costed
from goso_models.methods.base import Method
from goso_models.methods.registry import METHODS
from goso_models.prediction.pairs import score_block
from goso_models.settings import Settings

BACKBONES = {"DeiT-B": "deit_base_patch16_224.fb_in1k", "Swin-T": "swin_tiny_patch4_window7_224.ms_in1k"}
# What the work for each image is spread over: COCO's small set.
QUERIES, GALLERY = 1580, 5000


def run(setting: Setting) -> None:
    print_header("backbone", "precision", "head", "pairs/s", "× as costed", "of the matrix-product rate")
    for precision in dict.fromkeys([Runtime().precision, "float32"]):
        runtime = Runtime(precision=precision)
        peak = _matrix_product_rate(runtime)
        for label, name in BACKBONES.items():
            # Speed does not depend on the weights' values.
            backbone, as_costed = Backbone(name, pretrained=False), None
            for head in ("paper", "lite"):
                method = METHODS["sea"].method(backbone, 60, Settings(head=head)).to(runtime.device).eval()
                with runtime.inference():
                    rate, gmac = _our_rate(method, runtime)
                    as_costed = as_costed or _as_costed_rate(method, runtime)
                share = f"{rate * gmac / peak:.0%} of {peak:,.0f} GMac/s"
                print_row(label, precision, head, f"{rate:,.0f}", f"{rate / as_costed:,.1f}", share)


def _pixels(count: int, runtime: Runtime) -> torch.Tensor:
    return torch.randint(256, (count, 224, 224, 3), dtype=torch.uint8, device=runtime.device)


def _seconds(call: Callable[[], torch.Tensor], runtime: Runtime) -> float:
    def finished() -> None:
        call().flatten()[0].item()

    finished()
    # The best, since a shared machine only ever adds time.
    return min(seconds(finished) for _ in range(3 if runtime.on_cpu else 7))


def _matrix_product_rate(runtime: Runtime) -> float:
    """GMac a second, at the best of a few shapes."""
    rates = []
    for rows, inner, columns in ((2048,) * 3, (1568, 768, 3072)) if runtime.on_cpu else ((8192,) * 3,):
        left, right = (torch.randn(size, inner).to(runtime.device, runtime.dtype) for size in (rows, columns))
        rates.append(rows * inner * columns / 1e9 / _seconds(partial(torch.nn.functional.linear, left, right), runtime))
    return max(rates)


def _as_costed_rate(method: Method, runtime: Runtime) -> float:
    """At the best of two batch sizes."""
    return max(
        size / _seconds(partial(score_as_costed, method, _pixels(size, runtime), _pixels(size, runtime)), runtime)
        for size in ((2, 4) if runtime.on_cpu else (64, 256))
    )


def _our_rate(method: Method, runtime: Runtime) -> tuple[float, float]:
    """Pairs a second, with each image's share of the work included, and the GMac that a pair really takes."""
    pixels = _pixels(4 if runtime.on_cpu else 64, runtime)

    def encode() -> list[torch.Tensor]:
        features = method.backbone(pixels, method.tokens)
        return list(method.encode({name: feature.to(runtime.dtype) for name, feature in features.items()}))

    image_seconds = _seconds(lambda: encode()[0], runtime) / len(pixels)
    side = [torch.cat([part] * (1 if method.tokens == "all" else 8)) for part in encode()]
    gallery = [torch.cat([part] * 2) for part in side]
    pair_seconds = _seconds(partial(score_block, method, side, gallery, None, int), runtime) / (2 * len(side[0]) ** 2)
    # The counter does not see inside fused attention kernels.
    with FlopCounterMode(display=False) as counter, torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        method.score_all(*[[part[:1] for part in side]] * 2)
    return 1 / (pair_seconds + image_seconds * (1 / QUERIES + 1 / GALLERY)), counter.get_total_flops() / 2e9
