import pytest

from goso_bench.scoring import embeddings, long, scorer, text, writer
from tests.generated import annotation_file, build_custom


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    return build_custom(tmp_path_factory.mktemp("plain"), annotation_file(boxes=120), unknown=["bee", "dog"])


@pytest.fixture(scope="session")
def federated(tmp_path_factory):
    return build_custom(tmp_path_factory.mktemp("federated"), annotation_file(1, boxes=120, federated=True))


@pytest.fixture(params=["plain", "federated"])
def split(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[None, 17, 60, 211], ids=lambda rows: f"batches of {rows}")
def any_batching(request, monkeypatch):
    """Batches within one query's 30 scores, of exactly two queries, and across several."""
    if rows := request.param:
        monkeypatch.setattr(long, "BATCH_ROWS", rows)
        monkeypatch.setattr(long, "BAND_BYTES", 30 * 4 * 50)
        monkeypatch.setattr(scorer, "BLOCK_CELLS", rows)
        monkeypatch.setattr(text, "_BLOCK_BYTES", 100 * rows)
        monkeypatch.setattr(writer, "_ROW_GROUP_CELLS", rows)
        monkeypatch.setattr(embeddings, "_BLOCK_CELLS", rows)
