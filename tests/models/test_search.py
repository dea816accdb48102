import csv
import io
import json
import os
import re
import resource
import shutil
import struct
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import goso_models
from goso_bench import GosoError
from goso_bench.data.image_sources import MAX_IMAGE_BYTES
from goso_bench.data.pixels import decode_reduced
from goso_models.regions.extraction import RegionExtractor
from goso_models.search import building, storage
from goso_models.search.locating import matched_box
from tests.generated import assert_refused, encoded, files_in

HOSTILE = "=1+1 <img src=x onerror=alert(1)> é.png"


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(storage, "SHARD_ROWS", 5)


@pytest.fixture
def photos(toy, tmp_path):
    (folder := tmp_path / "photos/trip").mkdir(parents=True)
    for number, image in enumerate(toy.gallery()[:12]):
        image.save(folder / f"{number:02}.png")
    return folder.parent


@pytest.fixture
def update(photos, untrained_regions, exact, tmp_path):
    return lambda root=photos, model=untrained_regions: goso_models.build_index(
        root, tmp_path / "index", model, runtime=exact
    )


@pytest.fixture
def everything(toy, exact, tmp_path):
    """Every file of an index, with its score and box."""

    def search(name="index"):
        found = goso_models.Index(tmp_path / name, runtime=exact).search(toy.queries()[0], top=99)
        return {match.file: (pytest.approx(match.score, abs=1e-6), match.box) for match in found}

    return search


@contextmanager
def states_after_a_kill(folder):
    """Copies of `folder` as a kill would leave it, before each rename and each deletion in the block."""
    states = []

    def after_a_copy(change):
        def changed(path, *arguments, **options):
            if Path(path).resolve().is_relative_to(folder) and Path(path).exists():
                states.append(shutil.copytree(folder, folder.with_name(f"killed-{len(states)}")))
            return change(path, *arguments, **options)

        return changed

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        yield states


