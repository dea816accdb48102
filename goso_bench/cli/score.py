"""`goso-bench score` and `goso-bench qrels`."""

from pathlib import Path
from typing import Any

import click

import goso_bench
from goso_bench.cli import common
lazy from goso_bench import Result
lazy from goso_bench.scoring.embeddings import read_embeddings
lazy from goso_bench.scoring.output import format_result
lazy from goso_bench.splits.discovery import find_split
lazy from goso_bench.versioned import encode_json


@click.command()
@click.argument("predictions", type=common.FILE_OR_FOLDER, required=False)
@common.embeddings_option
@common.split_option
@common.queries_option
@common.negatives_option
@common.missing_option
@common.json_option
@click.option("--per-class", is_flag=True, help="Also print each class's figures.")
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="Write result.json, per_class.csv and per_query.csv into this folder, or only the JSON to a .json path.",
)
def score(
    predictions: Path | None,
    embeddings: tuple[Path, Path] | None,
    split: Path | None,
    missing: Any,
    as_json: bool,
    per_class: bool,
    output: Path | None,
    **options: Any,
) -> None:
    """Score PREDICTIONS: a Parquet, CSV, TSV or TREC file, or a folder of shards."""
    if embeddings and not predictions:
        found = split or find_split(lambda: read_embeddings(embeddings[0], "query_id")[0])
        result = goso_bench.score_embeddings(found, *embeddings, **options)
    elif predictions and not embeddings:
        table = goso_bench.Predictions(predictions)
        result = goso_bench.score(split or find_split(table.query_ids), table, missing=missing, **options)
    else:
        raise click.UsageError("Give either PREDICTIONS or --embeddings QUERIES GALLERY.")
    if output:
        result.save(output)
    echo_result(result, as_json, per_class)


def echo_result(result: Result, as_json: bool, per_class: bool = False) -> None:
    if as_json:
        click.echo(encode_json(result.to_dict()), nl=False)
        for hint in result.hints:
            click.echo(f"Hint: {hint}", err=True)
    else:
        click.echo(format_result(result, per_class))


@click.command()
@click.option("--split", type=common.FOLDER, required=True, help="The split's folder.")
@click.option("--out", type=common.NEW_FILE, required=True, help="The file to write.")
@click.option("--queries", type=common.QUERY_SETS, default="large", help="The query set.")
@common.negatives_option
def qrels(split: Path, out: Path, **options: Any) -> None:
    """Export a split's labels as TREC qrels, to check our figures with `trec_eval -J`."""
    opened = goso_bench.Split(split)
    goso_bench.write_qrels(out, opened, **options)
    click.echo(f"Wrote {out}: the {options['queries']} set of {opened}")
