import cProfile
import pstats
from pathlib import Path

import msgspec
import pytest

import goso_bench
from goso_bench import GosoError
from goso_bench.baselines import random_scores
from goso_bench.leaderboard import check, entry_from_results, load_entries
from goso_bench.leaderboard.boards import rank
from goso_bench.leaderboard.entry import encode_entry
from goso_bench.leaderboard.official import false_claims
from goso_bench.leaderboard.store import rebuild
from goso_bench.splits.definitions import definition


def test_only_one_fingerprint_query_set_and_negatives_rule_rank_together(entry):
    changes = [{}, {"fingerprint": "0" * 64}, {"query_set": "large"}, {"negatives": "all"}, {"missing": "last"}]
    official = next(e for e in load_entries(Path(__file__).parents[2] / "leaderboard") if e.name == "Chance")
    entries = [entry(str(n), 1 + n, changes=change | {"split": "a"}) for n, change in enumerate(changes)]
    boards = rank([*entries, official], {}).boards
    assert [board.official for board in boards] == [True, False, False, False, False]
    assert sorted([row.name for row in board.entries] for board in boards[1:]) == [["1"], ["2"], ["3"], ["4", "0"]]
    assert len({board.id for board in boards}) == 5


def test_entries_level_with_the_leader_are_marked(entry):
    rows = rank([entry("weak", 0.3), entry("a", 1, 1), entry("b", 1, 2), entry("b2", 1, 2)], {}).boards[0].entries
    assert [row.level_with_leader for row in rows] == [False, True, True, False]
    assert rows[3].name == "weak" and rows[3].adjusted_p_value == 3 * rows[3].against_leader.p_value
    assert len({row.rank for row in rows if row.name.startswith("b")}) == 1


def test_gain_is_over_the_plain_frozen_entry_of_the_same_backbone(entry):
    entries = [
        entry("frozen", 0.5, method="frozen", backbone="r50", pretraining="ImageNet-1k"),
        entry("expanded", 0.7, method="frozen", backbone="r50", uses_other_gallery_images=True),
        entry("trained", 1.0, method="net", backbone="R50"),
        entry("other data", 1.1, method="net", backbone="r50", pretraining="LAION"),
        entry("other backbone", 1.2, method="net", backbone="vit"),
        entry("undeclared frozen", 0.2, method="frozen"),
        entry("undeclared", 1.3),
    ]
    gains = {row.name: row.gain_over_frozen for row in rank(entries, {}).boards[0].entries if row.gain_over_frozen}
    assert {name: gain.frozen_entry for name, gain in gains.items()} == {"trained": "frozen", "expanded": "frozen"}
    expected = entries[2].metrics["unknown"].map - entries[0].metrics["unknown"].map
    assert gains["trained"].map["unknown"].difference == pytest.approx(expected, abs=2e-8)


def test_an_entry_without_its_hardest_class_cannot_join_a_board(entry):
    whole = entry("whole")
    with pytest.raises(GosoError, match="differ in its classes"):
        rank([whole, msgspec.structs.replace(whole, name="cut", classes=whole.classes[1:])], {})


def test_an_unpinned_split_is_official_on_its_submitters_word_and_says_so(entry):
    toy, lvis = entry("a"), definition("lvis-400")
    ids = {True: iter(lvis.known.values()), False: iter(lvis.unknown.values())}
    classes = [msgspec.structs.replace(row, id=next(ids[row.known])) for row in toy.classes]
    claimed = msgspec.structs.replace(toy, official=True, gallery_images=19_809, classes=classes)
    (board,) = rank([claimed], {}).boards
    assert board.official and "submitters' word" in board.note and not list(false_claims([claimed]))
    assert list(false_claims([claimed, msgspec.structs.replace(claimed, fingerprint="0" * 64)]))
    assert list(false_claims([msgspec.structs.replace(claimed, gallery_images=500)]))


def test_each_further_entry_costs_the_same_number_of_calls(entry, board):
    template, calls = entry("a", backbone="r50"), []
    (board / "entries").mkdir(parents=True)
    for count in (1, 2, 12, 22):
        for n in range(count):
            runs = [msgspec.structs.replace(template.runs[0], predictions_sha256=f"{n:064x}")]
            copy = msgspec.structs.replace(template, name=f"{n:03}", runs=runs)
            (board / f"entries/{n}.json").write_bytes(encode_entry(copy))
        with cProfile.Profile() as profile:
            rebuild(board)
            assert check(board) == []
        calls.append(pstats.Stats(profile).total_calls)
    assert calls[3] - calls[2] == pytest.approx(calls[2] - calls[1], rel=0.01)


def test_the_coco_sample_is_recognised(coco_sample):
    entry = entry_from_results(goso_bench.score(coco_sample, random_scores(coco_sample, "small")), "Chance")
    (board,) = rank([entry], {}).boards
    assert (board.id, board.title, board.official) == ("coco-sample-small", "COCO sample (1,000 images)", False)
