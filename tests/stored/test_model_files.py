"""Runs, indexes and reproductions that an earlier release wrote."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import goso_models
from goso_bench.versioned import decode_versioned
from goso_models.reproduce import jobs
from goso_models.reproduce.choices import read_tuned
from goso_models.reproduce.results import read_results
from goso_models.reproduce.tables import write_tables
from goso_models.weights import save_tensors
from tests.stored.backbone import stored_vit
from tests.stored.recorded import assert_holds_the_recorded

pytestmark = pytest.mark.usefixtures("version_1")

# Far above another processor's rounding in float32.
TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def exact():
    return goso_models.Runtime("cpu", "float32", cache_gb=0)


def test_a_run_gives_its_scores_and_knows_its_training_images(exact):
    model = goso_models.load_model("sea")
    assert (model.config.backbone, len(model.training_images)) == (stored_vit.__name__, 36)
    goso_models.predict(model, "split", "again.parquet", runtime=exact)
    found, recorded = (
        np.stack(pq.read_table(file).sort_by("query_id")["scores"].to_numpy())
        for file in ("again.parquet", "sea.parquet")
    )
    assert np.nanstd(recorded) > 50 * TOLERANCE
    np.testing.assert_allclose(found, recorded, rtol=0, atol=TOLERANCE)


def test_an_interrupted_run_goes_on_from_its_checkpoint(exact):
    finished = goso_models.load_model("sea").method
    save_tensors(Path("weights.safetensors"), finished.backbone.network.state_dict())
    given = {"recipe": "small", "stages": (3, 4), "epochs": 3, "image_size": 32, "checkpoint": "weights.safetensors"}
    resumed = goso_models.train("sea", stored_vit.__name__, "split", "interrupted", runtime=exact, **given).method
    assert json.loads(Path("interrupted/metrics.jsonl").read_text().splitlines()[0])["step"] == 3
    torch.testing.assert_close(resumed.state_dict(), finished.state_dict(), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("index", ["index", "trained-index"])
def test_an_index_gives_its_matches_and_encodes_nothing_again(exact, index):
    for _ in ("as stored", "updated"):
        found = goso_models.Index(index, runtime=exact).search(
            "photographs/other/6.png", box=(0, 0, 64, 48), expand=True
        )
        assert_holds_the_recorded(found.encode("json"), f"{index}-search.json", TOLERANCE)
        update = goso_models.build_index("photographs/indexed", index, runtime=exact)
        assert (update.images, update.encoded, update.removed) == (6, 0, 0)


def test_a_reproduction_gives_its_table_and_its_tuned_settings():
    folder = Path("reproduction")
    write_tables(folder / "results.json", folder / "leaderboard", "tables")
    (found,), (recorded,) = (
        csv.DictReader((each / "one.csv").read_text().splitlines()) for each in (Path("tables"), folder)
    )
    assert recorded.items() <= found.items()

    results = read_results(folder / "results.json")
    (result,) = results.rows
    tuned = read_tuned(folder / "tuned.json")
    assert [trial.settings for trial in tuned.choices[0].trials] == results.plan.tuning["default"]
    assert tuned.settings_for(result.row, results.plan) == {"learning_rate": 1e-6}
    record = decode_versioned((folder / "job.json").read_bytes(), jobs.Record, jobs.FORMAT_VERSION, "job.json")
    assert (record.parameters, record.gmac, [record.device]) == (result.parameters, result.gmac, result.devices)
