"""What the README claims of a real model, and of the leaderboard."""

import json
import re

import numpy as np
import pytest
import timm
from PIL import Image

from goso_bench.leaderboard import load_entries
from tests.documentation.pages import PROJECT, blocks_of, text_of


def test_the_readme_scores_a_pretrained_model(cli, reader):
    block = next(block for _, block in blocks_of("README.md") if "timm.create_model" in block)
    example, names = block.replace("splits/coco-60-20", "splits/toy"), reader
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


def test_each_row_of_the_readmes_results_is_an_entrys():
    published = {
        (
            entry.description.method,
            *(f"{100 * entry.metrics[group].map:.1f}" for group in ("all", "known", "unknown", "small")),
        )
        for entry in load_entries(PROJECT / "leaderboard")
    }
    figures = r" \| ([\d.]+)" * 4
    rows = re.findall(rf"^\| `(\w+)`.*{figures} \|$", text_of("README.md"), re.MULTILINE)
    assert rows and set(rows) <= published
