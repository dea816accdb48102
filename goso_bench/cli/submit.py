"""`goso-bench submit` and `goso-bench chance`."""

import shlex
from pathlib import Path
from typing import Any

import click

import goso_bench
from goso_bench.cli import common
from goso_bench.text_output import printable
lazy from goso_bench import leaderboard
lazy from goso_bench.leaderboard.chance import write_chance
lazy from goso_bench.leaderboard.display import format_boards
lazy from goso_bench.leaderboard.store import PAGE_FILE

leaderboard_option = click.option(
    "--leaderboard", type=common.NEW_FOLDER, default="leaderboard", help="The leaderboard's folder."
)


@click.command()
@click.argument("predictions", type=common.FILE_OR_FOLDER, nargs=-1, required=True)
@click.option("--name", help="The entry's name.  [required, unless the predictions state it]")
@common.split_option
@leaderboard_option
@click.option("--replace", is_flag=True, help="Take the place of the board's entry of this name or these predictions.")
@common.queries_option
@common.negatives_option
@common.missing_option
@click.option("--method", help="The kind of method; `frozen` for a frozen backbone.")
@click.option("--backbone", help="Spell it as the frozen entry does, to show the gain over that.")
@click.option("--pretraining", help="The backbone's pretraining data.")
@click.option(
    "--pretraining-scale",
    type=click.Choice(["none", "imagenet-1k", "larger"]),
    help="`imagenet-1k` is the paper's setting.",
)
@click.option("--training-split", help="What the method was trained on, or `none`.")
@click.option("--parameters", type=click.IntRange(0), metavar="N", help="The parameter count.")
@click.option(
    "--uses-other-gallery-images/--no-other-gallery-images",
    default=None,
    help="Whether a pair's score depends on other gallery images.",
)
@click.option("--uses-other-queries/--no-other-queries", default=None, help="Whether it depends on other queries.")
@click.option("--uses-class-names/--no-class-names", default=None, help="Whether the method uses class names.")
@click.option("--rerank-top-k", type=click.IntRange(1), metavar="K", help="The model scored only each query's top K.")
@click.option(
    "--gallery-images-seen-in-training", type=click.IntRange(0), metavar="N", help="Never lowers what a file records."
)
@click.option("--command", help="What makes the predictions. Local paths in it are shortened.")
@click.option("--paper-url", metavar="URL")
@click.option("--code-url", metavar="URL")
@click.option("--weights-url", metavar="URL")
@click.option(
    "--predictions-url",
    "predictions_urls",
    multiple=True,
    metavar="URL",
    help="Where to fetch them; once for each file.",
)
def submit(predictions: tuple[Path, ...], **options: Any) -> None:
    """Score PREDICTIONS and put them on the leaderboard. Several files are several seeds of one method.

    Options override what the files say about the method. What neither says shows as undeclared.
    """
    stated = {field: options.pop(field) for field in goso_bench.Description.__struct_fields__ if field in options}
    description = goso_bench.Description(**stated)
    entry, path, board, hints = leaderboard.submit(predictions, description=description, **options)
    click.echo(format_boards([board]))
    click.echo(f"\nWrote {path} and {options['leaderboard'] / PAGE_FILE}")
    for command in dict.fromkeys(run.command for run in entry.runs if run.command):
        click.echo(f"Published command: {printable(command)}")
    for hint in hints:
        click.echo(f"Hint: {hint}", err=True)


@click.command()
@click.option("--split", type=common.FOLDER, required=True, help="The split's folder.")
@click.option("--out", type=common.NEW_FILE, default="chance.parquet", help="The predictions file to write.")
@click.option("--queries", type=common.QUERY_SETS, default="large", help="The query set.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Of the random scores.")
def chance(split: Path, out: Path, queries: Any, seed: int) -> None:
    """Write random predictions: the chance entry, and a file to try the other commands on. Needs no images."""
    opened = goso_bench.Split(split)
    command = f"goso-bench chance --split {shlex.quote(f'splits/{opened.name}')} --queries {queries} --seed {seed}"
    write_chance(out, opened, queries, seed, command)
    click.echo(f"Wrote {out}: random scores for the {queries} set of {opened}")
