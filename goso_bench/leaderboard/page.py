"""The static page: one file that asks for nothing else, and a function of leaderboard.json alone."""

from goso_bench.leaderboard import plot, wording
from goso_bench.leaderboard.boards import Boards
from goso_bench.leaderboard.entry import TARGET_GROUPS
from goso_bench.scoring.output import METRIC_LABELS
from goso_bench.scoring.result import SIZE_GROUPS
from goso_bench.text_output import printable


def render_page(boards: Boards) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("goso_bench.leaderboard"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": wording.percent, "points": wording.points, "probability": wording.probability}
    environment.globals |= {
        "plot": plot,
        "wording": wording,
        "METRICS": METRIC_LABELS,
        "SIZES": {"queries": SIZE_GROUPS, "targets": TARGET_GROUPS},
    }
    return environment.get_template("page.html").render(boards=boards.boards)
