import base64
import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import goso_bench
from benchmarks.synthetic import plausible_scores
from goso_bench.data import toy as toy_data
from goso_bench.report import write_report

# Each example's tiles, by section, as a reader sees them.
READ_EXAMPLES = """articles => articles.map(article => ({
    query: Number(article.dataset.query),
    heading: article.querySelector("h3").innerText,
    ...Object.fromEntries(["top", "whole", "misses"].map(part => [part,
        [...article.querySelectorAll(`.${part} .tile`)].map(tile => ({
            image: Number(tile.dataset.image),
            picture: tile.querySelector("use")?.href.baseVal,
            caption: tile.querySelector("b").innerText,
            boxes: [...tile.querySelectorAll(".boxes rect")].map(box => [box.x.baseVal.value, box.y.baseVal.value]),
        }))]))
}))"""


def written(split, folder, description=None):
    path = folder / "predictions.parquet"
    goso_bench.write_predictions(path, split, plausible_scores(split, split.query_ids()), description)
    return path


def test_the_page_shows_what_the_scores_and_annotations_say(toy, tmp_path, open_page):
    scores, ids = plausible_scores(toy, toy.query_ids()), toy.query_ids().tolist()
    scores[np.arange(len(ids)), toy.gallery_columns(toy.source_image_ids())] = 99
    write_report(toy, scores, tmp_path / "page.html")
    result, annotations = goso_bench.score(toy, scores), json.loads(toy_data.annotations("test"))["annotations"]
    per_query = {row["query_id"]: row for row in result.per_query.to_pylist()}

    with open_page(tmp_path / "page.html") as page:
        header = page.inner_text("header")
        assert "Not official" in header and "licences" not in header and "Re-ranked" not in header
        maps = page.locator("#by-queries tbody td:nth-child(4)").all_inner_texts()
        assert maps == [f"{100 * figures.map:.1f}" for figures in result.metrics.values()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("[...document.querySelectorAll('use')].every(use => use.getBBox().width == 224)")

        names = page.locator("#per-class .name")
        assert names.all_inner_texts() == [row.category for row in sorted(result.per_class, key=lambda r: -r.all.map)]
        page.click("#per-class button:text('AUROC')")
        assert names.all_inner_texts() == [row.category for row in sorted(result.per_class, key=lambda r: -r.all.auroc)]

        tile = page.locator(".top svg").first
        tile.click()
        assert tile.bounding_box()["width"] > 700
        for width in (1400, 800, 380):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        examples = page.eval_on_selector_all(".example", READ_EXAMPLES)

    shown = [per_query[example["query"]]["map"] for example in examples]
    everything = [row["map"] for row in per_query.values()]
    assert (max(shown), min(shown)) == (max(everything), min(everything))
    for example in examples:
        query = per_query[example["query"]]
        assert f"AP {100 * query['map']:.1f}" in example["heading"]
        ranking = toy.gallery_ids[np.argsort(-scores[ids.index(example["query"])])][1:].tolist()
        assert [tile["image"] for tile in example["top"]] == ranking[:8]
        for tile in example["top"] + example["misses"]:
            corners = sorted(
                [int(box["bbox"][0]), int(box["bbox"][1])]
                for box in annotations
                if (box["image_id"], box["category_id"]) == (tile["image"], query["category_id"])
            )
            verdict = "wrong" if not corners else "right" if any(tile is top for top in example["top"]) else "missed"
            assert tile["caption"].split()[1:] == [verdict, f"#{ranking.index(tile['image']) + 1}"]
            assert (tile["boxes"], tile["picture"]) == (corners, f"#image-{tile['image']}")


def test_names_stay_text_and_declarations_show(awkward, awkward_root, tmp_path, cli, open_page):
    title = "</h1><script>alert(1)</script> $x$ =1"
    description = goso_bench.Description(
        name=title,
        backbone=f"local:{tmp_path}/net.pt",
        command=f"run {tmp_path}",
        rerank_top_k=7,
        uses_class_names=True,
    )
    out = tmp_path / "page.html"
    ran = cli("report", written(awkward, tmp_path, description), "--split", awkward.folder, "--out", out)
    assert ran.exit_code == 0 and "NOT OFFICIAL" in ran.output

    with open_page(out) as page:
        assert (page.inner_text("h1"), page.title()) == (title, f"{title} · goso-bench")
        names = {name.replace("\x1b", r"\x1b") for name in awkward.truth.classes.names[:4]}
        assert set(page.locator("#per-class .name").all_inner_texts()) == names
        assert set(page.locator(".example bdi").all_inner_texts()) <= names
        assert page.locator("script").count() == 1 and page.locator("[onerror]").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for words in ("Re-ranked", "top 7", "uses class names", "forbid publishing"):
            assert words in page.inner_text("header")
        assert "net.pt" in page.inner_text("dl")
        examples = page.eval_on_selector_all(".example", READ_EXAMPLES)
    assert any("unjudged" in tile["caption"] for example in examples for tile in example["whole"])
    assert not any("unjudged" in tile["caption"] for example in examples for tile in example["top"])

    embedded = b"".join(map(base64.b64decode, re.findall(r';base64,([^"]+)', out.read_text())))
    assert str(awkward_root.parent).encode() not in out.read_bytes() + embedded


def test_without_pixels_the_figures_remain_until_root_brings_them_back(moved, awkward_root, tmp_path, cli, caplog):
    out = tmp_path / "page.html"
    command = ("report", written(moved, tmp_path), "--split", moved.folder, "--out", out)
    assert cli(*command).exit_code == 0
    page = out.read_text()
    assert "missing or could not be read" in page and page.count("image/svg+xml") == 5 and "✓ right" in page
    assert str(tmp_path / "gone") in caplog.text and str(tmp_path) not in page

    assert cli(*command, "--root", awkward_root).exit_code == 0
    assert "image/jpeg" in out.read_text() and "No pictures" not in out.read_text()
    assert cli(*command, "--root", awkward_root, "--no-pictures").exit_code == 0
    assert not re.search("image/(jpeg|png)|forbid publishing", out.read_text())


def test_embeddings_give_the_page_of_their_cosines(awkward, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(awkward.folder, "splits/only")
    units = []
    for column, ids in (("query_id", awkward.query_ids()), ("image_id", awkward.gallery_ids)):
        vectors = np.random.default_rng(len(units)).normal(size=(len(ids), 4))
        pq.write_table(pa.table({column: ids[::-1], "embedding": list(vectors[::-1])}), column)
        units.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    sides = ("--embeddings", "query_id", "image_id")
    assert cli("report", *sides).stdout.startswith(cli("score", *sides).stdout)
    write_report(awkward, units[0] @ units[1].T, "cosines.html", name="query_id")
    tiles = [
        re.findall(r'data-(?:query|image)="\d+"', (tmp_path / page).read_text())
        for page in ("report.html", "cosines.html")
    ]
    assert tiles[0] == tiles[1] != []
    assert cli("report").exit_code == cli("report", "query_id", *sides).exit_code == 2
    with pytest.raises(goso_bench.GosoError, match="either"):
        write_report(awkward)


def test_top_k_results_with_the_options_of_score(awkward, tmp_path, cli, monkeypatch):
    shutil.copytree(awkward.folder, tmp_path / "splits" / "only")
    monkeypatch.chdir(tmp_path)
    pairs = [(query, image) for query in awkward.query_ids().tolist() for image in (100, 101, 102)]
    rows = [{"query_id": query, "image_id": image, "score": -image} for query, image in pairs]
    pq.write_table(pa.Table.from_pylist(rows), "top.parquet")
    refused = cli("report", "top.parquet")
    assert refused.exit_code == 1 and "--missing last" in refused.output and not (tmp_path / "report.html").exists()

    options = ("--missing", "last", "--negatives", "all", "--queries", "small")
    ran = cli("report", "top.parquet", *options, "--class", awkward.truth.classes.names[1], "--examples", 1)
    assert ran.output.startswith(cli("score", "top.parquet", *options).output)
    page = (tmp_path / "report.html").read_text()
    assert re.findall("<bdi>(.*?)</bdi>", page) == [awkward.truth.classes.names[1]] * 3
    for words in ("<h1>top.parquet", "Absent pairs", ">absent<", "Unjudged images count as wrong", "small query set"):
        assert words in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--class", "red stat"], "Did you mean 'red star'"),
        (["--top", "0"], "from 1 to 40"),
        (["--examples", "1000"], "from 1 to 20"),
        (["--out", "predictions.parquet"], "Give another --out"),
    ],
)
def test_bad_options_are_named_and_nothing_is_lost(toy, tmp_path, cli, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    path = written(toy, tmp_path)
    before = path.read_bytes()
    ran = cli("report", path, "--split", toy.folder, *options)
    assert ran.exit_code == 1 and message in ran.output
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


def test_a_page_of_real_photographs_stays_small(coco_sample, tmp_path):
    write_report(coco_sample, plausible_scores(coco_sample, coco_sample.query_ids()), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<article") == 18 and page.count("<image ") > 150
    assert len(page) < 15e6
