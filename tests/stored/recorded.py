import json
from pathlib import Path

import pytest


def assert_holds_the_recorded(printed, file, tolerance=1e-12):
    """Today's JSON may have more fields than the recorded file, and none fewer."""

    def compare(found, recorded, where):
        if isinstance(recorded, dict):
            assert recorded.keys() <= found.keys(), where
            for key in recorded.keys() - {"format_version", "photos", "note", "hints"}:
                compare(found[key], recorded[key], f"{where}.{key}")
        elif isinstance(recorded, list):
            assert len(found) == len(recorded), where
            for index, pair in enumerate(zip(found, recorded, strict=True)):
                compare(*pair, f"{where}[{index}]")
        else:
            assert found == (pytest.approx(recorded, abs=tolerance) if type(recorded) is float else recorded), where

    compare(json.loads(printed), json.loads(Path(file).read_bytes()), file)
