"""Reading annotation files: real ones against their own libraries, and odd ones."""

import codecs
import json
import unicodedata
import zipfile
from collections import Counter

import pytest
from lvis import LVIS
from PIL import Image
from pycocotools.coco import COCO

import goso_bench
from goso_bench import GosoError
from goso_bench.data import archives
from goso_bench.data.annotations import parse_annotations
from tests import reference
from tests.generated import (
    annotation_file,
    assert_refused,
    build_custom,
    encoded,
    pixels,
    rows,
    write_files,
    write_json,
    write_photographs,
    zipped,
)


@pytest.mark.parametrize(
    ("name", "library"), [("coco-excerpts/instances_val2017.json", COCO), ("lvis/lvis_v0.5_val_100.json", LVIS)]
)
def test_the_reader_agrees_with_the_data_sets_own(real_data, name, library):
    theirs = library(str(real_data / name))
    ours = parse_annotations((real_data / name).read_bytes(), name, lambda image: image.file_name)
    assert {category.id: category.name for category in ours.categories} == {
        i: c["name"] for i, c in theirs.cats.items()
    }
    assert list(zip(ours.image_ids.tolist(), ours.paths, ours.sizes.tolist(), strict=True)) == [
        (id_, image["file_name"], [image["width"], image["height"]]) for id_, image in sorted(theirs.imgs.items())
    ]
    boxes = zip(ours.image_ids[ours.box_images], ours.box_category_ids, ours.box_crowds, *ours.boxes.T, strict=True)
    assert Counter(boxes) == Counter(
        (record["image_id"], record["category_id"], record.get("iscrowd", 0), *record["bbox"])
        for record in theirs.anns.values()
    )
    negatives = {(id_, c) for id_, image in theirs.imgs.items() for c in image.get("neg_category_ids", [])}
    if library is LVIS:
        assert set(zip(ours.image_ids[ours.negatives[0]], ours.negatives[1], strict=True)) == negatives
    else:
        assert ours.negatives is None and ours.box_crowds.any()


@pytest.mark.parametrize("name", ["roboflow", "label-studio"])
def test_exports_that_make_a_split(real_data, tmp_path, name):
    path = real_data / f"exports/{name}.json"
    split, file = (
        goso_bench.build_split("custom", test=path, out=tmp_path, images="none"),
        json.loads(path.read_bytes()),
    )
    labels = reference.Labels(file, [category["id"] for category in file["categories"]])
    assert split.fingerprint == reference.fingerprint(labels, ())
    assert "\\" not in "".join(split.gallery().file_names)


@pytest.mark.parametrize(
    ("name", "why"), [("cvat", "'Objet_d_interet' has no image without it"), ("mediapipe", "width and height")]
)
def test_exports_that_make_none_say_why(real_data, tmp_path, cli, name, why):
    path = real_data / f"exports/{name}.json"
    assert_refused(cli("build-splits", "custom", "--test", path, "--out", tmp_path, "--images", "none"), why)


def test_the_mediapipe_export_builds_once_its_images_are_there(real_data, tmp_path):
    file = json.loads((real_data / "exports/mediapipe.json").read_bytes())
    file["images"].append({"id": 99, "file_name": "empty.jpg"})
    write_files(tmp_path, dict.fromkeys((i["file_name"] for i in file["images"]), encoded(Image.new("L", (900, 700)))))
    sized = file | {"images": [image | {"width": 900, "height": 700} for image in file["images"]]}
    assert build_custom(tmp_path, file).fingerprint == reference.fingerprint(reference.Labels(sized, [0, 1, 2]), ())


def with_images(file, change):
    return file | {"images": [change(image) for image in file["images"]]}


def with_boxes(file, change):
    return file | {"annotations": [change(record) for record in file["annotations"]]}


