"""A command that is killed, or finds the disk full, leaves the earlier page, and the same command then finishes."""

import pytest

import goso_bench
from tests.generated import files_in, scores_for
from tests.stopping import killed_before_renaming, visible_files, with_no_room


@pytest.mark.parametrize("name", ["report", "inspect"])
def test_the_earlier_page_stays(cli, awkward, tmp_path, name):
    goso_bench.write_predictions(tmp_path / "p.parquet", awkward, scores_for(awkward))
    page = tmp_path / "page.html"
    command = [name, *[tmp_path / "p.parquet"] * (name == "report"), "--split", awkward.folder, "--out", page]
    assert cli(*command, "--no-pictures").exit_code == 0
    before = files_in(tmp_path)

    assert str(page) in with_no_room(*command)
    assert files_in(tmp_path) == before
    killed_before_renaming(*command)
    assert visible_files(tmp_path) == before
    assert cli(*command).exit_code == 0 and "image/png" in page.read_text()
    assert files_in(tmp_path).keys() == before.keys()
