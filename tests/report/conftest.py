import json
import shutil

import numpy as np
import pytest
from PIL import Image

import goso_bench

NAMES = [
    '</title><img src=x onerror="alert(1)">',
    r"$\frac{a$ 50% _x",
    "**a** [b](http://c) {{ 7*7 }}",
    "=1+1 猫\x1b[31m",
    "alone",
    "never denied",
    "speck",
]


@pytest.fixture(scope="session")
def awkward_root(tmp_path_factory):
    """Federated, with syntax in four classes' names. The other three each lack queries for another reason."""
    root, generator = tmp_path_factory.mktemp("awkward"), np.random.default_rng(0)
    images, boxes = [], []
    for image_id in range(100, 140):
        pixels = generator.integers(256, size=(72, 96, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(root / f"{image_id}.jpg", comment=str(root))
        shown, denied = image_id % 4, [(image_id + 1) % 4, 4, 6]
        images.append(
            {"id": image_id, "file_name": f"{image_id}.jpg", "width": 96, "height": 72, "neg_category_ids": denied}
        )
        boxes.append({"image_id": image_id, "category_id": shown, "bbox": [image_id % 7, 2, 40, 10 + image_id % 30]})
    for image_id, class_id, side in ((100, 4, 20), (100, 5, 20), (101, 5, 20), (100, 6, 4), (101, 6, 4)):
        boxes.append({"image_id": image_id, "category_id": class_id, "bbox": [0, 0, side, side]})
    categories = [{"id": class_id, "name": name} for class_id, name in enumerate(NAMES)]
    (root / "test.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    return root


@pytest.fixture(scope="session")
def awkward(awkward_root, tmp_path_factory):
    out = tmp_path_factory.mktemp("splits")
    return goso_bench.build_split("custom", test=awkward_root / "test.json", unknown=NAMES[1:2], out=out)


@pytest.fixture
def moved(awkward_root, tmp_path):
    """A split that embeds no pixels, and whose root has gone."""
    root = shutil.copytree(awkward_root, tmp_path / "gone")
    split = goso_bench.build_split("custom", test=root / "test.json", images="none", out=tmp_path / "splits")
    shutil.rmtree(root)
    return split
