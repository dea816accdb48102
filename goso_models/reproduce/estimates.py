"""Time and disk for a list of jobs, from a short measurement on this device. No weights or images are read."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace

from goso_bench import Split
from goso_bench.splits.rules import UNJUDGED
from goso_bench.text_output import aligned
from goso_models.backbones import Backbone, Features
from goso_models.methods.base import ImageBatch, Method, PairBatch, PairScorer
from goso_models.methods.registry import find_method
from goso_models.prediction.pairs import score_block
from goso_models.reproduce.job_data import JobData
from goso_models.reproduce.jobs import Job
from goso_models.runtime import Runtime
from goso_models.settings import Settings
from goso_models.training.loop import piece_size
from goso_models.training.sampling import epoch_samples

_QUERIES_IN_A_BLOCK = 64
_CLASSES = 2


class _Rates(NamedTuple):
    """Seconds for one of each, and sizes."""

    image: float
    sample: float
    pair: float
    feature_bytes: int
    weight_bytes: int
    trains_on: str | None
    tokens: str | None
    scores_pairs: bool


class Estimate(NamedTuple):
    job: Job
    seconds: float
    disk_bytes: int


def estimate(jobs: Sequence[Job], runtime: Runtime) -> Iterator[Estimate]:
    """Work that an earlier job shares is counted once, and a finished job's not at all."""
    open_split, training_data = cache(JobData.open), cache(Split.training)
    measured: dict[object, _Rates] = {}
    counted: set[object] = set()
    for job in jobs:
        if job.record():
            yield Estimate(job, 0, 0)
            continue
        settings, split = job.settings, open_split(job.data)
        model = job.row.method, job.backbone, repr(replace(settings, seed=0, learning_rate=None))
        rates = measured[model] = measured.get(model) or _measure(job.row.method, job.backbone, settings, runtime)
        truth, queries = split.truth, split.truth.rows_of(job.queries)
        pairs = len(queries) * len(truth.image_ids)
        seconds, disk = 0.0, 4 * pairs
        if rates.scores_pairs:
            judged = np.count_nonzero(truth.labels != UNJUDGED, axis=1)[truth.crops.classes[queries]].sum()
            pairs = len(queries) * job.row.rerank if job.row.rerank else int(judged)
        seconds += pairs * rates.pair
        # For each set of images: how many there are, and how many passes they take without a cache.
        tested = len(queries) + len(truth.image_ids)
        # A block of queries against a gallery too large to keep encodes the images that it needs again.
        again = pairs if job.row.rerank else pairs // _QUERIES_IN_A_BLOCK
        image_sets = {"test": (tested, tested + again * rates.scores_pairs)}
        if rates.trains_on and job.run not in counted:
            counted.add(job.run)
            data = training_data(split)
            samples = epoch_samples(data, rates.trains_on, settings, 0)
            seconds += settings.epochs * len(samples.images) * rates.sample
            disk += rates.weight_bytes
            for name, drawn, stock in (
                ("images", samples.images.size, len(data.images)),
                ("crops", len(samples.crops), len(data.crops)),
            ):
                image_sets[name] = min(settings.epochs * drawn, stock * (1 + settings.flip)), settings.epochs * drawn
        for name, (count, passes) in image_sets.items():
            kind = job.data.folder, name, job.row.backbone, rates.tokens
            if not rates.feature_bytes:  # The backbone is trained, which `sample` covers.
                seconds += count * rates.image * (name == "test")
            elif count * rates.feature_bytes > runtime.cache_bytes:
                seconds += passes * rates.image
            elif count and kind not in counted:
                counted.add(kind)
                seconds, disk = seconds + count * rates.image, disk + count * rates.feature_bytes
        yield Estimate(job, seconds / runtime.accelerator.num_processes, disk)


def format_estimates(estimates: Sequence[Estimate], runtime: Runtime) -> str:
    rows = [(str(each.job), each.seconds, each.disk_bytes) for each in estimates]
    rows.append((f"all {len(rows)} jobs", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    cells = [
        [name, str(timedelta(seconds=round(seconds))) if disk else "done", f"{disk / 1e9:.2f}"]
        for name, seconds, disk in rows
    ]
    return (
        f"{aligned([['job', 'time', 'disk, GB'], *cells])}\n\nMeasured on {runtime}, without reading files. "
        f"Disk includes cached features, of which at most {runtime.cache_bytes / 1e9:g} GB are kept at a time."
    )


def _measure(name: str, backbone: str, settings: Settings, runtime: Runtime) -> _Rates:
    method_class = find_method(name).method
    network = Backbone(backbone, settings.image_size, pretrained=False, any_shape=method_class.any_shape)
    method = method_class(network, _CLASSES, settings).to(runtime.device)
    extractor, count = method.new_extractor(runtime), runtime.micro_batch_size
    pixels = torch.zeros(count, *[method.backbone.image_size] * 2, 3, dtype=torch.uint8)
    features = extractor(pixels)
    with runtime.inference():
        image = _seconds(lambda: method.encode(extractor(pixels))[0]) / count
        crops, images = method.encode_crops(features), method.encode(features)
        if method.tokens == "all":
            crops, images = ([part[: max(1, count // 4)] for part in side] for side in (crops, images))
        elif runtime.on_cpu or not isinstance(method, PairScorer):
            crops, images = ([torch.cat([part] * 4) for part in side] for side in (crops, images))
        pair = _seconds(lambda: score_block(method, crops, images, None, int)) / len(crops[0]) ** 2
    return _Rates(
        image=image,
        sample=_sample_seconds(method, features, runtime) if method.trains_on else 0,
        pair=pair,
        feature_bytes=0 if method.reads_pixels else extractor.bytes_each,
        weight_bytes=sum(weight.nbytes for weight in method.parameters()),
        trains_on=method.trains_on,
        tokens=method.tokens,
        scores_pairs=isinstance(method, PairScorer),
    )


def _sample_seconds(method: Method, features: Features, runtime: Runtime) -> float:
    count = min(piece_size(method, runtime), method.settings.batch_size)
    zeros = torch.zeros(count, 1 + method.settings.negatives, dtype=torch.long, device=runtime.device)

    def taken(rows: torch.Tensor) -> Features:
        return {name: feature[rows] for name, feature in features.items()}

    images = zeros if method.trains_on == "pairs and negatives" else zeros[:, :1]
    labels = images.new_zeros(*images.shape, _CLASSES, dtype=torch.int8)
    batch: ImageBatch | PairBatch = PairBatch(taken(zeros[:, 0]), zeros[:, 0], taken(images), labels)
    if method.trains_on == "images":
        batch = ImageBatch(taken(zeros[:, 0]), labels[:, 0])

    def step() -> torch.Tensor:
        with runtime.autocast():
            loss: torch.Tensor = method(batch)
        torch.autograd.backward(loss)
        return loss.detach()

    return _seconds(step) / count


def _seconds(work: Callable[[], torch.Tensor]) -> float:
    """Of the second call, since the first prepares kernels."""
    for _ in range(2):
        started = time.perf_counter()
        work().flatten()[0].item()
    return time.perf_counter() - started
