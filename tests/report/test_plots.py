import base64
import dataclasses
from xml.etree import ElementTree

import matplotlib
import msgspec
import pytest

import goso_bench
from benchmarks.synthetic import plausible_scores
from goso_bench.report.plots import draw_plots


def texts(plot):
    svg = ElementTree.fromstring(base64.b64decode(plot.address.partition(",")[2]))
    return [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture(scope="module")
def result(toy):
    return goso_bench.score(toy, plausible_scores(toy, toy.query_ids()))


def test_plots_show_the_evaluators_figures(result):
    plots, sizes = draw_plots(result, result.per_query.to_pylist()), ("small", "medium", "large")
    assert " ".join(f"{100 * result.metrics[size].map:.1f}" for size in sizes) in " ".join(texts(plots["query_size"]))
    aurocs = " ".join(f"{100 * result.target_sizes[size].auroc:.1f}" for size in sizes)
    assert aurocs in " ".join(texts(plots["target_size"]))
    grid = result.per_query.to_pandas().groupby("size")[[f"auroc_{size}_targets" for size in sizes]].mean()
    shown = [text for text in texts(plots["both_sizes"]) if "." in text]
    assert shown == [f"{100 * mean:.1f}" for mean in grid.loc[list(sizes)].to_numpy().ravel()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "shown"), [(r"$\frac{a$ <b>&_", None), ("$x^2$ 猫\x1b", r"$x^2$ 猫\x1b")])
def test_a_class_name_stays_text_whatever_the_users_style(result, name, shown):
    renamed = dataclasses.replace(result, per_class=[msgspec.structs.replace(result.per_class[0], category=name)])
    with matplotlib.rc_context({"text.usetex": True}):
        plots = draw_plots(renamed, result.per_query.to_pylist())
        assert matplotlib.rcParams["text.usetex"]
    assert (shown or name) in texts(plots["classes"])
