import json
import shutil

from goso_bench.data import toy as toy_data
from goso_bench.report import inspect_split


def test_counts_agree_with_the_annotation_files(toy):
    inventory = inspect_split(toy)
    boxes = json.loads(toy_data.annotations("test"))["annotations"]
    pairs = {(box["image_id"], box["category_id"]) for box in boxes}
    assert inventory.pairs == {"positive": len(pairs), "negative": 160 * 12 - len(pairs), "unjudged": 0}
    for row in inventory.per_class:
        assert row.positive_images == sum(class_id == row.category_id for _, class_id in pairs)
        count = sum(box["category_id"] == row.category_id for box in boxes)
        assert row.queries == {"small": min(count, 20), "large": count}
    unknown = {row.category_id for row in inventory.per_class if not row.known}
    training = json.loads(toy_data.annotations("train"))["annotations"]
    assert inventory.training.images == 300
    assert inventory.training.crops == sum(box["category_id"] not in unknown for box in training)
    with_unknown = {box["image_id"] for box in training if box["category_id"] in unknown}
    assert inventory.training.images_with_unknown_classes == len(with_unknown)


def test_the_coco_sample_has_the_protocols_counts(coco_sample):
    inventory = inspect_split(coco_sample)
    counts = [[groups[key] for key in ("all", "small", "medium", "large")] for groups in inventory.queries.values()]
    assert counts == [[1471, 350, 573, 548], [4113, 1190, 1649, 1274]]
    assert "person" not in [row.category for row in inventory.short_classes]
    assert "person" not in inventory.text() and "person" in inventory.text(per_class=True)


def test_json_says_why_each_class_is_short_and_writes_no_page(awkward, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = json.loads(cli("inspect", "--split", awkward.folder, "--json").stdout)
    assert (printed["format_version"], printed["official"], printed["training"]) == (1, False, None)
    assert [row["category"] for row in printed["per_class"]] == awkward.truth.classes.names
    assert [row["shortfall"] for row in printed["per_class"][3:]] == [
        "few boxes of at least 8×8",
        "fewer than 2 positive images",
        "no negative image",
        "no boxes of at least 8×8",
    ]
    assert printed["per_class"][0]["unjudged_images"] == 20
    assert not list(tmp_path.iterdir())


def test_the_page_shows_crops_and_names_stay_text(awkward, tmp_path, cli, monkeypatch, open_page):
    monkeypatch.chdir(tmp_path)
    ran = cli("inspect", awkward.folder, "--samples", 3)
    names = [name.replace("\x1b", r"\x1b") for name in awkward.truth.classes.names]
    assert "NOT OFFICIAL" in ran.output and all(name in ran.output for name in names)
    with open_page(tmp_path / "custom.html") as page:
        assert page.locator(".samples bdi").all_inner_texts() == names[:4]
        assert page.locator("#per-class .name").all_inner_texts() == names[4:] + names[:4]
        assert page.locator("[onerror]").count() == 0
        sizes = page.evaluate("[...document.images].map(image => `${image.naturalWidth}×${image.naturalHeight}`)")
        assert len(sizes) == 12 and sizes == page.locator(".crops small").all_inner_texts()
        assert "forbid publishing" in page.inner_text("header")
    assert str(tmp_path.parent) not in (tmp_path / "custom.html").read_text()


def test_without_pixels_the_counts_remain(moved, tmp_path, cli):
    ran = cli("inspect", moved.folder, "--json", "--out", tmp_path / "page.html")
    assert json.loads(ran.stdout)["gallery_images"] == 40
    page = (tmp_path / "page.html").read_text()
    assert "missing or could not be read" in page and "never denied" in page


def test_the_only_split_needs_no_name(awkward, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(awkward.folder, tmp_path / "splits" / "one")
    assert json.loads(cli("inspect", "--json").stdout)["fingerprint"] == awkward.fingerprint
    shutil.copytree(awkward.folder, tmp_path / "splits" / "two")
    ran = cli("inspect")
    assert ran.exit_code == 2 and "several splits" in ran.output
