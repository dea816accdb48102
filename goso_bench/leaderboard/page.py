"""The static page: one file that asks for nothing else, and a function of leaderboard.json alone."""

from goso_bench.leaderboard import plot, wording
from goso_bench.leaderboard.boards import Boards
from goso_bench.leaderboard.entry import TARGET_GROUPS
from goso_bench.scoring.output import METRIC_LABELS
from goso_bench.scoring.result import SIZE_GROUPS
from goso_bench.text_output import officialness, percent, points
lazy from goso_bench.templating import html_environment


def render_page(boards: Boards) -> str:
    environment = html_environment("goso_bench.leaderboard")
    environment.filters |= {"percent": percent, "points": points, "probability": wording.probability}
    environment.globals |= {
        "officialness": officialness,
        "plot": plot,
        "wording": wording,
        "METRICS": METRIC_LABELS,
        "SIZES": {"queries": SIZE_GROUPS, "targets": TARGET_GROUPS},
    }
    return environment.get_template("page.html").render(boards=boards.boards)
