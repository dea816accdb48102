"""`goso-models train`."""

from pathlib import Path
from typing import Any

import click

import goso_bench
import goso_models
from goso_bench.cli.common import FILE, NEW_FOLDER
from goso_models.cli import options as shared


@click.command()
@click.argument("method")
@click.option(
    "--backbone", metavar="NAME", help="A timm model, such as deit_tiny_patch16_224.fb_in1k. `regions` has a default."
)
@shared.checkpoint_option
@shared.split_option
@shared.root_option
@click.option("--out", type=NEW_FOLDER, required=True, help="The run's folder. Give it again to resume.")
@click.option("--recipe", metavar="NAME", help="`paper`, or `small` for a few thousand images.  [default: paper]")
@click.option("--config", type=FILE, help="A TOML file of settings, over the recipe's and under the options'.")
@shared.setting_options()
@shared.runtime_options
def train(method: str, backbone: str | None, split: Path, root: Path | None, out: Path, **options: Any) -> None:
    """Train METHOD on a split's known classes.

    METHOD is ft, tfa, aaf, sa or sea from the paper; regions, mpa, sea-rank or mpa-rank of ours; or your own
    module:Class.
    """
    goso_models.train(method, backbone, goso_bench.Split(split, root), out, **options)
    if options["runtime"].is_main:
        click.echo(f"The run is in {out}.")
