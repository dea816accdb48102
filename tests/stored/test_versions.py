"""Every version of every format has a file here, which the tests beside this one open."""

import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

STORED = Path(__file__).parent
PROJECT = STORED.parents[1]

# The files of each module that has a FORMAT_VERSION.
FILES = {
    "goso_bench/splits/manifest.py": ["split/manifest.json", "split/.cache/huggingface/goso-bench-sources.json"],
    "goso_bench/scoring/stamp.py": ["seed0.parquet"],
    "goso_bench/scoring/result.py": ["result.json"],
    "goso_bench/leaderboard/entry.py": ["leaderboard/entries/*/two-seeds-*.json"],
    "goso_bench/leaderboard/standing.py": ["leaderboard/verifications/*/*.json"],
    "goso_bench/leaderboard/boards.py": ["leaderboard/leaderboard.json"],
    "goso_bench/leaderboard/comparison.py": ["comparison.json"],
    "goso_bench/report/inventory.py": ["inventory.json"],
    "goso_models/runs.py": ["sea/config.json", "sea/training_images.json"],
    "goso_models/search/storage.py": ["index/index.json"],
    "goso_models/search/results.py": ["index-search.json"],
    "goso_models/reproduce/jobs.py": ["reproduction/job.json"],
    "goso_models/reproduce/results.py": ["reproduction/results.json"],
    "goso_models/reproduce/choices.py": ["reproduction/tuned.json"],
}
VERSIONS = {
    path.relative_to(PROJECT).as_posix(): int(stated[1])
    for path in PROJECT.glob("goso_*/**/*.py")
    if (stated := re.search(r"^FORMAT_VERSION\b.*= *(\d+)", path.read_text(encoding="utf-8"), re.MULTILINE))
}


def test_every_format_is_listed_here_and_in_the_docs():
    assert VERSIONS.keys() == FILES.keys(), "Add the format to FILES and to make.py, and test that it opens."
    rows = re.findall(r"`(goso_\S+\.py)` \| (\d+) \|", (PROJECT / "docs/architecture.md").read_text(encoding="utf-8"))
    assert {module: int(version) for module, version in rows} == VERSIONS


@pytest.mark.parametrize("module", FILES)
def test_every_version_has_its_files(module):
    for version in range(1, VERSIONS[module] + 1):
        for pattern in FILES[module]:
            path = next((STORED / f"v{version}").glob(pattern), None)
            assert path, f"Make tests/stored/v{version}/{pattern} with make.py, and test that it opens."
            content = pq.read_metadata(path).metadata[b"goso_bench"] if path.suffix == ".parquet" else path.read_bytes()
            assert json.loads(content)["format_version"] == version
