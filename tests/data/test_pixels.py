"""Odd images, EXIF rotations and masks."""

import io
import json
from unittest.mock import Mock

import msgspec
import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import goso_bench
from goso_bench import GosoError
from goso_bench.data.masks import encode_mask
from goso_bench.data.pixels import decode
from tests import reference
from tests.generated import annotation_file, build_custom, encoded, pixels, rows, write_files, write_photographs

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

BOX = [4, 6, 12, 10]


def split_of(folder, content, size, last=None, **options):
    """Three copies of one image, two of them with an object at BOX. `last` takes the place of the third."""
    file = {
        "images": [{"id": id_, "file_name": f"{id_}/odd.jpg", "width": size[0], "height": size[1]} for id_ in range(3)],
        "annotations": [{"image_id": id_, "category_id": 1, "bbox": BOX} for id_ in range(2)],
        "categories": [{"id": 1, "name": "thing"}],
    }
    files = {f"{id_}/odd.jpg": each for id_, each in enumerate([content, content, last or content])}
    return build_custom(write_files(folder, files), file, images="test", **options)


@pytest.mark.parametrize(
    ("mode", "kind", "colour", "rgb"),
    [
        ("L", "JPEG", 90, (90, 90, 90)),
        ("CMYK", "JPEG", (0, 255, 255, 0), (255, 0, 0)),
        ("RGB", "PNG", (1, 2, 3), (1, 2, 3)),
        ("RGBA", "PNG", (9, 99, 199, 255), (9, 99, 199)),
        ("P", "GIF", (9, 99, 199), (9, 99, 199)),
        ("1", "BMP", 1, (255, 255, 255)),
        ("I;16", "PNG", 90 * 257, (90, 90, 90)),
        ("I;16", "PPM", 90 * 257, (90, 90, 90)),
        ("I;16B", "TIFF", 90 * 257, (90, 90, 90)),
    ],
)
def test_images_are_decoded_by_content_to_rgb(tmp_path, mode, kind, colour, rgb):
    split = split_of(tmp_path, encoded(Image.new(mode, (40, 30), colour), kind), (40, 30))
    for image in (split.queries()[0], split.gallery()[0]):
        assert image.mode == "RGB"
        assert np.abs(np.asarray(image, int) - rgb).max() <= 1


def turned(orientation, size, kind="PNG"):
    """A file's bytes, its pixels as stored, and its pixels as viewers show them."""
    stored = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8))
    exif = Image.Exif()
    exif[0x0112] = orientation
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(stored, exif=exif))))
    return encoded(stored, kind, exif=exif), stored, shown


def assert_cut_from(split, frame):
    assert pixels([split.queries()[0], split.gallery()[0]]) == pixels([frame.crop((4, 6, 16, 16)), frame])
    assert pixels([ImageOps.exif_transpose(split.gallery()[0])]) == pixels([frame])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_the_recorded_size_tells_whether_a_quarter_turn_applies(tmp_path, orientation):
    content, *frames = turned(orientation, (40, 30))
    for frame in frames:
        assert_cut_from(split_of(tmp_path, content, frame.size), frame)


@pytest.mark.parametrize(("orientation", "size"), [(2, (40, 30)), (3, (40, 30)), (4, (40, 30)), (6, (30, 30))])
def test_a_rotation_that_the_size_cannot_tell_must_be_declared(tmp_path, orientation, size):
    content, stored, shown = turned(orientation, size)
    with pytest.raises(GosoError, match=r"odd\.jpg has an EXIF rotation.*--exif"):
        split_of(tmp_path, content, size)
    assert_cut_from(split_of(tmp_path, content, size, exif="apply"), shown)
    assert_cut_from(split_of(tmp_path, content, size, exif="ignore"), stored)


@pytest.mark.parametrize(("orientation", "size"), [(3, (40, 30)), (6, (30, 30)), (6, (40, 30)), (8, (40, 30))])
def test_tiff_which_pillow_turns_by_itself_follows_the_same_rules(orientation, size):
    content, stored, shown = turned(orientation, size, "TIFF")
    for frame, rule in ((stored, "ignore"), (shown, "apply")):
        assert pixels(decode(content, "odd", size, rule) for size in (frame.size, None)) == pixels([frame] * 2)


def test_an_image_of_another_size_than_its_record_is_named(tmp_path):
    with pytest.raises(GosoError, match=r"odd\.jpg is 40×30, but its record says 80×60"):
        split_of(tmp_path, encoded(Image.new("RGB", (40, 30))), (80, 60))


