import http.server
import threading
from functools import partial

import msgspec
import pytest

from goso_bench.leaderboard import check, load_boards, load_entry, submit, verification
from goso_bench.leaderboard.entry import encode_entry


def standing(board):
    return load_boards(board).boards[0].entries[0].standing


def test_rescoring_raises_the_standing_until_the_entry_changes(run, predictions, toy, board, edit):
    files = [predictions(noise=0), predictions(noise=1)]
    path = submit(files, "A", split=toy, leaderboard=board).path
    run("leaderboard", "verify", "A", files[0], fails="2 run(s)")
    run("leaderboard", "verify", "A", files[0], predictions(noise=2), fails="SHA-256 differs")
    run("leaderboard", "verify", path, *files[::-1])
    assert standing(board) == "self-reported"
    run("leaderboard", "verify", "a", *files, "--record")
    assert (standing(board), check(board)) == ("rescored", [])

    edit(path, lambda content: content["description"].update(backbone="smaller"))
    assert standing(board) == "self-reported"
    run("leaderboard", "check", fails="has changed since")
    run("submit", predictions(2), "--name", "A", "--replace")
    assert (standing(board), check(board)) == ("self-reported", [])


def test_figures_edited_consistently_pass_check_but_fail_verify(run, predictions, toy, board):
    honest = predictions(0.5)
    sha256 = submit(honest, "A", split=toy, leaderboard=board).entry.runs[0].predictions_sha256
    better, path, *_ = submit(predictions(2), "A", split=toy, leaderboard=board, replace=True)
    runs = [msgspec.structs.replace(better.runs[0], predictions_sha256=sha256)]
    path.write_bytes(encode_entry(msgspec.structs.replace(better, runs=runs)))
    run("leaderboard", "build")
    run("leaderboard", "check")
    run("leaderboard", "verify", "A", honest, "--record", fails="not what its predictions give")
    assert standing(board) == "self-reported"


@pytest.mark.parametrize("field", ["gallery_images_seen_in_training", "rerank_top_k"])
def test_a_disclosure_removed_from_the_entry_fails_verify(run, predictions, toy, board, edit, field):
    file = predictions(**{field: 5})
    edit(submit(file, "A", split=toy, leaderboard=board).path, lambda content: content["description"].clear())
    run("leaderboard", "verify", "A", file, fails=field)


def test_a_reproduction_needs_a_command_and_close_figures(run, predictions, board):
    file, close = predictions(1), predictions(1.005)
    run("submit", file, "--name", "A")
    run("leaderboard", "verify", "A", close, "--reproduced", fails="no command")
    run("submit", file, "--name", "A", "--command", "predict", "--replace")
    run("leaderboard", "verify", "A", predictions(0.8), "--reproduced", fails="must come within 0.5")
    run("leaderboard", "verify", "A", close, "--reproduced", "--record")
    run("leaderboard", "verify", "A", file, "--record")
    assert (standing(board), check(board)) == ("reproduced", [])


def test_a_record_cannot_claim_what_the_entry_rules_out(run, predictions, board, edit):
    file = predictions()
    run("submit", file, "--name", "A")
    run("leaderboard", "verify", "A", file, "--record")
    record = next((board / "verifications").rglob("*.json"))
    edit(record, lambda content: content.update(standing="reproduced"))
    run("leaderboard", "check", fails="no command")
    next((board / "entries").rglob("*.json")).unlink()
    run("leaderboard", "check", fails="no such entry")


def test_verify_names_the_split_that_it_needs(run, predictions, toy, board, edit):
    file = predictions()
    path = submit(file, "A", split=toy, leaderboard=board).path
    edit(path, lambda content: content.update(fingerprint="0" * 64))
    assert load_entry(path).fingerprint != toy.fingerprint
    run("leaderboard", "verify", "A", file, fails="fingerprint 000000000000")


def test_predictions_are_fetched_from_their_address_and_checked(run, predictions, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GOSO_BENCH_CACHE", str(tmp_path / "cache"))
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/hosted.parquet"
        file = predictions()
        run("submit", file, "--name", "A", "--predictions-url", url)
        run("leaderboard", "verify", "A", fails="404")
        predictions(2).rename(tmp_path / "hosted.parquet")
        run("leaderboard", "verify", "A", fails="SHA-256 is not the recorded one")
        file.replace(tmp_path / "hosted.parquet")
        with monkeypatch.context() as smaller:
            smaller.setattr(verification, "MAX_DOWNLOAD_BYTES", 1000)
            run("leaderboard", "verify", "A", fails="more than 1,000 bytes")
        assert not list((tmp_path / "cache/predictions").iterdir())
        assert "rescored" in run("leaderboard", "verify", "A")
        server.shutdown()
    assert "rescored" in run("leaderboard", "verify", "A")  # from the cache
