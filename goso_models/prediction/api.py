"""Predicting a split's queries, and scoring that through goso_bench."""

from pathlib import Path
from typing import Any

import numpy as np

import goso_bench
from goso_bench import Result, Split
from goso_bench.arrays import Bools, Ints, in_blocks
from goso_bench.errors import GosoError, some_of
from goso_bench.files import StrPath
from goso_bench.scoring.ranking import Negatives
from goso_bench.splits.rules import QuerySet
from goso_bench.splits.split import as_split
from goso_models import provenance
from goso_models.features import FeatureSet
from goso_models.methods.base import PairScorer
from goso_models.methods.registry import source_digest
from goso_models.model import Model, load_model
from goso_models.prediction.describe import describe
from goso_models.prediction.parts import Parts
from goso_models.prediction.rows import RowScorer
from goso_models.runtime import Runtime
from goso_models.weights import digest_of


def predict(
    model: Model | StrPath,
    split: Split | StrPath,
    out: StrPath,
    *,
    queries: QuerySet = "large",
    negatives: Negatives = "judged",
    rerank: int | None = None,
    expand: bool = False,
    allow_seen_images: bool = False,
    allow_other_classes: bool = False,
    runtime: Runtime | None = None,
) -> None:
    """Write wide predictions. A pair scorer skips unjudged pairs, unless `negatives` is "all"."""
    model = model if isinstance(model, Model) else load_model(model)
    split = as_split(split)
    runtime, method, out = runtime or Runtime(), model.method, Path(out)
    if rerank is not None and (rerank < 1 or not isinstance(method, PairScorer) or method.reads_pixels):
        raise GosoError("--rerank takes a count from 1 up, and a method that scores pairs on a frozen backbone.")
    if expand and not method.expansion_images:
        raise GosoError("Only `regions` can expand a query. Leave out --expand.")
    if out.is_dir():
        raise GosoError(f"{out} is a folder. Give --out a file's name, such as predictions.parquet.")
    top_k = rerank and min(rerank, len(split.gallery_ids) - 1)

    crops, photographs = split.queries(queries), split.gallery()
    extractor = method.to(runtime.device).new_extractor(runtime)
    gallery = FeatureSet(extractor, photographs, photographs.digests())
    seen = provenance.seen_in_training(photographs, gallery.digests, model.training_images)
    flags = _check_fit(model, split, seen, allow_seen_images, allow_other_classes)
    flags += [*(["--rerank", str(top_k)] if top_k else []), *(["--negatives", "all"] if negatives == "all" else [])]
    flags += ["--expand"] if expand else []
    query_features = FeatureSet(extractor.for_crops(), crops, crops.digests())

    def wanted(rows: Ints) -> Bools | None:
        """None for every pair. Where most are judged, scoring all is quicker than picking them out."""
        if not isinstance(method, PairScorer) or negatives == "all":
            return None
        judged = split.judged(crops.ids[rows])
        return judged if judged.mean() < 0.5 else None

    def pair_count(rows: Ints) -> int:
        if top_k or (judged := wanted(rows)) is None:
            return len(rows) * (top_k or len(gallery))
        return int(judged.sum())

    with runtime.sole_user_of(out), runtime.inference():
        gallery.fill_cache("the gallery")
        query_features.fill_cache("queries")
        scorer = RowScorer(method, query_features, gallery)
        order = np.arange(len(crops))
        if not top_k and wanted(order[: scorer.queries_at_once]) is not None:
            # Queries of a class are judged on the same images, so a block of them needs few.
            order = np.argsort(split.truth.crops.classes[split.query_rows(crops.ids)], kind="stable")
        blocks = in_blocks(order, scorer.queries_at_once)
        code = source_digest(model.config.method)
        job = model.config, digest_of(method), code, split.fingerprint, gallery.keys, query_features.keys
        parts = Parts(out, *job, flags, runtime.precision, scorer.queries_at_once)
        runtime.check_agreement("what to predict", parts.key)
        numbers = [number for number in runtime.share(list(range(len(blocks)))) if number not in parts]
        sources = split.gallery_columns(split.source_image_ids(queries))
        with runtime.progress("Scoring pairs", sum(pair_count(blocks[number]) for number in numbers)) as progress:
            for number in numbers:
                rows = blocks[number]
                if top_k:
                    scores = scorer.rerank(rows, sources[rows], top_k, progress.advance)
                elif expand:
                    scores = scorer.score_expanded(rows, sources[rows], progress.advance)
                else:
                    scores = scorer.score(rows, wanted(rows), progress.advance)
                probabilities = method.to_probabilities(scores, expand)
                parts.write(number, scores if probabilities is None else probabilities.float())
        runtime.wait_for_everyone()
        if runtime.is_main:
            description = describe(model, split, queries, top_k, expand, len(seen), flags)
            with goso_bench.predictions_writer(out, split, queries, description) as writer:
                for number, rows in enumerate(blocks):
                    writer.add(crops.ids[rows], parts.read(number))
            parts.delete()


def evaluate(
    model: Model | StrPath,
    split: Split | StrPath,
    out: StrPath,
    *,
    queries: QuerySet = "large",
    negatives: Negatives = "judged",
    **options: Any,
) -> Result:
    """`predict`, then score the file that it wrote."""
    predict(model, split, out, queries=queries, negatives=negatives, **options)
    return goso_bench.score(split, out, queries=queries, negatives=negatives)


def _check_fit(
    model: Model, split: Split, seen: list[str], allow_seen_images: bool, allow_other_classes: bool
) -> list[str]:
    """Refuse a run whose figures on this split would mislead. Returns the options that let it pass."""
    faults, flags = [], []
    if seen:
        flags.append("--allow-seen-images")
        if not allow_seen_images:
            faults.append(f"was trained on {len(seen):,} of the gallery's images ({some_of(seen, 3)})")
    if training := model.config.training:
        classes = split.truth.classes
        if differing := sorted(set(training.class_names) ^ set(classes.subset(classes.known).names)):
            flags.append("--allow-other-classes")
            if not allow_other_classes:
                faults.append(f"was trained on other known classes (they differ in {some_of(differing, 3)})")
    if faults:
        raise GosoError(
            f"For {split}, this run {' and '.join(faults)}. Train on this split, or give {' '.join(flags)}, "
            "which the predictions then record."
        )
    return flags
