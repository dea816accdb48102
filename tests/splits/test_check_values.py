"""The check values of docs/protocol.md, from real COCO and LVIS files."""

import json
import random
import zipfile
from collections import Counter

import pytest

import goso_bench
from benchmarks.synthetic import write_lvis_root
from goso_bench import GosoError
from goso_bench.splits.definitions import definition
from tests import reference
from tests.generated import rows, write_json

VOC_IDS = {*range(1, 8), 9, *range(16, 22), 44, 62, 63, 64, 67, 72}


@pytest.fixture(scope="module")
def coco(real_data, tmp_path_factory):
    return goso_bench.build_split(root=real_data / "coco-boxes", out=tmp_path_factory.mktemp("coco"), images="none")


@pytest.fixture
def val2017(real_data):
    with zipfile.ZipFile(real_data / "coco-boxes/annotations_trainval2017.zip") as archive:
        return json.loads(archive.read("annotations/instances_val2017.json"))


@pytest.fixture(scope="module")
def lvis_categories(real_data):
    return json.loads((real_data / "lvis/lvis_v1_train_categories.json").read_bytes())


@pytest.mark.parametrize(
    ("name", "query_set", "count", "id_sum", "sizes"),
    [
        ("coco", "small", 1580, 222307578517308594, [351, 574, 655]),
        ("coco", "large", 7520, 1056590373129469584, [1742, 2736, 3042]),
        ("coco_sample", "small", 1471, 204169068455448633, [350, 573, 548]),
        ("coco_sample", "large", 4113, 575247448951430836, [1190, 1649, 1274]),
    ],
)
def test_coco_queries(request, name, query_set, count, id_sum, sizes):
    table = rows(request.getfixturevalue(name), f"queries/{query_set}")
    assert (len(table), sum(row["query_id"] for row in table)) == (count, id_sum)
    assert Counter(row["size"] for row in table) == dict(zip(["small", "medium", "large"], sizes, strict=True))


def test_the_worked_example_and_the_positive_pairs(coco):
    (query,) = (row for row in rows(coco, "queries/large") if row["query_id"] == 58595291468737)
    assert (query["source_image_id"], query["category_id"], query["box"]) == (574702, 1, [105, 183, 148, 296])
    assert reference.digest(0, 574702, 1, *query["box"]).startswith("000084fe9d6c")
    assert sum(len(row["positive_category_ids"]) for row in rows(coco, "gallery/test")) == 14_631


def test_coco_has_the_voc_classes_as_unknown():
    defined = definition("coco-60-20")
    assert set(defined.unknown.values()) == VOC_IDS
    assert len(set(defined.known.values()) - VOC_IDS) == 60


def test_the_pin(coco, coco_sample, val2017):
    labels = reference.Labels(val2017, [category["id"] for category in val2017["categories"]])
    assert coco.fingerprint == definition("coco-60-20").fingerprint == reference.fingerprint(labels, VOC_IDS)
    assert coco.official and not coco.manifest.from_official_archives
    assert not coco_sample.official


def test_shuffling_and_renumbering_keep_the_fingerprint(coco, val2017, tmp_path):
    for part in ("images", "annotations", "categories"):
        random.Random(0).shuffle(val2017[part])
    for number, record in enumerate(val2017["annotations"]):
        record |= {"id": number, "area": 0}
    write_json(tmp_path / "annotations/instances_val2017.json", val2017)
    again = goso_bench.build_split(root=tmp_path, out=tmp_path / "splits", images="none")
    assert (again.fingerprint, again.official) == (coco.fingerprint, True)


def test_the_lvis_excerpt_as_custom(real_data, tmp_path):
    path = real_data / "lvis/lvis_v0.5_val_100.json"
    split, file = (
        goso_bench.build_split("custom", test=path, out=tmp_path, images="none"),
        json.loads(path.read_bytes()),
    )
    table = rows(split, "queries/large")
    assert (len(table), len({row["category_id"] for row in table})) == (232, 34)
    assert sum(row["query_id"] for row in table) == 31225061770027778
    labels = reference.Labels(file, [category["id"] for category in file["categories"]])
    assert split.fingerprint == reference.fingerprint(labels, ())


def test_lvis_v05_does_not_pass_for_v1(real_data, tmp_path):
    (tmp_path / "lvis_v1_val.json").symlink_to(real_data / "lvis/lvis_v0.5_val_100.json")
    with pytest.raises(GosoError, match="official category ids"):
        goso_bench.build_split("lvis-400", root=tmp_path, out=tmp_path, images="none")


def test_the_lvis_definition_is_what_the_real_table_gives(lvis_categories):
    ranked = sorted(lvis_categories, key=lambda category: (-category["image_count"], category["id"]))
    assert ranked[399]["image_count"] == ranked[400]["image_count"] == 103
    drawn = [(c["name"], c["id"]) for c in sorted(ranked[:400], key=lambda c: reference.digest(0, "class", c["id"]))]
    assert drawn[:3] == [("pencil", 782), ("jean", 592), ("motor_scooter", 701)]
    assert (definition("lvis-400").unknown, definition("lvis-400").known) == (dict(drawn[:100]), dict(drawn[100:]))


def test_lvis_400_on_files_of_v1s_shape_and_size(lvis_categories, tmp_path):
    write_lvis_root(tmp_path, lvis_categories)
    split = goso_bench.build_split("lvis-400", root=tmp_path, out=tmp_path / "splits", images="none")
    classes = rows(split, "classes/test")
    class_ids, unknown_ids = [c["category_id"] for c in classes], {c["category_id"] for c in classes if not c["known"]}
    assert (len(class_ids), sum(class_ids), len(unknown_ids), sum(unknown_ids)) == (400, 241_554, 100, 60_232)
    assert Counter(name.split("/")[0] for name in split.gallery().file_names) == {"train2017": 14_856, "val2017": 4953}
    assert split.training().labels.shape == (100_170, 300)
    assert not split.official
    labels = reference.Labels(json.loads((tmp_path / "lvis_v1_val.json").read_bytes()), class_ids)
    assert split.fingerprint == reference.fingerprint(labels, unknown_ids)


def test_the_definitions_name_the_recorded_archives(real_data):
    recorded = {tuple(line.split("\t")) for line in (real_data / "archives.tsv").read_text().splitlines()[1:]}
    parts = [part for name in ("coco-60-20", "lvis-400") for part in (definition(name).test, definition(name).train)]
    archives = {archive for part in parts for archive in (part.archive, part.image_archive) if archive}
    assert {(archive.url, str(archive.bytes), archive.sha256) for archive in archives} == recorded
