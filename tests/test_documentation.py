"""The examples of the README and of docs/python.md, run on the toy split."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import goso_bench
from goso_bench.baselines import colour_embeddings
from goso_bench.leaderboard import load_entries

PROJECT = Path(__file__).parents[1]


def examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / page).read_text(encoding="utf-8"), re.DOTALL)
    return [block.replace("splits/coco-60-20", "splits/toy") for block in blocks]


@pytest.fixture(autouse=True)
def _beside_the_toy_split(toy, tmp_path, monkeypatch):
    (tmp_path / "splits").mkdir()
    (tmp_path / "splits/toy").symlink_to(toy.folder)
    monkeypatch.chdir(tmp_path)


def test_the_readme_scores_a_pretrained_model(cli):
    timm = pytest.importorskip("timm")
    example, names = examples("README.md")[0], {}
    try:
        timm.create_model(re.search(r'create_model\("(.*?)"', example)[1], pretrained=True)
    except OSError as error:
        pytest.skip(f"The pretrained weights cannot be downloaded: {error}")
    exec(example, names)
    figures = json.loads(cli("score", "predictions.parquet", "--json").stdout)["metrics"]["all"]
    assert figures["interval"]["auroc"][0] > 0.5

    wide = names["split"].gallery()[0]
    whole = np.asarray(wide.resize((224, 224), Image.Resampling.BICUBIC)) / 255
    expected = (whole - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    assert np.allclose(names["resize"](wide).permute(1, 2, 0), expected, atol=1e-5)


def test_the_api_page_runs_from_top_to_bottom(toy):
    names = {"embed": colour_embeddings}
    for example in examples("docs/python.md"):
        exec(example, names)
    expected = goso_bench.score_embeddings(
        toy, colour_embeddings(toy.queries("small")), colour_embeddings(toy.gallery())
    )
    for name in ("result", "streamed", "from_file"):
        assert names[name].metrics["all"].values() == pytest.approx(expected.metrics["all"].values())


def test_each_row_of_the_readmes_results_is_an_entrys():
    published = {
        (
            entry.description.method,
            *(f"{100 * entry.metrics[group].map:.1f}" for group in ("all", "known", "unknown", "small")),
        )
        for entry in load_entries(PROJECT / "leaderboard")
    }
    figures = r" \| ([\d.]+)" * 4
    rows = re.findall(rf"^\| `(\w+)`.*{figures} \|$", (PROJECT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert rows and set(rows) <= published
