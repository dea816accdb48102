"""`regions` on the sample: scoring beside the bare matrix product, the cost of 8-bit vectors, and calibration."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch

import goso_bench
import goso_models
from benchmarks.measure import Setting, print_header, print_row, seconds
from goso_bench.splits.rules import CROWD_ONLY
from goso_models.features import FeatureSet
from goso_models.regions.calibration import calibration_error
from goso_models.regions.extraction import RegionExtractor
from goso_models.search.storage import quantised


def models(setting: Setting, split: goso_bench.Split) -> dict[str, goso_models.Model]:
    trained = goso_models.train("regions", None, split, setting.work / "regions-run")
    return {"untrained": goso_models.load_model("regions"), "trained": trained}


def features_of(extractor: RegionExtractor, images: Any) -> dict[str, torch.Tensor]:
    features = FeatureSet(extractor, images, images.digests())
    features.fill_cache("the sample")
    return features.load(np.arange(len(images)))


def run(setting: Setting) -> None:
    split, runtime = setting.sample_split(), goso_models.Runtime()
    both = models(setting, split)
    print_header("model", "shape", "scoring, s", "bare product, s", "ratio", "mAP", "mAP with 8-bit vectors")
    for name, model in both.items():
        method = model.method.to(runtime.device)
        extractor = method.new_extractor(runtime)
        with runtime.inference():
            crops = method.encode_crops(features_of(extractor.for_crops(), split.queries("small")))
            images = method.encode(features_of(extractor, split.gallery()))
        regions = images[0].flatten(0, 1)
        product = partial(torch.mm, crops[0], regions.T, out=crops[0].new_zeros(len(crops[0]), len(regions)))
        # Reading a value waits for a GPU.
        ours, bare = (
            seconds(lambda call=call: call()[0, 0].item(), repeats=7)
            for call in (partial(method.score_all, crops, images), product)
        )
        vectors, scale = quantised(images[0])
        maps = (
            f"{100 * goso_bench.score(split, method.score_all(crops, [given, *images[1:]])).metrics['all'].map:.2f}"
            for given in (images[0], vectors * scale[:, None, None])
        )
        shape = f"{len(crops[0]):,} × {regions.shape[1]} × {len(regions):,}"
        print_row(name, shape, f"{ours:.3f}", f"{bare:.3f}", f"{ours / bare:.2f}", *maps)
    print()
    _calibration(setting, split, both["trained"])


def _calibration(setting: Setting, split: goso_bench.Split, model: goso_models.Model) -> None:
    classes = split.truth.crops.classes[split.truth.rows_of("small")]
    positive, known = split.truth.labels[classes] >= CROWD_ONLY, split.truth.classes.known[classes][:, None]
    judged = split.judged(split.query_ids("small"))
    print_header(
        "expansion",
        "classes",
        "calibration error",
        "mean probability",
        "positives",
        "precision at 0.5",
        "recall at 0.5",
    )
    for expand in (False, True):
        goso_models.predict(model, split, path := setting.work / "regions.parquet", queries="small", expand=expand)
        probabilities = np.stack(pq.read_table(path)["scores"].to_numpy())
        for group, pairs in (("known", judged & known), ("unknown", judged & ~known)):
            said, true = probabilities[pairs], positive[pairs]
            error = calibration_error(torch.from_numpy(said), torch.from_numpy(true))
            shares = error, said.mean(), true.mean(), true[said >= 0.5].mean(), (said[true] >= 0.5).mean()
            print_row("yes" if expand else "no", group, *(f"{100 * share:.1f}%" for share in shares))
