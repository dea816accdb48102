"""Downloads, from a mirror on loopback that serves a tiny COCO and a tiny LVIS."""

import errno
import hashlib
import json
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

import goso_bench
from goso_bench import GosoError
from goso_bench.data import downloads
from goso_bench.splits import benchmarks, build
from goso_bench.splits.definitions import definition
from tests.generated import (
    annotation_file,
    assert_refused,
    coco_files,
    files_in,
    photograph,
    run_python,
    write_files,
    zipped,
)

ANNOTATIONS, VAL, TRAIN = "/annotations/annotations_trainval2017.zip", "/zips/val2017.zip", "/zips/train2017.zip"
LVIS = ["/LVIS/lvis_v1_train.json.zip", "/LVIS/lvis_v1_val.json.zip"]


class Mirror(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.asked, self.faults = files, [], {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        content, fault = self.server.files.get(self.path), self.server.faults.get(self.path)
        if content is None or fault == "absent":
            return self.send_error(404)
        self.send_response(200)
        if fault == "an odd length":
            self.send_header("Content-Length", f"{len(content)}, {len(content)}")
        elif fault != "cut, with no length":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content if not fault else content[::-1] if fault == "altered" else content[:-500])

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def served():
    coco, defined = coco_files(), definition("lvis-400")
    files = {f"/{name}": content for part in ("val2017.zip", "train2017.zip") for name, content in coco[part].items()}
    names = {id_: name for name, id_ in (defined.known | defined.unknown).items()}
    categories = [
        {"id": id_, "name": names.get(id_, str(id_)), "image_count": int(id_ in names)} for id_ in range(1, 1204)
    ]
    for path, first_id in zip(LVIS, (2000, 3000), strict=True):
        file = annotation_file(federated=True, first_id=first_id, names={id_: names[id_] for id_ in list(names)[::80]})
        for image in file["images"]:
            name = (
                f"{'val2017' if image['id'] > 3000 and image['id'] % 4 == 0 else 'train2017'}/{image.pop('file_name')}"
            )
            image["coco_url"] = f"http://127.0.0.1/{name}"
            files[f"/{name}"] = coco[name.split("/")[0] + ".zip"][name] = photograph(image)
        files[path] = zipped({path.split("/")[-1].removesuffix(".zip"): json.dumps(file | {"categories": categories})})
    return files | {path: zipped(coco[path.split("/")[-1]]) for path in (ANNOTATIONS, VAL, TRAIN)}


@pytest.fixture
def mirror(served, tmp_path, monkeypatch):
    def as_served(archive):
        content = archive and served[urlsplit(archive.url).path]
        return archive and replace(archive, bytes=len(content), sha256=hashlib.sha256(content).hexdigest())

    def patched(name):
        parts = {"test": definition(name).test, "train": definition(name).train}
        return replace(
            definition(name),
            **{
                side: replace(part, archive=as_served(part.archive), image_archive=as_served(part.image_archive))
                for side, part in parts.items()
            },
        )

    with Mirror(served) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(benchmarks, "definition", patched)
        monkeypatch.setenv("GOSO_BENCH_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GOSO_BENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def cached():
    return {name for name in files_in(downloads.download_folder()) if not name.endswith(".lock")}


@pytest.mark.parametrize(
    ("images", "fetched"), [("none", [ANNOTATIONS]), ("test", [ANNOTATIONS, VAL]), ("all", [ANNOTATIONS, VAL, TRAIN])]
)
def test_coco_fetches_only_what_it_embeds_and_only_once(mirror, images, fetched):
    for _ in range(2):
        assert goso_bench.build_split(images=images).official
        assert mirror.asked == fetched


def test_lvis_annotations_alone(mirror):
    assert goso_bench.build_split("lvis-400", images="none").official
    assert sorted(mirror.asked) == LVIS


@pytest.mark.parametrize(
    ("name", "validation", "archives"), [("lvis-400", None, LVIS), ("coco-60-20", 1, [ANNOTATIONS])]
)
def test_a_gallery_in_train2017_comes_image_by_image(mirror, name, validation, archives):
    paths = [f"/{path}" for path in goso_bench.build_split(name, validation=validation).gallery().file_names]
    assert any(path.startswith("/train2017/") for path in paths)
    assert sorted(mirror.asked) == sorted(archives + paths)


def test_lvis_with_all_images_takes_the_training_archive(mirror):
    training = goso_bench.build_split("lvis-400", images="all").training()
    assert TRAIN in mirror.asked
    assert not {f"/{path}" for path in training.images.file_names} & set(mirror.asked)


def test_pixels_that_are_not_embedded_are_fetched_when_used(mirror):
    images = goso_bench.build_split(images="none").training().images
    assert images[3].size == images[3].size
    assert mirror.asked == [ANNOTATIONS, f"/{images.file_names[3]}"]


def test_a_root_never_downloads(mirror, tmp_path):
    root = write_files(tmp_path / "root", {ANNOTATIONS[1:]: mirror.files[ANNOTATIONS]})
    for name, message in (("coco-60-20", "are missing"), ("lvis-400", "holds neither")):
        with pytest.raises(GosoError, match=message):
            goso_bench.build_split(name, root=root)
    assert mirror.asked == []


@pytest.mark.parametrize("fault", ["cut", "cut, with no length", "altered", "absent", "an odd length"])
@pytest.mark.parametrize("name", ["coco-60-20", "lvis-400"])
def test_a_broken_download_never_passes_for_a_whole_one(mirror, cli, name, fault):
    path = VAL if name == "coco-60-20" else "/train2017/3000.jpg"
    mirror.faults[path] = fault
    assert_refused(cli("build-splits", name), path, "again")
    assert all(any(served.endswith(f"/{file}") and served != path for served in mirror.files) for file in cached())
    mirror.faults.clear()
    assert cli("build-splits", name).exit_code == 0


def test_a_damaged_archive_in_the_cache_is_fetched_again(mirror):
    write_files(downloads.download_folder(), {"annotations_trainval2017.zip": mirror.files[ANNOTATIONS][:-9]})
    assert goso_bench.build_split(images="none").official
    assert mirror.asked == [ANNOTATIONS]


def test_a_killed_download_is_not_used_and_does_not_fill_the_cache(mirror):
    code = """
import os, signal, sys
from goso_bench.data import downloads
downloads.Progress.advance = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
downloads.fetch_archive(downloads.Archive(sys.argv[1], 0, "0" * 64))
"""
    assert run_python(code, os.environ["GOSO_BENCH_MIRROR"] + ANNOTATIONS).returncode == -signal.SIGKILL
    assert len(cached() - {"annotations_trainval2017.zip"}) == 1
    assert goso_bench.build_split(images="none").official
    assert cached() == {"annotations_trainval2017.zip"}


def test_a_download_longer_than_the_archive_is_stopped(mirror):
    with pytest.raises(GosoError, match="more than 99 bytes"):
        downloads.fetch_archive(downloads.Archive(os.environ["GOSO_BENCH_MIRROR"] + VAL, 99, "0" * 64))
    assert not cached()


def test_a_full_cache_is_named_as_the_cause(mirror, cli, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(downloads.Progress, "advance", full)  # as each chunk is written
        outcome = cli("build-splits", "--images", "none")
    assert_refused(outcome, downloads.download_folder() / "annotations_trainval2017.zip", "No space")
    assert not cached()
    assert cli("build-splits", "--images", "none").exit_code == 0


def test_official_means_matching_archives_and_default_settings(mirror, tmp_path):
    def official(name="coco-60-20", **options):
        return goso_bench.build_split(name, images="none", **options).official

    whole = mirror.files[ANNOTATIONS]
    assert official(root=write_files(tmp_path / "same", {ANNOTATIONS[1:]: whole}))
    assert official(
        "lvis-400", root=write_files(tmp_path / "val only", {"lvis_v1_val.json.zip": mirror.files[LVIS[1]]})
    )
    assert not official(root=write_files(tmp_path / "other", {ANNOTATIONS[1:]: whole[:10] + b"\1\1" + whole[12:]}))
    assert not official(seed=1)
    assert not official(validation=0)
    assert not official(exif="apply")


def test_a_wrong_pin_is_reported_loudly(mirror, caplog, monkeypatch):
    split = goso_bench.build_split(images="none")
    (record,) = caplog.records
    assert record.levelname == "WARNING" and split.official
    for words in ("IS WRONG", split.fingerprint, definition("coco-60-20").fingerprint, "Please report"):
        assert words in record.message
    monkeypatch.setattr(build, "definition", lambda name: replace(definition(name), fingerprint=split.fingerprint))
    goso_bench.build_split(images="none")
    assert len(caplog.records) == 1