def test_a_photograph_without_a_query_is_checked_too(tmp_path):
    whole = encoded(Image.effect_noise((40, 30), 50))
    with pytest.raises(GosoError, match=r"2/odd\.jpg cannot be decoded"):
        split_of(tmp_path, whole, (40, 30), last=whole[:-200])


def test_a_build_decodes_each_photograph_once_and_gives_each_crop_its_row(tmp_path, monkeypatch):
    test, train = annotation_file(boxes=400), annotation_file(seed=1, first_id=1000)
    write_photographs(write_photographs(tmp_path, test), train)
    monkeypatch.setattr("goso_bench.data.pixels.decode", decoded := Mock(wraps=decode))
    split = build_custom(tmp_path, test, train, images="all")
    names = {image["id"]: image["file_name"] for image in test["images"] + train["images"]}
    assert sorted(call.args[1] for call in decoded.call_args_list) == sorted(names.values())
    assert len(split.query_ids("small")) < len(split.query_ids("large"))
    for table in ("queries/small", "queries/large", "train_queries/train"):
        for row in rows(split, table):
            expected = Image.open(tmp_path / names[row["source_image_id"]]).convert("RGB").crop(row["box"])
            assert np.array_equal(Image.open(io.BytesIO(row["image"]["bytes"])), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"P5 20000 20000 255 ", "too large"),
        (b"P5 2 2 0 ", "cannot be decoded"),
        (encoded(Image.new("F", (2, 2), 0.5), "TIFF"), "floating-point"),
    ],
    ids=["400 million pixels", "a bad header", "floats"],
)
def test_an_image_that_cannot_be_used_is_named(content, message):
    with pytest.raises(GosoError, match=f"^The image odd .*{message}"):
        decode(content, "odd")


@pytest.mark.parametrize("images", ["test", "none"])
def test_mask_crops_agree_with_pycocotools(real_data, tmp_path, images):
    path, root = real_data / "coco-excerpts/instances_val2017.json", real_data / "coco-sample/val2017"
    split = goso_bench.build_split("custom", test=path, root=root, out=tmp_path, crop="mask", images=images)
    coco = COCO(str(path))
    assert len(split.queries("small")) > 100
    for row, crop in zip(rows(split, "queries/small"), split.queries("small"), strict=True):
        image, (x0, y0, x1, y1) = coco.imgs[row["source_image_id"]], row["box"]
        inside = np.logical_or.reduce(
            [
                coco.annToMask(record)
                for record in coco.imgToAnns[image["id"]]
                if record["category_id"] == row["category_id"]
                and reference.pixel_box(record["bbox"], image) == (x0, y0, x1, y1)
            ]
        )
        expected = np.asarray(Image.open(root / image["file_name"]).convert("RGB")) * inside[:, :, None]
        assert np.array_equal(crop, expected[y0:y1, x0:x1])


def raw(segmentation):
    return [msgspec.Raw(json.dumps(segmentation))]


@pytest.mark.parametrize("seed", range(5))
def test_run_lengths_compressed_or_not(seed):
    generator = np.random.default_rng(seed)
    runs = np.diff([0, *np.sort(generator.choice(np.arange(1, 6000), 1 + 9 * seed, replace=False)), 6000])
    mask = np.repeat(np.arange(len(runs)) % 2, runs).reshape(100, 60).T.astype(np.uint8)
    compressed = coco_mask.encode(mask)["counts"].decode()
    for counts in (compressed, runs.tolist()):
        assert encode_mask(raw({"size": [60, 100], "counts": counts}), 100, 60, "it") == compressed


@pytest.mark.parametrize(
    "segmentation",
    [
        [],
        [[1, 1, 5, 5]],
        [1, 1, 5, 5, 1, 5],
        [[1, 1, 5, 5, 1, 1e12]],
        {"size": [30, 40], "counts": [5, 5]},
        {"size": [40, 30], "counts": [1200]},
        {"size": [30, 40], "counts": [-5, 1205]},
        {"size": [30, 40], "counts": "55"},
        {"size": [30, 40], "counts": ""},
        {"size": [30, 40], "counts": "o" * 99},
        [[0, 0, 400, 400] * 4000],
    ],
)
def test_an_unusable_mask_names_its_object(segmentation):
    with pytest.raises(GosoError, match="the cat"):
        encode_mask(raw(segmentation), 40, 30, "the cat")


def test_a_mask_of_more_pixels_than_pycocotools_counts():
    with pytest.raises(GosoError, match="too many for --crop mask"):
        encode_mask(raw([[1, 1, 5, 5, 1, 5]]), 70_000, 70_000, "the cat")


def test_mask_crops_of_a_file_without_masks(tmp_path):
    with pytest.raises(GosoError, match="Use --crop box"):
        build_custom(tmp_path, annotation_file(), crop="mask")
