"""Scoring by the cosine of embeddings, a block of queries at a time."""

from typing import Any

import numpy as np

from goso_bench.arrays import Floats, Ints
from goso_bench.errors import GosoError, some_of
from goso_bench.progress import Progress
from goso_bench.scoring.columns import id_values, list_rows
from goso_bench.scoring.matrices import as_matrix, ids_of_rows
from goso_bench.scoring.scorer import Scorer
from goso_bench.scoring.sources import is_table, open_sources
from goso_bench.splits.split import Split

MAX_TABLE_BYTES = 8 << 30
_BLOCK_CELLS = 1 << 24


def read_embeddings(table: Any, id_column: str) -> tuple[Ints, Floats]:
    """A table of `id_column` and `embedding`, in ascending id."""
    names = (id_column, "embedding")
    batches, size = [], 0
    for batch in filter(len, (batch for source in open_sources(table, [names]) for batch in source.read(names, 4096))):
        if (size := size + batch.nbytes) > MAX_TABLE_BYTES:
            raise GosoError(
                f"The table of embeddings by {id_column} has more than {MAX_TABLE_BYTES:,} bytes unpacked. "
                "Compute the cosines yourself, and give those as predictions."
            )
        batches.append(batch)
    if not batches:
        raise GosoError(f"The table of embeddings by {id_column} has no rows.")
    ids = np.concatenate([id_values(batch[id_column], id_column) for batch in batches])
    lengths, values = map(np.concatenate, zip(*(list_rows(b["embedding"], "embedding") for b in batches), strict=True))
    if len(wrong := np.flatnonzero(lengths != lengths.max())):
        raise GosoError(
            f"The embedding of {id_column} {ids[wrong[0]]} has {lengths[wrong[0]]} values, not {lengths.max()}."
        )
    order = np.argsort(ids)
    return ids[order], values.reshape(len(ids), -1)[order]


def feed_cosines(scorer: Scorer, queries: Any, gallery: Any) -> None:
    split = scorer.split
    if is_table(queries):
        query_ids, query_vectors = read_embeddings(queries, "query_id")
    else:
        query_vectors = as_matrix(queries, "Query embeddings")
        query_ids = ids_of_rows(split, len(query_vectors), scorer.query_set)
    wanted = scorer.answers.wanted[split.query_rows(query_ids)]
    query_ids, query_vectors = query_ids[wanted], query_vectors[wanted]
    gallery_vectors = _gallery_vectors(split, gallery)
    if query_vectors.shape[1] != gallery_vectors.shape[1]:
        raise GosoError(
            f"Query embeddings have {query_vectors.shape[1]} values and gallery embeddings {gallery_vectors.shape[1]}. "
            "Embed both with one model."
        )
    query_units = _unit_length(query_vectors, query_ids, "query")
    gallery_units, columns = _distinct(_unit_length(gallery_vectors, split.gallery_ids, "image"))
    block_rows = max(1, _BLOCK_CELLS // len(gallery_vectors))
    with Progress("Scoring queries", len(query_ids)) as progress:
        for start in range(0, len(query_ids), block_rows):
            block = slice(start, start + block_rows)
            cosines = query_units[block] @ gallery_units.T
            scorer.add(query_ids[block], cosines if columns is None else cosines.take(columns, axis=1))
            progress.advance(len(cosines))


def _gallery_vectors(split: Split, gallery: Any) -> Floats:
    if not is_table(gallery):
        vectors = as_matrix(gallery, "Gallery embeddings")
        if len(vectors) != len(split.gallery_ids):
            raise GosoError(
                f"There are {len(vectors):,} gallery embeddings, but {split} has {len(split.gallery_ids):,} images."
            )
        return vectors
    ids, vectors = read_embeddings(gallery, "image_id")
    counts = np.bincount(split.gallery_columns(ids), minlength=len(split.gallery_ids))
    for wrong, complaint in ((counts == 0, "no embedding"), (counts > 1, "more than one embedding")):
        if wrong.any():
            raise GosoError(
                f"{wrong.sum():,} image(s) of {split} have {complaint}: {some_of(split.gallery_ids[wrong], 3)}."
            )
    return vectors


def _unit_length(vectors: Floats, ids: Ints, kind: str) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.promote_types(vectors.dtype, np.float64)))
    if len(bad := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))):
        raise GosoError(
            f"The embedding of {kind} {some_of(ids[bad], 3)} is zero, NaN or infinite, so it has no cosine."
        )
    units: Floats = vectors / lengths[:, None].astype(np.promote_types(vectors.dtype, np.float32))
    return units


def _distinct(vectors: Floats) -> tuple[Floats, Ints | None]:
    """Equal vectors must tie, and a matrix product rounds each column in its own way. None if all differ."""
    first_rows: dict[bytes, int] = {}
    columns = np.array([first_rows.setdefault(vector.tobytes(), len(first_rows)) for vector in vectors])
    if len(first_rows) == len(vectors):
        return vectors, None
    return vectors[np.unique(columns, return_index=True)[1]], columns
