"""`goso-bench leaderboard ...` and `goso-bench compare`."""

from pathlib import Path
from typing import Any

import click

from goso_bench.cli import common
from goso_bench.cli.submit import chance, leaderboard_option, submit
from goso_bench.text_output import percent, printable
lazy from goso_bench.leaderboard import checks, comparison, load_boards, verification
lazy from goso_bench.leaderboard.boards import Boards
lazy from goso_bench.leaderboard.display import format_boards, format_comparison
lazy from goso_bench.leaderboard.lookup import choose_boards, open_entry, open_methods
lazy from goso_bench.leaderboard.store import PAGE_FILE, rebuild
lazy from goso_bench.versioned import encode_json

_METRICS = click.Choice(["map", "r_at_k", "auroc"])
_SIZES = ["large", "medium", "small"]
_GROUPS = click.Choice(["all", "known", "unknown", *_SIZES, *(f"target-{size}" for size in _SIZES)])

board_option = click.option(
    "--board", metavar="ID", help="A board's id, or its beginning, as `leaderboard show` prints."
)
format_option = click.option(
    "--format", type=click.Choice(["table", "markdown", "latex", "csv", "json"]), default="table", help="How to print."
)


@click.group("leaderboard", cls=common.Commands)
def leaderboard_commands() -> None:
    """Show, check, verify or regenerate a leaderboard."""


@leaderboard_commands.command()
@leaderboard_option
@board_option
@click.option("--metric", type=_METRICS, default="map", help="The metric to print. The rank is always by mAP.")
@format_option
@common.json_option
def show(leaderboard: Path, board: str | None, metric: str, format: str, as_json: bool) -> None:
    """Print the boards, official ones first."""
    boards = load_boards(leaderboard).boards
    ids = choose_boards([each.id for each in boards], board)
    chosen = [each for each in boards if each.id in ids]
    if as_json or format == "json":
        _echo_json(Boards(boards=chosen))
    else:
        click.echo(format_boards(chosen, format, metric))


@leaderboard_commands.command()
@leaderboard_option
def check(leaderboard: Path) -> None:
    """Check the entries, and that the generated files are current. Needs no split or predictions."""
    if faults := checks.check(leaderboard):
        raise click.ClickException("\n".join(map(printable, faults)))
    click.echo(f"{leaderboard}: the entries are consistent, and the generated files are current.")


@leaderboard_commands.command()
@leaderboard_option
def build(leaderboard: Path) -> None:
    """Regenerate leaderboard.json, the page and the schema, as after a merge or a deleted entry."""
    rebuild(leaderboard)
    click.echo(f"Wrote {leaderboard / PAGE_FILE}")


@leaderboard_commands.command()
@click.argument("entry")
@click.argument("predictions", type=common.FILE_OR_FOLDER, nargs=-1)
@click.option("--split", type=common.FOLDER, help="The split's folder.  [default: the entry's, under ./splits]")
@leaderboard_option
@board_option
@click.option("--reproduced", is_flag=True, help="PREDICTIONS come from your own run of the entry's command.")
@click.option("--record", is_flag=True, help="For maintainers: on success, raise the entry's standing.")
def verify(
    entry: str, predictions: tuple[Path, ...], leaderboard: Path, board: str | None, record: bool, **options: Any
) -> None:
    """Score the PREDICTIONS of ENTRY (a name or an entry's file) again, and compare every figure.

    Without PREDICTIONS, they are downloaded from the entry's addresses.
    """
    found = open_entry(entry, leaderboard, board)
    outcome = verification.verify(found, predictions, **options)
    click.echo(
        f"{printable(found.name)}: {outcome.standing}. "
        f"The figures differ by at most {percent(outcome.largest_difference, 3)} points."
    )
    if record:
        click.echo(f"Recorded in {verification.record_verification(outcome, leaderboard)}")


@click.command()
@click.argument("methods", nargs=-1, required=True, metavar="A B...")
@click.option("--metric", "metrics", type=_METRICS, multiple=True, default=["map"], help="Repeatable.")
@click.option("--group", "groups", type=_GROUPS, multiple=True, default=["all", "known", "unknown"], help="Repeatable.")
@click.option("--all-pairs", is_flag=True, help="Test every pair, not only each against A.")
@click.option("--classes", type=click.IntRange(0), default=5, metavar="N", help="How many gains and losses to list.")
@format_option
@common.json_option
@leaderboard_option
@board_option
@common.split_option
@common.queries_option
@common.negatives_option
@common.missing_option
def compare(
    methods: tuple[str, ...],
    metrics: tuple[str, ...],
    groups: tuple[str, ...],
    all_pairs: bool,
    classes: int,
    format: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Test whether methods differ from A. Each is a predictions file, an entry's name or an entry's file."""
    entries = open_methods(methods, **options)
    outcome = comparison.compare(entries, metrics, groups, all_pairs=all_pairs, classes=classes)
    if as_json or format == "json":
        _echo_json(outcome)
    else:
        click.echo(format_comparison(outcome, format))


def _echo_json(value: object) -> None:
    click.echo(encode_json(value), nl=False)


COMMANDS: list[click.Command] = [submit, leaderboard_commands, compare, chance]
