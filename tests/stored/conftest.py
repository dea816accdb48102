import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parent


@pytest.fixture
def version_1(tmp_path, monkeypatch):
    """Work in a copy of the files that version 1 of each format had."""
    monkeypatch.chdir(shutil.copytree(STORED / "v1", tmp_path / "v1"))
