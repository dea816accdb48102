"""The builder against the plain transcription of the protocol."""

import random

import pytest

import goso_bench
from goso_bench import GosoError
from goso_bench.splits import rules
from tests import reference
from tests.generated import CLASS_NAMES, annotation_file, build_custom, rows


def assert_labels(table, labels):
    assert [row["image_id"] for row in table] == labels.image_ids
    for row in table:
        assert row["positive_category_ids"] == [c for c in labels.class_ids if row["image_id"] in labels.positive[c]]
        assert row["negative_category_ids"] == [c for c in labels.class_ids if row["image_id"] in labels.negative[c]]


def crop_of(row):
    return row["source_image_id"], row["category_id"], *row["box"]


def assert_follows_protocol(split, test, train, class_ids, unknown, seed):
    labels = reference.Labels(test, class_ids)
    for name, per_class in (("small", 20), ("large", 100)):
        table = rows(split, f"queries/{name}")
        expected = reference.queries(labels, seed, per_class)
        assert [(row["query_id"], crop_of(row)) for row in table] == list(expected.items())
        assert split.query_ids(name).tolist() == list(expected)
        assert split.source_image_ids(name).tolist() == [crop[0] for crop in expected.values()]
        for row in table:
            assert row["size"] == reference.size_name(reference.area(row["box"]))
            assert (row["category"], row["known"]) == (
                CLASS_NAMES[row["category_id"]],
                row["category_id"] not in unknown,
            )
    gallery = rows(split, "gallery/test")
    assert_labels(gallery, labels)
    for row in gallery:
        assert row["positive_sizes"] == [labels.positive[c][row["image_id"]] for c in row["positive_category_ids"]]
    assert [
        (row["category_id"], row["positive_images"], row["negative_images"]) for row in rows(split, "classes/test")
    ] == [(c, len(labels.positive[c]), len(labels.negative[c])) for c in labels.class_ids]
    assert split.fingerprint == reference.fingerprint(labels, unknown, seed)

    known = set(class_ids) - unknown
    training, gallery = reference.Labels(train, known), rows(split, "train_gallery/train")
    assert_labels(gallery, training)
    assert [row["contains_unknown"] for row in gallery] == reference.contains_unknown(train, unknown)
    assert [crop_of(row) for row in rows(split, "train_queries/train")] == training.candidates
    assert split.manifest.training_fingerprint == reference.training_fingerprint(train, known, unknown)


@pytest.mark.parametrize("federated", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_tables_and_fingerprints(tmp_path, seed, federated):
    test = annotation_file(seed, 200, 100 + 200 * seed, federated)
    train = annotation_file(seed + 50, 60, 200, federated, first_id=5000)
    split = build_custom(tmp_path, test, train, unknown=["bee", "dog"], seed=seed)
    assert_follows_protocol(split, test, train, CLASS_NAMES, {3, 9}, seed)


@pytest.mark.parametrize("fold", range(4))
def test_validation_folds(tmp_path, fold):
    train = annotation_file(1, 203, 600, federated=fold > 1, first_id=5000)
    split = build_custom(tmp_path, annotation_file(), train, unknown=["bee"], validation=fold, seed=fold % 2)
    known = set(CLASS_NAMES) - {3}
    test, rest, unknown = reference.validation(train, known, fold, fold % 2)
    assert (split.folder.name, len(split.gallery_ids), split.official) == (f"custom-val{fold}", 40, False)
    assert_follows_protocol(split, test, rest, known, unknown, fold % 2)


def test_validation_gallery_is_capped():
    assert len(rules.validation_image_ids(range(26_000), 0)) == 5000


def test_validation_needs_a_training_file(tmp_path):
    with pytest.raises(GosoError, match="training file"):
        build_custom(tmp_path, annotation_file(), validation=0)


def test_classes_without_queries_are_named(tmp_path):
    shown_in = {0: [0], 3: [0, 1, 2], 4: [0, 1], 9: [0, 1], 17: []}
    file = annotation_file() | {
        "images": [{"id": id_, "file_name": f"{id_}.jpg", "width": 50, "height": 50} for id_ in range(3)],
        "annotations": [
            {"image_id": image, "category_id": class_id, "bbox": [0, 0, 7 if class_id == 9 else 8, 8]}
            for class_id, images in shown_in.items()
            for image in images
        ],
    }
    assert build_custom(tmp_path, file).manifest.classes_without_queries == ["ant", "bee", "dog", "eel"]


def test_colliding_query_ids_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(rules, "query_id", lambda key: int(key[-1], 16))
    with pytest.raises(GosoError, match="collide"):
        build_custom(tmp_path, annotation_file())


def test_a_re_export_gives_the_same_tables(tmp_path):
    file = annotation_file(federated=True)
    first = build_custom(tmp_path, file, name="first")
    for records in file.values():
        random.Random(0).shuffle(records)
    for number, record in enumerate(file["annotations"]):
        record |= {"id": number, "area": 1}
    for image in file["images"]:
        image["not_exhaustive_category_ids"] = list(CLASS_NAMES)
    second = build_custom(tmp_path, file, name="second")
    assert first.fingerprint == second.fingerprint
    assert all(rows(first, table) == rows(second, table) for table in ("gallery/test", "queries/large"))


def test_fingerprint_follows_crop_and_seed_but_not_images(tmp_path, toy):
    def built(**options):
        return goso_bench.build_split("toy", out=tmp_path, images="none", **options).fingerprint

    assert built() == toy.fingerprint
    assert len({toy.fingerprint, built(crop="mask"), built(seed=1)}) == 3
    assert built(seed=True) == built(seed=1)


def test_training_classes_match_by_name_across_id_spaces(tmp_path):
    train = annotation_file(1, first_id=5000)
    expected = build_custom(tmp_path, annotation_file(), train, unknown=["cat"]).manifest.training_fingerprint
    new_id = dict(zip(CLASS_NAMES, reversed(CLASS_NAMES), strict=True))
    train["categories"] = [{"id": new_id[id_], "name": name.upper()} for id_, name in CLASS_NAMES.items()]
    for record in train["annotations"]:
        record["category_id"] = new_id[record["category_id"]]
    train["categories"].append({"id": 99, "name": "only in training"})
    train["annotations"].append({"image_id": 5000, "category_id": 99, "bbox": [0, 0, 20, 20]})
    assert build_custom(tmp_path, annotation_file(), train, unknown="cat").manifest.training_fingerprint == expected


def test_a_class_that_the_training_file_lacks_is_unjudged_there(tmp_path):
    train = annotation_file(1, first_id=5000, names={1: "ant", 2: "bee"})
    labels = build_custom(tmp_path, annotation_file(), train).training().labels
    assert (labels[:, :2] >= 0).all() and (labels[:, 2:] == -1).all()


def test_every_class_may_be_unknown(tmp_path):
    train = annotation_file(1, first_id=5000)
    split = build_custom(tmp_path, annotation_file(), train, unknown=list(CLASS_NAMES.values()))
    assert split.training().labels.shape == (30, 0)