SAME_MEANING = {
    "no sizes": lambda file: with_images(file, lambda i: {"id": i["id"], "file_name": i["file_name"]}),
    "backslashes": lambda file: with_images(file, lambda i: i | {"file_name": f"a\\{i['file_name']}"}),
    "coco_url": lambda file: with_images(file, lambda i: i | {"file_name": None, "coco_url": f"x://y/a/{i['id']}.jpg"}),
    "numbers as floats and text": lambda file: with_images(
        file, lambda i: i | {"id": str(i["id"]), "width": float(i["width"]), "height": str(i["height"])}
    ),
    "iscrowd as a float": lambda file: with_boxes(file, lambda a: a | {"iscrowd": float(a["iscrowd"])}),
    "iscrowd as text": lambda file: with_boxes(file, lambda a: a | {"iscrowd": str(a["iscrowd"])}),
    "iscrowd true or null": lambda file: with_boxes(file, lambda a: a | {"iscrowd": bool(a["iscrowd"]) or None}),
    "iscrowd only on crowds": lambda file: with_boxes(
        file, lambda a: {k: v for k, v in a.items() if v or k != "iscrowd"}
    ),
}


@pytest.mark.parametrize("variant", SAME_MEANING)
def test_other_spellings_give_the_same_split(tmp_path, variant):
    file = annotation_file()
    write_photographs(write_photographs(tmp_path, file) / "a", file)
    clean, other = build_custom(tmp_path, file, name="clean"), build_custom(tmp_path, SAME_MEANING[variant](file))
    assert (other.fingerprint, pixels(other.queries())) == (clean.fingerprint, pixels(clean.queries()))


def test_a_byte_order_mark_is_skipped():
    content = codecs.BOM_UTF8 + json.dumps(annotation_file()).encode()
    assert len(parse_annotations(content, "file", lambda image: image.file_name).boxes) == 91


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("annotations", {"image_id": 777}, "image 777, which it does not list"),
        ("annotations", {"category_id": 777}, "category 777, which it does not list"),
        ("annotations", {"bbox": [1, 2, 3]}, "$.annotations[1].bbox"),
        ("annotations", {"bbox": [1, 2, 3, "nan"]}, "not finite"),
        ("annotations", {"area": float("nan")}, "It goes on 'NaN"),
        ("images", {"id": 0}, "image id 0 more than once"),
        ("categories", {"id": 0}, "category id 0 more than once"),
        ("images", {"file_name": "./0.jpg"}, "under more than one id: 0.jpg"),
        ("images", {"id": 2**63}, "64 bits"),
        ("images", {"id": 1.5}, "$.images[1].id"),
        ("images", {"width": 2**40}, "side above"),
        ("images", {"width": None}, "lacks width and height"),
        ("images", {"neg_category_ids": [777]}, "777"),
        ("images", {"file_name": None}, "no usable file_name"),
        ("images", {"file_name": ".", "width": None}, "missing"),
        ("images", {"file_name": "../x.jpg"}, "leaves the data root"),
        ("images", {"file_name": "a\\..\\..\\x.jpg"}, "leaves the data root"),
        ("images", {"file_name": "/x.jpg"}, "leaves the data root"),
        ("images", {"file_name": "C:\\x.jpg"}, "leaves the data root"),
    ],
)
def test_a_bad_record_is_named(tmp_path, cli, part, change, message):
    file = annotation_file()
    file[part][1] |= change
    path = write_json(tmp_path / "test.json", file)
    assert_refused(cli("build-splits", "custom", "--test", path, "--out", tmp_path, "--images", "none"), message)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b"{}",
        b'{"images": [',
        b'{"info":' + b"[" * 10**6,
        "{}".encode("utf-16"),
        b'{"images":[{"file_name":"\xe9"',
    ],
    ids=range(7),
)
def test_a_file_that_is_not_coco_json_is_refused(content):
    with pytest.raises(GosoError, match=r"^odd\.json is not"):
        parse_annotations(content, "odd.json", str)


def test_an_oversized_file_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ANNOTATION_BYTES", 100)
    with pytest.raises(GosoError, match="100 at most"):
        build_custom(tmp_path, annotation_file())