@contextmanager
def room_for(size):
    """The system refuses to write a file past `size` bytes, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def replace_some(photos, toy):
    """One whole shard goes, and part of another."""
    for number in range(4, 10):
        (photos / f"trip/{number:02}.png").unlink()
    for number, image in enumerate(toy.gallery()[20:24]):
        image.save(photos / f"new{number}.png")


@pytest.mark.parametrize("trained", [False, True])
def test_search_gives_the_scores_of_predict(
    trained, regions_run, untrained_regions, toy_files, exact, tmp_path, scores_of
):
    model, split = regions_run if trained else untrained_regions, toy_files.build("mine")
    goso_models.build_index(toy_files.root / "test", tmp_path / "index", model, runtime=exact)
    index, names = goso_models.Index(tmp_path / "index", runtime=exact), split.gallery().file_names
    crops = split.truth.crops.subset(split.truth.rows_of("small"))
    for expand in (False, True):
        options = {"queries": "small", "expand": expand, "allow_other_classes": True, "runtime": exact}
        goso_models.predict(model, split, tmp_path / "p.parquet", **options)
        gaps = []
        for row, expected in list(enumerate(scores_of(tmp_path / "p.parquet")))[::12]:
            source = toy_files.root / names[crops.images[row]]
            found = index.search(source, box=crops.boxes[row], top=len(names), expand=expand)
            figures = {f"test/{match.file}": match.probability if trained else match.score for match in found}
            assert list(figures.values()) == sorted(figures.values(), reverse=True)
            gaps.append(np.abs([figures[name] for name in names] - expected).max())
        # The index has 8-bit vectors, which may also change the images that expand a query.
        assert (np.median if expand else np.max)(gaps) < 0.01
    if trained:
        ranked = index.search(source, top=len(names))
        assert list(index.search(source, min_probability=ranked[29].probability)) == ranked[:30]
        assert "None of the 60" in str(index.search(source, min_probability=1))


def test_an_update_encodes_only_new_content_and_equals_a_fresh_index(
    update, photos, everything, toy, untrained_regions, exact, tmp_path
):
    assert (update().encoded, update(model=None).encoded) == (12, 0)
    (photos / "trip/00.png").rename(photos / "renamed.png")
    shutil.copy(photos / "trip/01.png", photos / "copy.PNG")
    toy.gallery()[20].save(photos / "trip/02.png")
    for number in range(5, 10):
        (photos / f"trip/{number:02}.png").unlink()
    assert update() == building.IndexUpdate(images=8, encoded=1, removed=6, skipped={})
    assert sum(len(storage.read_shard(path)["scale"]) for path in storage.shard_paths(tmp_path / "index")) == 7
    goso_models.build_index(photos, tmp_path / "fresh", untrained_regions, runtime=exact)
    assert everything() == everything("fresh")
    assert update(photos.rename(tmp_path / "moved")).encoded == 0


@pytest.mark.parametrize("killed", [False, True])
def test_an_interrupted_index_resumes(killed, update, everything, monkeypatch):
    calls, encode = [], RegionExtractor.__call__

    def failing(self, pixels):
        if len(calls) == 7:
            if killed:
                patch.setattr(building._Writer, "save", lambda self: None)
            raise KeyboardInterrupt
        calls.append(1)
        return encode(self, pixels)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RegionExtractor, "__call__", failing)
        update()
    assert update().encoded == (7 if killed else 5)
    assert len(everything()) == 12


@pytest.mark.parametrize("first", [True, False])
def test_a_kill_at_any_step_loses_nothing_and_a_rerun_finishes(
    first, update, everything, photos, toy, untrained_regions, exact, tmp_path
):
    if not first:
        update()
        earlier = everything()
        replace_some(photos, toy)
    with states_after_a_kill(tmp_path / "index") as states:
        update()
    assert len(states) > 6
    finished = everything()
    for state in states:
        if not first:
            found = everything(state.name)
            assert all(found[name] == earlier[name] for name in earlier.keys() & finished.keys())
        goso_models.build_index(photos, state, untrained_regions, runtime=exact)
        assert everything(state.name) == finished
        assert files_in(state).keys() == files_in(tmp_path / "index").keys()


@pytest.mark.parametrize(("first", "room"), [(True, 0), (True, 5000), (False, 0), (False, 5000)])
def test_a_full_disk_leaves_the_index_whole(first, room, update, everything, photos, toy, models_cli, tiny_any_shape):
    command = ["index", photos, "--index", photos.parent / "index", "--precision", "float32"]
    if first:
        command += [f"--{name.replace('_', '-')}={value}" for name, value in tiny_any_shape.items()]
    else:
        update()
        earlier = everything()
    replace_some(photos, toy)
    with room_for(room):
        refused = models_cli(*command)
    assert_refused(refused, photos.parent / "index", "too large")
    assert first or everything() == earlier
    assert "holds 10 images" in models_cli(*command).stdout
    assert everything().keys() == {path.relative_to(photos).as_posix() for path in photos.rglob("*.png")}


@pytest.mark.parametrize("format", ["table", "json", "csv", "html", "coco"])
def test_a_kill_or_a_full_disk_leaves_the_earlier_results(format, update, photos, models_cli, tmp_path):
    update()
    (out := tmp_path / "results/found").parent.mkdir()
    out.write_bytes(b"earlier")
    command = "search", photos / "trip/00.png", "--index", tmp_path / "index", "--format", format
    with room_for(100):
        refused = models_cli(*command, "--out", out)
    assert_refused(refused, out, "too large")
    assert files_in(out.parent) == {"found": b"earlier"}
    with states_after_a_kill(out.parent) as states:
        models_cli(*command, "--out", out)
    assert [(state / "found").read_bytes() for state in states] == [b"earlier"]
    models_cli(*command, "--out", states[0] / "found")
    assert (states[0] / "found").read_bytes() == out.read_bytes() == models_cli(*command).stdout_bytes


def test_huge_images_are_skipped_or_refused_unread(update, photos, models_cli, tmp_path):
    """Neither file has pixels, so decoding one would give another message."""
    png = bytearray(encoded(Image.new("L", (1, 1))))
    png[16:24] = struct.pack(">II", 50_000, 50_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (photos / "vast.png").write_bytes(png)
    with (photos / "heavy.jpg").open("wb") as sparse:
        sparse.truncate(MAX_IMAGE_BYTES + 1)
    Image.new("RGB", (60_000, 1), "red").save(photos / "thin.png")
    done = update()
    assert done.images == 13 and done.skipped.keys() == {"vast.png", "heavy.jpg"}
    for name, cause in (("vast.png", "pixels"), ("heavy.jpg", "512 MiB")):
        assert cause in done.skipped[name]
        assert_refused(models_cli("search", photos / name, "--index", tmp_path / "index"), name, cause)


def test_unreadable_files_are_listed_and_the_rest_indexed(update, photos, models_cli, tmp_path):
    update()
    (photos / "trip/03.png").write_bytes((photos / "trip/03.png").read_bytes()[:200])
    for name in ("empty.jpg", "phone.HEIC", "notes.txt", "._sidecar.jpg", os.fsdecode(b"latin\xe9.jpg")):
        (photos / name).touch()
    os.mkfifo(photos / "pipe.jpg")
    (photos / "gone.jpg").symlink_to("nowhere")
    (photos / "trip/loop").symlink_to(photos)
    for mode in ("L", "CMYK"):
        Image.open(photos / "trip/04.png").convert(mode).save(photos / f"{mode}.png", "JPEG")
    done = models_cli("index", photos, "--index", tmp_path / "index")
    assert "holds 13 images (2 encoded now, 1 removed, 6 skipped)" in done.stdout
    for name in ("empty.jpg", "phone.HEIC", "latin", "pipe.jpg", "gone.jpg", "trip/03.png"):
        assert f"Skipped {name}" in done.stderr


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:999])])
def test_a_damaged_index_is_refused_then_repaired(harm, update, everything, tmp_path):
    update()
    before = everything()
    harm(storage.shard_paths(tmp_path / "index")[0])
    with pytest.raises(GosoError, match="again to repair"):
        everything()
    assert update().encoded == 5
    assert everything() == before


def test_a_mistake_never_empties_or_mixes_an_index(update, photos, everything, regions_run, tiny, toy, tmp_path):
    update()
    before = everything()
    (other := tmp_path / "other").mkdir()
    with pytest.raises(GosoError, match="no image files"):
        update(other)
    toy.gallery()[30].save(other / "one.png")
    for call, message in (
        (lambda: update(other), "index of another folder"),
        (lambda: update(model=regions_run), "another model"),
        (lambda: update(model=goso_models.load_model("frozen", **tiny)), "needs the method `regions`"),
        (lambda: goso_models.build_index(photos, other), "is not an index"),
    ):
        with pytest.raises(GosoError, match=message):
            call()
    assert everything() == before and list(other.iterdir()) == [other / "one.png"]


def test_a_large_turned_photograph_is_read_as_viewers_show_it(update, photos, toy, exact, tmp_path):
    upright, exif = toy.gallery()[0].resize((1203, 802)), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(photos / "turned.jpg", exif=exif, quality=95)
    reduced, size = decode_reduced((photos / "turned.jpg").read_bytes(), "turned.jpg", 256)
    assert (size, reduced.size) == ((1203, 802), (602, 401))
    assert np.abs(np.asarray(reduced, float) - upright.resize(reduced.size)).mean() < 4
    update()
    index, box = goso_models.Index(tmp_path / "index", runtime=exact), (900, 100, 1200, 400)
    by_box, by_crop = (
        {match.file: match for match in found}
        for found in (index.search(photos / "turned.jpg", box=box), index.search(upright.crop(box)))
    )
    assert (by_box["turned.jpg"].width, by_box["turned.jpg"].height) == (1203, 802)
    assert [by_box[name].score for name in by_crop] == pytest.approx([m.score for m in by_crop.values()], abs=0.02)


def test_the_box_is_around_the_connected_best_patches():
    cells = np.array([[0, 0, 0, 0, 2], [0, 1, 2, 0, 0], [0, 1, 1, 3, 0]])
    assert matched_box(np.array([0.0, 1.0, 0.9, 0.2]), cells, (100, 31)) == (20, 10, 60, 31)
    assert matched_box(np.zeros(4), cells, (100, 31)) == (0, 0, 100, 31)


def test_a_plain_object_is_found_and_located_from_several_examples(update, photos, exact, tmp_path):
    scene = Image.new("RGB", (320, 320), "white")
    scene.paste("magenta", (200, 40, 280, 160))
    scene.save(photos / "scene.png")
    update()
    index, examples = goso_models.Index(tmp_path / "index", runtime=exact), [Image.new("RGB", (9, 30), "magenta")]
    both = index.search([*examples, scene.crop((200, 40, 280, 160))], top=13)
    assert {match.file: match.box for match in both}["scene.png"] == (200, 40, 280, 160)
    assert list(both) != list(index.search(examples, top=13))


def test_every_format_holds_the_same_matches(update, photos, models_cli, open_page, tmp_path, monkeypatch):
    shutil.copy(photos / "trip/05.png", photos / HOSTILE)
    update()
    (photos / "trip/06.png").unlink()
    monkeypatch.chdir(tmp_path)

    def search(*options):
        return models_cli(
            "search", photos / "trip/00.png", "--box", "10,20,60.5,90", "--index", "index", *options
        ).stdout

    matches = json.loads(search("--format", "json"))["matches"]
    assert len(matches) == 13
    assert all(line.startswith(m["file"]) for line, m in zip(search().splitlines()[2:15], matches, strict=True))
    rows = list(csv.DictReader(io.StringIO(search("--format", "csv"))))
    assert [row["file"] for row in rows] == [m["file"].replace(HOSTILE, f"'{HOSTILE}") for m in matches]
    assert [[int(row[name]) for name in ("x0", "y0", "x1", "y1")] for row in rows] == [m["box"] for m in matches]

    search("--format", "coco", "--label", "kite", "--top", 3, "--out", "labels.json")
    labels = COCO("labels.json")
    for annotation, match in zip(labels.loadAnns(labels.getAnnIds()), matches[:3], strict=True):
        x, y, width, height = annotation["bbox"]
        assert [x, y, x + width, y + height] == match["box"]
        assert labels.imgs[annotation["image_id"]]["file_name"] == match["file"]
        assert labels.cats[annotation["category_id"]]["name"] == "kite"

    search("--out", "sheet.html")
    with open_page("sheet.html") as page:
        assert page.locator("figcaption span").all_inner_texts() == [
            f"{n}. {m['file']}" for n, m in enumerate(matches, 1)
        ]
        assert (page.locator("svg image").count(), page.locator("img").count()) == (12, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--box", "50,50,20,20"], "not a width and a height"),
        (["--box", "0.1,0.1,0.6,0.6"], "nor fractions"),
        (["--box", "0,0,9000,50"], "is no part of"),
        (["--box", "0,0,nan,50"], "is no part of"),
        (["--box", "1,2,3"], "four numbers"),
        (["photos/trip/01.png", "--box", "0,0,9,9"], "2 examples and 1 boxes"),
        (["index/index.json"], "is none of JPEG"),
        (["--min-probability", "0.5"], "gives no probabilities"),
        (["--index", "photos"], "is not an index"),
        (["--out", "photos/trip/02.png", "--format", "csv"], "an image's name"),
        (["--out", "index/index.json"], "inside the index"),
        (["--out", "found.xlsx"], "does not tell the format"),
    ],
)
def test_a_bad_search_gets_one_clear_message(options, message, update, models_cli, tmp_path, monkeypatch):
    update()
    monkeypatch.chdir(tmp_path)
    done = models_cli("search", "photos/trip/00.png", "--index", "index", *options)
    assert done.exit_code == 1 and message in done.stderr


def test_the_documented_example_runs(photos, untrained_regions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(building, "load_model", lambda name: untrained_regions)  # in place of the download
    Image.open(photos / "trip/00.png").save("garden.jpg")
    page, names = (Path(__file__).parents[2] / "docs/search.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert (names["update"].images, len(names["found"])) == (12, 10) and Path("found.html").is_file()
