"""The `goso-models` command. It imports torch only when a command runs."""

from typing import Any

import click

from goso_bench.cli.common import Commands
from goso_models.cli.predict import evaluate, predict
from goso_models.cli.reproduce import reproduce, tables, tune
from goso_models.cli.search import index, search
from goso_models.cli.train import train

_EXTRA = {"accelerate", "safetensors", "scipy", "timm", "torch", "torchvision"}


class _ModelCommands(Commands):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] not in _EXTRA:
                raise
            raise click.ClickException(
                f"The models need {error.name}, which is missing. Install goso-bench again with its `models` extra: "
                "pip install '.[models]' in a clone, 'goso-bench[models] @ git+URL', or 'FILE.whl[models]'."
            ) from None


@click.group(cls=_ModelCommands, commands=[train, predict, evaluate, tune, reproduce, tables, index, search])
@click.version_option(package_name="goso-bench")
def main() -> None:
    """Reference models for General Object Search in Open Reality."""
