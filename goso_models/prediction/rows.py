"""Rows of scores for some queries against the whole gallery, in bounded memory."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from goso_bench.arrays import Bools, Ints
from goso_models.backbones import Features
from goso_models.features import FeatureSet
from goso_models.methods.base import Encoding, Method, PairScorer, inner_products, unit_length
from goso_models.prediction.pairs import encoding_bytes, score_block

_MEMORY_BYTES = {True: 1 << 30, False: 1 << 33}  # for the gallery's encodings, on a CPU and on a GPU
_MOST_QUERIES = 1024


class RowScorer:
    """Call its methods under `Runtime.inference`."""

    def __init__(self, method: Method, queries: FeatureSet, gallery: FeatureSet) -> None:
        self._method, self._queries, self._gallery = method, queries, gallery
        self._runtime = gallery.extractor.runtime
        memory = self._runtime.bytes_to_keep(_MEMORY_BYTES[self._runtime.on_cpu])
        bytes_each = encoding_bytes(method.encode(gallery.load(np.arange(1))))
        self._images_at_once = max(1, memory // 4 // bytes_each)
        # A block of queries is also what a resumed prediction has to repeat.
        most = _MOST_QUERIES // 4 if isinstance(method, PairScorer) else _MOST_QUERIES
        self.queries_at_once = min(most, 1 << (self._images_at_once.bit_length() - 1))
        self._kept: list[Encoding] | None = [] if bytes_each * len(gallery) <= memory else None
        self._frozen_gallery: Tensor | None = None

    def score(self, queries: Ints, wanted: Bools | None, advance: Callable[[int], None]) -> Tensor:
        """Queries × gallery, on the CPU."""
        return self._score(self._encode(self._queries, queries, self._method.encode_crops), wanted, advance)

    def score_expanded(self, queries: Ints, sources: Ints, advance: Callable[[int], None]) -> Tensor:
        """Each query joined with its best images, of which its source image is never one."""
        crops = self._encode(self._queries, queries, self._method.encode_crops)
        scores = self._score(crops, None, lambda _: None)
        scores[torch.arange(len(queries)), sources.tolist()] = -torch.inf
        best = scores.topk(min(self._method.expansion_images, len(self._gallery) - 1)).indices
        images, rows = np.unique(best.numpy(), return_inverse=True)
        encoded = self._encode(self._gallery, images, self._method.encode, "the best images")[0]
        return self._score(self._method.expand_queries(crops, encoded[rows.reshape(best.shape)]), None, advance)

    def _score(self, crops: Encoding, wanted: Bools | None, advance: Callable[[int], None]) -> Tensor:
        scores = torch.full((len(crops[0]), len(self._gallery)), torch.nan)
        for columns, images in self._gallery_encodings(wanted):
            chosen = None if wanted is None else torch.from_numpy(wanted[:, columns])
            scores[:, columns] = score_block(self._method, crops, images, chosen, advance).cpu()
        return scores

    def rerank(self, queries: Ints, sources: Ints, top_k: int, advance: Callable[[int], None]) -> Tensor:
        """The method's scores for each query's frozen top K, and below those all others in their frozen order."""
        if self._frozen_gallery is None:
            (self._frozen_gallery,) = self._encode(self._gallery, np.arange(len(self._gallery)), _frozen, "the gallery")
        frozen = inner_products(self._encode(self._queries, queries, _frozen)[0], self._frozen_gallery).cpu()
        frozen[torch.arange(len(queries)), sources.tolist()] = -2  # The source image must not take up a place.
        best = frozen.argsort(dim=1, descending=True, stable=True)[:, :top_k]
        wanted = torch.zeros_like(frozen, dtype=torch.bool).scatter_(1, best, True)
        scores = self.score(queries, wanted.numpy(), advance)
        lowest = scores.gather(1, best).amin(1, keepdim=True)
        return torch.where(wanted, scores, frozen + (lowest - 2))

    def _gallery_encodings(self, wanted: Bools | None) -> Iterator[tuple[Ints, Encoding]]:
        """If they are too large to keep, only those of the images that are wanted."""
        needed = (
            np.arange(len(self._gallery)) if wanted is None or self._kept is not None else np.flatnonzero(wanted.any(0))
        )
        for number, start in enumerate(range(0, len(needed), self._images_at_once)):
            positions = needed[start : start + self._images_at_once]
            if self._kept and number < len(self._kept):
                yield positions, self._kept[number]
                continue
            encoding = self._encode(self._gallery, positions, self._method.encode, "the gallery")
            if self._kept is not None:
                self._kept.append(encoding)
            yield positions, encoding

    def _encode(
        self, images: FeatureSet, positions: Ints, encode: Callable[[Features], Encoding], label: str = "queries"
    ) -> Encoding:
        encodings = []
        with self._runtime.progress(f"Encoding {label}", len(positions)) as progress:
            for features in images.stream(positions):
                encodings.append(encode(features))
                progress.advance(len(encodings[-1][0]))
        return [torch.cat(parts) for parts in zip(*encodings, strict=True)]


def _frozen(features: Features) -> Encoding:
    return [unit_length(features["pooled"])]
