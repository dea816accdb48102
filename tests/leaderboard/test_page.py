from dataclasses import replace

import goso_bench
from goso_bench.leaderboard import entry_from_results
from goso_bench.leaderboard.boards import rank
from goso_bench.leaderboard.display import format_boards
from goso_bench.leaderboard.page import render_page
from goso_bench.scoring.result import summarise_groups, summarise_target_sizes

MARKUP = """</script></title><img src=x onerror="document.title='ran'">{{ 7*7 }}&amp;"""


def test_the_page_in_a_browser(entry, open_page, tmp_path):
    texts = dict.fromkeys(["method", "backbone", "pretraining", "training_split"], MARKUP)
    entries = [
        entry("Frozen", 0.5, method="frozen", backbone="r50"),
        entry("Net", 2, backbone="r50", pretraining_scale="larger", rerank_top_k=50, gallery_images_seen_in_training=7),
        entry(MARKUP, 1, command=MARKUP, code_url='https://example.org/"><img>', **texts),
        entry("Elsewhere", changes={"split": MARKUP, "fingerprint": "0" * 64}),
    ]
    boards = rank(entries, {entries[0].sha256(): "rescored"})
    (tmp_path / "index.html").write_text(render_page(boards), encoding="utf-8")
    with open_page(tmp_path / "index.html") as page:
        board = page.locator(".board[id^=toy]")

        def shown(selector=".name"):
            return board.locator(f"{selector}:visible").all_inner_texts()

        assert shown() == ["Net", MARKUP, "Frozen"]
        assert page.locator("img").count() == 0 and page.title() == "GOSO leaderboard"
        assert page.locator("h2", has_text="NOT OFFICIAL").count() == 2
        assert shown(".entry .tag") == ["trained on 7 gallery images", "re-ranks top 50"]
        assert shown(".main b")[0] == f"{100 * entries[1].overall.map:.1f}"
        assert shown(".up b") == [f"+{100 * (entries[1].overall.map - entries[0].overall.map):.1f}"]
        best, worst = (board.locator(f".plot.map .point[data-entry='{n}']").bounding_box() for n in (1, 3))
        assert best["x"] > worst["x"] and best["y"] < worst["y"]

        board.locator(".name").nth(1).click()
        assert shown(".details code") == [MARKUP] and "undeclared" in shown(".details")[0]
        assert board.locator(".details a").get_attribute("href") == 'https://example.org/"><img>'

        page.select_option("#metric", "auroc")
        assert shown(".main b")[0] == f"{100 * entries[1].overall.auroc:.1f}"
        for expected in (["Net", MARKUP, "Frozen"], ["Frozen", MARKUP, "Net"]):
            board.locator("th[data-group=unknown] button").click()
            assert shown() == expected

        for control, value, left in [("#scale", "larger", "Net"), ("#standing", "rescored reproduced", "Frozen")]:
            page.select_option(control, value)
            assert shown() == [left] and board.locator(".point:visible").count() == 1
            page.select_option(control, "")
        page.fill("#search", "R50 fro")
        assert shown() == ["Frozen"]


def test_a_split_of_one_class_has_no_plot_or_intervals(toy, scores):
    result = goso_bench.score(toy, scores())
    one = result.per_class[1:2]
    result = replace(result, per_class=one, metrics=summarise_groups(one), target_sizes=summarise_target_sizes(one))
    boards = rank([entry_from_results(result, name) for name in "AB"], {})
    assert "<figure>" not in render_page(boards) and "≈</abbr>" not in render_page(boards)
    assert boards.boards[0].entries[1].against_leader.p_value is None
    assert f"{100 * one[0].all.map:.1f}" in format_boards(boards.boards)
