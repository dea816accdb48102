"""Searching an index: one matrix product over all of it, with nothing approximate but the 8-bit vectors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from goso_bench.errors import GosoError, some_of
from goso_bench.files import StrPath
from goso_models.methods.base import Encoding, unit_length
from goso_models.model import load_model
from goso_models.prediction.lanes import for_each
from goso_models.regions.trained import TrainedRegions
from goso_models.regions.untrained import Regions, best_matches
from goso_models.runtime import Runtime
from goso_models.search import storage
from goso_models.search.examples import Crop, Example, read_examples
from goso_models.search.locating import matched_box
from goso_models.search.results import Match, Matches

DEFAULT_TOP = 20


class Index:
    """An index as it was when it was opened, with its model. `photos` is where its folder is now, if that has moved."""

    def __init__(self, folder: StrPath, photos: StrPath | None = None, *, runtime: Runtime | None = None) -> None:
        self.folder, self._runtime = Path(folder), runtime or Runtime()
        catalogue = storage.read_catalogue(self.folder)
        if not catalogue.files:
            raise GosoError(f"The index {folder} holds no images. Run `goso-models index` on a folder that has some.")
        self.photos = Path(photos or catalogue.photos).resolve()
        self._shards = [storage.read_shard(path) for path in storage.shard_paths(self.folder)]
        self._starts = np.cumsum([0, *(len(shard["scale"]) for shard in self._shards)])
        digests = (digest for shard in self._shards for digest in storage.digests_of(shard))
        self._row_of = {digest: row for row, digest in enumerate(digests)}
        self._names = sorted(catalogue.files)
        if lost := [name for name in self._names if catalogue.files[name].sha256 not in self._row_of]:
            raise GosoError(f"{folder} lacks {some_of(lost, 3)}. Run `goso-models index` again to repair it.")
        self._rows = torch.tensor([self._row_of[catalogue.files[name].sha256] for name in self._names])
        self.model = load_model(self.folder / storage.MODEL)
        assert isinstance(self.model.method, Regions)
        self._method = self.model.method.to(self._runtime.device)
        self._extractor = self._method.new_extractor(self._runtime).for_crops()

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} images under {self.photos}>"

    def search(
        self,
        examples: Example | Sequence[Example],
        *,
        box: Sequence[float] | None = None,
        boxes: Sequence[Sequence[float]] = (),
        top: int | None = None,
        min_probability: float | None = None,
        expand: bool = False,
    ) -> Matches:
        """The images that show what the examples show, best first: `top` of them, or all that are probable enough."""
        method = self._method
        if (top is not None and top < 1) or not 0 <= (min_probability or 0) <= 1:
            raise GosoError("--top is a count from 1 up, and --min-probability a fraction from 0 to 1.")
        if min_probability is not None and not (isinstance(method, TrainedRegions) and method.is_calibrated):
            raise GosoError(
                "This index's model gives no probabilities. Use --top, or build an index with a trained run "
                "(`goso-models train regions`, then `goso-models index --run`)."
            )
        crops = read_examples(examples, [*boxes, *([] if box is None else [box])])
        with self._runtime.inference():
            query = self._encode(crops)
            row_scores = self._score(query)
            if expand and (best := self._best_other_rows(row_scores, crops)):
                query = method.expand_queries(
                    query, torch.stack([self._vectors(row) for row in best])[None].to(query[0].device)
                )
                row_scores = self._score(query)
        scores = row_scores[self._rows]
        probabilities = method.to_probabilities(scores, expand)
        order = scores.argsort(descending=True, stable=True)
        if probabilities is not None and min_probability is not None:
            order = order[probabilities[order] >= min_probability][:top]
        else:
            order = order[: top or DEFAULT_TOP]
        vector = query[0][0].cpu()
        found = [
            self._match(
                file, vector, float(scores[file]), None if probabilities is None else float(probabilities[file])
            )
            for file in order.tolist()
        ]
        return Matches(found, self.photos, len(self), [crop.image for crop in crops])

    def _encode(self, crops: Sequence[Crop]) -> Encoding:
        each = self._method.encode_crops(self._extractor([self._extractor.pixels(crop.image) for crop in crops]))
        vector, *others = (part.mean(0, keepdim=True) for part in each)
        return [unit_length(vector), *others]

    def _score(self, query: Encoding) -> Tensor:
        """Of every row. On the CPU, where the vectors are: one query takes less time than moving them."""
        scores, on_host = torch.empty(int(self._starts[-1])), [part.cpu() for part in query]

        def score_shard(number: int) -> None:
            shard = self._shards[number]
            matches = best_matches(on_host[0], shard["vectors"]) * shard["scale"]
            images = [shard[name] for name in ("vectors", "classes") if name in shard]
            scores[self._starts[number] : self._starts[number + 1]] = self._method.score_matches(
                matches, on_host, images
            )[0]

        for_each(score_shard, range(len(self._shards)), scores.device)
        return scores

    def _best_other_rows(self, row_scores: Tensor, crops: Sequence[Crop]) -> list[int]:
        """Without the examples' own photographs."""
        own = torch.tensor([self._row_of.get(crop.source or "", -1) for crop in crops])
        others = torch.unique(self._rows[~torch.isin(self._rows, own)])
        best: list[int] = others[
            row_scores[others].topk(min(self._method.expansion_images, len(others))).indices
        ].tolist()
        return best

    def _row(self, row: int) -> storage.Rows:
        number = int(np.searchsorted(self._starts, row, "right")) - 1
        return {name: column[row - self._starts[number]] for name, column in self._shards[number].items()}

    def _vectors(self, row: int) -> Tensor:
        stored = self._row(row)
        return stored["vectors"] * stored["scale"]

    def _match(self, file: int, vector: Tensor, score: float, probability: float | None) -> Match:
        stored = self._row(int(self._rows[file]))
        (rows, columns), (width, height) = stored["grid"].tolist(), stored["size"].tolist()
        cells = stored["cells"][: rows * columns].view(rows, columns)
        box = matched_box((stored["vectors"].float() @ vector).numpy(), cells.numpy(), (width, height))
        return Match(self._names[file], score, probability, box, width, height)
