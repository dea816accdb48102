"""What the commands share: options, and errors without tracebacks."""

from os import PathLike
from pathlib import Path
from typing import Any

import click

from goso_bench.errors import GosoError
from goso_bench.folders import restore_folder
from goso_bench.text_output import printable


class _Folder(click.Path):
    def convert(self, value: str | PathLike[str], param: click.Parameter | None, ctx: click.Context | None) -> Any:
        restore_folder(Path(value))  # before click finds that it does not exist
        return super().convert(value, param, ctx)


FOLDER = _Folder(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
QUERY_SETS = click.Choice(["small", "large"])

split_option = click.option(
    "--split", type=FOLDER, help="The split's folder.  [default: the one under ./splits that has these queries]"
)
queries_option = click.option("--queries", type=QUERY_SETS, help="The query set.  [default: the one that the ids tell]")
negatives_option = click.option(
    "--negatives",
    type=click.Choice(["judged", "all"]),
    default="judged",
    help="`all` counts LVIS's unjudged images as negative.",
)
missing_option = click.option(
    "--missing",
    type=click.Choice(["error", "last"]),
    default="error",
    help="`last` ranks absent pairs below all others, for top-k results.",
)
embeddings_option = click.option(
    "--embeddings",
    type=FILE_OR_FOLDER,
    nargs=2,
    metavar="QUERIES GALLERY",
    help="Take the cosines of two tables of embeddings, in place of PREDICTIONS.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, with fractions from 0 to 1.")


class Commands(click.Group):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["context_settings"] = {"show_default": True, "help_option_names": ["-h", "--help"]}
        super().__init__(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GosoError as error:
            raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from None
        except MemoryError as error:
            raise click.ClickException(f"This input needs more memory than is free. {error}".strip()) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(
                f"{error.filename}: {error.strerror}." if error.filename else str(error)
            ) from None
