"""The `goso-bench` command. Commands import what they use only when they run."""

import click

from goso_bench.cli import leaderboard, report
from goso_bench.cli.build import build_splits
from goso_bench.cli.common import Commands
from goso_bench.cli.demo import demo
from goso_bench.cli.score import qrels, score


@click.group(cls=Commands, commands=[build_splits, score, qrels, demo, *leaderboard.COMMANDS, *report.COMMANDS])
@click.version_option(package_name="goso-bench")
def main() -> None:
    """The benchmark for General Object Search in Open Reality."""