def test_an_empty_box_gives_no_query_and_one_partly_outside_is_clipped(tmp_path):
    file = {
        "images": [{"id": id_, "file_name": f"{id_}.jpg", "width": 50, "height": 40} for id_ in range(3)],
        "annotations": [
            {"image_id": 0, "category_id": 0, "bbox": [5, 5, 30, 0]},
            {"image_id": 1, "category_id": 0, "bbox": [-3.5, 20.5, 20, 99]},
        ],
        "categories": [{"id": 0, "name": "thing"}],
    }
    split = build_custom(tmp_path, file)
    assert [(row["source_image_id"], row["box"]) for row in rows(split, "queries/large")] == [(1, [0, 20, 17, 40])]
    assert [row["positive_category_ids"] for row in rows(split, "gallery/test")] == [[0], [0], []]


@pytest.mark.parametrize(
    ("name", "convert", "message"),
    [
        ("roboflow", lambda x, y, w, h: [x, y, x + w, y + h], "look like corners"),
        ("label-studio", lambda x, y, w, h: [x, y, x + w, y + h], "look like corners"),
        ("roboflow", lambda *box: [value / 640 for value in box], "look like fractions"),
    ],
)
def test_boxes_in_another_format_are_refused(real_data, tmp_path, name, convert, message):
    file = json.loads((real_data / f"exports/{name}.json").read_bytes())
    with pytest.raises(GosoError, match=message):
        build_custom(tmp_path, with_boxes(file, lambda record: record | {"bbox": convert(*record["bbox"])}))


def test_large_boxes_that_would_also_do_as_corners_are_taken_as_given(tmp_path):
    file = with_boxes(annotation_file(boxes=40), lambda record: record | {"bbox": [10, 10, 100, 100]})
    assert rows(build_custom(tmp_path, file), "queries/large")[0]["box"] == [10, 10, 110, 110]
    with pytest.raises(GosoError, match="look like corners"):
        build_custom(tmp_path, with_boxes(file, lambda record: record | {"bbox": [60, 60, 100, 100]}))


def test_empty_negative_lists_are_named_as_the_reason_for_no_queries(tmp_path):
    with pytest.raises(GosoError, match="'eel' has no image with it in neg_category_ids"):
        build_custom(tmp_path, with_images(annotation_file(), lambda image: image | {"neg_category_ids": []}))


def test_class_names_match_however_their_accents_are_stored(tmp_path, caplog):
    def file(form, **options):
        return annotation_file(names={1: unicodedata.normalize(form, "café"), 2: "thé", 3: "dog"}, **options)

    built = [
        build_custom(tmp_path, file(test), file(train, first_id=5000), unknown=["café"]).manifest
        for test, train in (("NFC", "NFC"), ("NFD", "NFC"), ("NFC", "NFD"))
    ]
    assert built[0] == built[1] == built[2] and not caplog.records


def test_a_class_that_the_training_file_spells_otherwise_is_named(tmp_path, caplog):
    train = annotation_file(first_id=5000, names={1: "traffic_light", 2: "dog"})
    build_custom(tmp_path, annotation_file(names={1: "traffic light", 2: "dog"}), train)
    assert "no class named 'traffic light', so" in caplog.text


def test_an_export_without_its_photographs_is_told_both_ways_on(tmp_path, cli):
    path = write_json(tmp_path / "test.json", annotation_file())
    assert_refused(cli("build-splits", "custom", "--test", path, "--out", tmp_path), "0.jpg", "--root", "--images none")


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("file_size", 1 << 40, "at most"),
        ("file_size", 5, "damaged"),
        ("compress_type", 9, "Unpack it"),
        ("flag_bits", 1, "encrypted"),
    ],
)
def test_zip_members_that_cannot_be_read(tmp_path, field, value, message):
    write_files(tmp_path, {"a.zip": zipped({"member": b"x" * 99})})
    with zipfile.ZipFile(tmp_path / "a.zip") as archive, pytest.raises(GosoError, match=f"member in .*{message}"):
        setattr(archive.getinfo("member"), field, value)
        archives.read_member(archive, "member", 1000)
