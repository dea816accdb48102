"""`goso-bench demo`."""

from pathlib import Path

import click

import goso_bench
from goso_bench.cli.common import NEW_FOLDER
lazy from goso_bench.baselines import colour_embeddings


@click.command()
@click.option("--out", type=NEW_FOLDER, default="splits", help="The toy split becomes a folder in this one.")
def demo(out: Path) -> None:
    """Build the toy split and score colour histograms on it, beside chance. Needs no data set."""
    split = goso_bench.build_split("toy", out=out)
    click.echo(f"Built {split.folder}. Scoring a colour-histogram baseline on it.\n")
    click.echo(
        goso_bench.score_embeddings(split, colour_embeddings(split.queries()), colour_embeddings(split.gallery()))
    )
