"""What a method gets from an opened split."""

import json
import pickle
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import goso_bench
from goso_bench import GosoError, Split
from goso_bench.splits import export
from tests import reference
from tests.generated import (
    annotation_file,
    assert_refused,
    build_custom,
    coco_files,
    files_in,
    pixels,
    rows,
    write_files,
    write_json,
    write_photographs,
    zipped,
)

TEST, TRAIN = annotation_file(), annotation_file(1, federated=True, first_id=5000)


@pytest.fixture
def root(tmp_path):
    return write_photographs(write_photographs(tmp_path / "root", TEST), TRAIN)


@pytest.mark.parametrize("images", ["none", "test", "all"])
def test_pixels_are_the_photographs_and_their_crops(root, images):
    def opened(image_id):
        return Image.open(root / f"{image_id}.jpg")

    split = build_custom(root, TEST, TRAIN, images=images, unknown=["bee"])
    training = split.training()
    for crops, table in (
        (split.queries("small"), "queries/small"),
        (split.queries(), "queries/large"),
        (training.crops, "train_queries/train"),
    ):
        records = rows(split, table)
        assert pixels(crops) == pixels(opened(row["source_image_id"]).crop(row["box"]) for row in records)
        assert ("image" in records[0]) == (images == "all" or (images == "test" and "train" not in table))
    assert pixels(split.gallery()) == pixels(map(opened, split.gallery_ids))
    assert pixels(training.images) == pixels(map(opened, training.images.ids))
    if images != "none":
        assert all(
            row["image"]["bytes"] == (root / row["file_name"]).read_bytes() for row in rows(split, "gallery/test")
        )


def test_large_photographs_get_smaller_row_groups(root, monkeypatch):
    monkeypatch.setattr(export, "_BYTES_THAT_END_A_GROUP", 9000)
    split = build_custom(root, TEST, images="test")
    assert pq.read_metadata(split.folder / "gallery/test.parquet").num_row_groups > 5
    assert pixels(split.gallery()) == pixels(Image.open(root / f"{id_}.jpg") for id_ in split.gallery_ids)


def test_images_index_slice_batch_and_reach_worker_processes(toy):
    crops = toy.queries("small")
    every = pixels(crops)
    assert pixels([crops[-1], *crops[5:9]]) == [every[-1], *every[5:9]]
    assert crops[5:9].ids.tolist() == toy.query_ids("small")[5:9].tolist()
    assert pixels(image for batch in crops.batches(7) for image in batch) == every
    assert pixels(pickle.loads(pickle.dumps(crops))[:3]) == every[:3]
    assert len(set(crops.digests())) == len(set(every))


@pytest.mark.parametrize("drop_unknown", [False, True])
def test_training_data(root, drop_unknown):
    training = build_custom(root, TEST, TRAIN, unknown=["bee"]).training(drop_unknown)
    labels = reference.Labels(TRAIN, [0, 4, 9, 17])
    flags = zip(labels.image_ids, reference.contains_unknown(TRAIN, {3}), strict=True)
    kept = [id_ for id_, shows_unknown in flags if not (drop_unknown and shows_unknown)]
    assert (training.images.ids.tolist(), training.class_names) == (kept, ["ant", "cat", "dog", "eel"])
    assert training.labels.tolist() == [
        [1 if id_ in labels.positive[c] else 0 if id_ in labels.negative[c] else -1 for c in labels.class_ids]
        for id_ in kept
    ]
    crops = training.images.ids[training.crop_images], training.class_ids[training.crop_classes], training.crop_boxes
    assert np.column_stack(crops).tolist() == [list(crop) for crop in labels.candidates if crop[0] in kept]
    assert pixels([training.crops[-1]]) == pixels(
        [training.images[training.crop_images[-1]].crop(crops[2][-1].tolist())]
    )


@pytest.mark.parametrize("validation", [None, 0])
def test_a_root_that_moved_can_be_given_again(tmp_path, root, validation):
    split = build_custom(root, TEST, TRAIN, out=tmp_path / "splits", validation=validation)
    expected = pixels(split.queries()), pixels(split.training().crops)
    root.rename(tmp_path / "moved")
    with pytest.raises(GosoError, match="--root"):
        split.gallery().prepare()
    again = Split(split.folder, tmp_path / "moved")
    assert (pixels(again.queries()), pixels(again.training().crops)) == expected


def test_zipped_and_unpacked_roots_give_the_same_split_and_stay_untouched(tmp_path):
    archives, built = coco_files(), []
    unpacked = {name: content for files in archives.values() for name, content in files.items()}
    for name, files in (("unpacked", unpacked), ("zipped", {name: zipped(files) for name, files in archives.items()})):
        root = write_files(tmp_path / name, files)
        folder = goso_bench.build_split(root=root, out=tmp_path / f"from-{name}", images="all").folder
        built.append({path: content for path, content in files_in(folder).items() if not path.startswith(".cache")})
        assert files_in(root) == files
    assert built[0] == built[1]


@pytest.mark.parametrize("damaged", ["annotations_trainval2017.zip", "val2017.zip"])
def test_a_truncated_zip_is_named(tmp_path, cli, damaged):
    files = {name: zipped(files) for name, files in coco_files().items()}
    write_files(tmp_path, files | {damaged: files[damaged][:-999]})
    assert_refused(cli("build-splits", "--root", tmp_path, "--out", tmp_path), damaged, "Download it again")


def test_renumbered_coco_categories_are_refused(tmp_path, cli):
    write_json(tmp_path / "instances_val2017.json", annotation_file(names={1: "bicycle", 2: "car"}))
    assert_refused(cli("build-splits", "--root", tmp_path, "--out", tmp_path), "'bicycle' the id 1", "custom")


@pytest.mark.parametrize("table", ["gallery/test", "queries/large", "queries/small", "classes/test"])
@pytest.mark.parametrize("change", ["row dropped", "rows reversed", "column dropped", "truncated", "deleted"])
def test_changed_tables_are_refused(tmp_path, table, change):
    split = build_custom(tmp_path, annotation_file())
    path = split.folder / f"{table}.parquet"
    content = pq.read_table(path)
    if change == "deleted":
        path.unlink()
    elif change == "truncated":
        path.write_bytes(path.read_bytes()[:-20])
    else:
        changed = {
            "row dropped": content[1:],
            "rows reversed": content[::-1],
            "column dropped": content.remove_column(0),
        }
        pq.write_table(changed[change], path)
    with pytest.raises(GosoError, match="Build the split again"):
        Split(split.folder).query_ids()


def test_the_manifest_is_checked(tmp_path, toy):
    folder = shutil.copytree(toy.folder, tmp_path / "toy")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    write_json(folder / "manifest.json", manifest | {"official": True})
    assert not Split(folder).official
    for change, message in (({"format_version": 2}, "Upgrade"), ({"seed": "x"}, "damaged")):
        write_json(folder / "manifest.json", manifest | change)
        with pytest.raises(GosoError, match=message):
            Split(folder)
    with pytest.raises(GosoError, match=r"Did you mean .*toy"):
        Split(tmp_path)


def test_a_split_without_training_tables_says_so(tmp_path):
    with pytest.raises(GosoError, match="without a training file"):
        build_custom(tmp_path, TEST).training()
