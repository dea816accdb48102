"""`goso-models tune`, `reproduce` and `tables`."""

from pathlib import Path
from typing import Any

import click

from goso_bench.cli.common import FILE, FOLDER, NEW_FOLDER
from goso_bench.text_output import aligned, percent
from goso_models.cli import options as shared
lazy from goso_models import Runtime
lazy from goso_models.reproduce import tuning
lazy from goso_models.reproduce.api import Reproduction
lazy from goso_models.reproduce.estimates import estimate, format_estimates
lazy from goso_models.reproduce.plan import SplitRole
lazy from goso_models.reproduce.tables import write_tables

_plan_argument = click.argument("plan", default="paper")
_checkpoints_option = click.option(
    "--checkpoints", type=FOLDER, help="The folder of the checkpoints that the plan names."
)
_jobs_option = click.option(
    "--jobs", type=click.IntRange(1), default=1, metavar="N", help="Jobs at once, for small ones on a large GPU."
)


@click.command()
@_plan_argument
@click.option("--coco", type=FOLDER, help="The split for the COCO tables.")
@click.option("--lvis", type=FOLDER, help="The split for the LVIS table.")
@shared.root_option
@click.option("--train-root", type=FOLDER, help="The same for the training photographs.  [default: --root]")
@click.option("--out", type=NEW_FOLDER, default="runs/reproduce", help="Give it again to resume.")
@click.option("--tuned", type=FILE, help="Settings that `tune` chose.  [default: the plan's]")
@_checkpoints_option
@click.option("--dry-run", is_flag=True, help="Only list the jobs, with time and disk measured on this device.")
@_jobs_option
@shared.runtime_options
def reproduce(
    plan: str, coco: Path | None, lvis: Path | None, dry_run: bool, jobs: int, runtime: Runtime, **options: Any
) -> None:
    """Rerun the paper's five tables and test its claims. PLAN is `paper` (full scale), `sample`, or a .toml file."""
    splits: dict[SplitRole, Path | None] = {"coco": coco, "lvis": lvis}
    reproduction = Reproduction(plan, {role: folder for role, folder in splits.items() if folder}, **options)
    if dry_run:
        estimates = []
        with runtime.progress("Measuring jobs", len(reproduction.jobs)) as progress:
            for each in estimate(reproduction.jobs, runtime):
                estimates.append(each)
                progress.advance()
        message = format_estimates(estimates, runtime)
    else:
        reproduction.run(runtime, jobs)
        message = f"The tables are in {reproduction.tables}, the entries in {reproduction.leaderboard}."
    if runtime.is_main:
        click.echo(message)


@click.command()
@_plan_argument
@click.option("--split", "splits", type=FOLDER, multiple=True, required=True, help="A validation split. Repeatable.")
@shared.root_option
@click.option("--out", type=NEW_FOLDER, default="runs/tune", help="Give it again to resume.")
@_checkpoints_option
@_jobs_option
@shared.runtime_options
def tune(**options: Any) -> None:
    """Try PLAN's [tuning] for each method and backbone, and write the choices for `reproduce --tuned`."""
    rows = [
        [choice.row.backbone, choice.row.label, str(choice.best.settings or ""), percent(choice.best.map)]
        for choice in tuning.tune(**options).choices
    ]
    if options["runtime"].is_main:
        click.echo(aligned([["backbone", "method", "chosen", "mAP"], *rows], left_columns=3))
        click.echo(f"\nWrote {options['out'] / tuning.TUNED}.")


@click.command()
@click.argument("results", type=FILE)
@click.option("--leaderboard", type=FOLDER, default="leaderboard", help="The one that holds the results' entries.")
@click.option("--out", type=NEW_FOLDER, required=True, help="The tables' folder.")
def tables(results: Path, leaderboard: Path, out: Path) -> None:
    """Write the tables again from RESULTS, a results.json of `reproduce`. Nothing is trained or scored."""
    click.echo(f"Wrote {write_tables(results, leaderboard, out)} and the tables beside it.")
