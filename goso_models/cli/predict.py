"""`goso-models predict` and `goso-models evaluate`."""

from pathlib import Path
from typing import Any

import click

import goso_bench
import goso_models
from goso_bench.cli import common
from goso_bench.cli.score import echo_result
from goso_models.cli import options as shared

_MODEL_OPTIONS = ("backbone", "checkpoint", "osf", "image_size", "options")


def _prediction_options(command: shared.Command) -> shared.Command:
    for option in reversed(
        [
            click.argument("method_or_run"),
            click.option("--backbone", metavar="NAME", help="A timm model, for a method that needs no training."),
            shared.checkpoint_option,
            shared.split_option,
            shared.root_option,
            click.option("--queries", type=common.QUERY_SETS, default="large", help="The query set."),
            click.option("--out", type=common.NEW_FILE, default="predictions.parquet", help="Give it again to resume."),
            click.option(
                "--negatives",
                type=click.Choice(["judged", "all"]),
                default="judged",
                help="`all` also scores LVIS's unjudged pairs, which a fusion model otherwise skips.",
            ),
            click.option(
                "--rerank", type=click.IntRange(1), metavar="K", help="Run a fusion model on the frozen top K only."
            ),
            shared.expand_option,
            click.option("--allow-seen-images", is_flag=True, help="Accept a run that trained on gallery images."),
            click.option("--allow-other-classes", is_flag=True, help="Accept a run with other known classes."),
            shared.setting_options("image_size", "osf", "options"),
            shared.runtime_options,
        ]
    ):
        command = option(command)
    return command


def _predict(method_or_run: str, split: Path, root: Path | None, **options: Any) -> goso_bench.Split:
    opened = goso_bench.Split(split, root)
    model = goso_models.load_model(method_or_run, **{name: options.pop(name) for name in _MODEL_OPTIONS})
    goso_models.predict(model, opened, **options)
    return opened


@click.command()
@_prediction_options
def predict(**options: Any) -> None:
    """Write a model's scores for a split.

    METHOD_OR_RUN is `frozen`, `regions`, your own module:Class if it needs no training, a run's folder, or hf://owner/name.
    """
    split = _predict(**options)
    if options["runtime"].is_main:
        click.echo(f"Wrote {options['out']}: the {options['queries']} set of {split}")


@click.command()
@_prediction_options
@common.json_option
def evaluate(as_json: bool, **options: Any) -> None:
    """Predict, then score the file as `goso-bench score` does."""
    split = _predict(**options)
    if options["runtime"].is_main:
        echo_result(
            goso_bench.score(split, options["out"], queries=options["queries"], negatives=options["negatives"]), as_json
        )
