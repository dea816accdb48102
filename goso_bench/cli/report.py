"""`goso-bench report` and `goso-bench inspect`."""

from pathlib import Path
from typing import Any, NoReturn

import click

import goso_bench
from goso_bench.cli import common
from goso_bench.cli.score import echo_result
lazy from goso_bench.report import inspect_split, write_report, write_split_page
lazy from goso_bench.scoring.embeddings import read_embeddings
lazy from goso_bench.splits.discovery import find_split
lazy from goso_bench.versioned import encode_json

_root_option = click.option(
    "--root", type=common.FOLDER, help="Where the photographs are now, for a split that does not embed them."
)
_pictures_option = click.option(
    "--pictures/--no-pictures", default=True, help="Without pictures, the page holds no photograph and can be shared."
)


@click.command()
@click.argument("predictions", type=common.FILE_OR_FOLDER, required=False)
@common.embeddings_option
@common.split_option
@common.queries_option
@common.negatives_option
@common.missing_option
@_root_option
@click.option("--out", type=common.NEW_FILE, default="report.html", help="The page to write.")
@click.option("--name", help="The page's title.  [default: the name in the predictions, or the file's]")
@click.option("--class", "classes", multiple=True, metavar="NAME", help="Show this class's queries. Can be repeated.")
@click.option("--examples", default=3, help="Best, typical and worst queries: this many each, known and unknown.")
@click.option("--top", default=8, help="Results to show for each query.")
@_pictures_option
def report(
    predictions: Path | None,
    embeddings: tuple[Path, Path] | None,
    split: Path | None,
    root: Path | None,
    out: Path,
    **options: Any,
) -> None:
    """Write one HTML page that shows why PREDICTIONS score as they do."""
    if bool(predictions) == bool(embeddings):
        raise click.UsageError("Give either PREDICTIONS or --embeddings QUERIES GALLERY.")
    if split:
        opened = goso_bench.Split(split, root)
    elif embeddings:
        opened = find_split(lambda: read_embeddings(embeddings[0], "query_id")[0], root=root)
    else:
        opened = find_split(goso_bench.Predictions(predictions).query_ids, root=root)
    echo_result(write_report(opened, predictions, out, embeddings=embeddings, **options), as_json=False)
    click.echo(f"\nWrote {click.format_filename(out)}")


@click.command()
@click.option("--split", type=common.FOLDER, help="The split's folder.  [default: the only one under ./splits]")
@click.argument("folder", type=common.FOLDER, required=False, metavar="[SPLIT]")
@_root_option
@click.option("--out", type=common.NEW_FILE, help="The page to write.  [default: NAME.html; none with --json]")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
@click.option("--per-class", is_flag=True, help="Print every class, not only those short of queries.")
@click.option("--samples", default=6, help="Crops to show of each class.")
@_pictures_option
def inspect(
    split: Path | None,
    folder: Path | None,
    root: Path | None,
    out: Path | None,
    as_json: bool,
    per_class: bool,
    **options: Any,
) -> None:
    """Show a split: its counts, the classes short of queries, and a page of sample crops."""

    def several_splits() -> NoReturn:
        raise click.UsageError("There are several splits under ./splits. Name one: goso-bench inspect splits/NAME")

    if split and folder:
        raise click.UsageError("Give the split once: as SPLIT or with --split.")
    named = split or folder
    opened = goso_bench.Split(named, root) if named else find_split(several_splits, root=root)
    if not (out or as_json):
        out = Path(f"{opened.folder.resolve().name}.html")
    inventory = write_split_page(opened, out, **options) if out else inspect_split(opened)
    click.echo(encode_json(inventory.to_dict()) if as_json else f"{inventory.text(per_class)}\n\n", nl=False)
    if out:
        click.echo(f"Wrote {click.format_filename(out)}", err=as_json)


COMMANDS: list[click.Command] = [report, inspect]
