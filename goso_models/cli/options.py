"""Options that several commands share."""

import gc
import json
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import click
import msgspec.inspect
lazy import torch

from goso_bench.cli.common import FILE, FOLDER
from goso_models.settings import Settings
lazy from goso_models.runtime import Runtime

Command = Callable[..., None]

split_option = click.option("--split", type=FOLDER, required=True, help="The split's folder.")
root_option = click.option("--root", type=FOLDER, help="Where the split's photographs are now, if they have moved.")
expand_option = click.option(
    "--expand", is_flag=True, help="With `regions`, search again with the best matches added to the query."
)
checkpoint_option = click.option(
    "--checkpoint", type=FILE, help="Your own backbone weights, such as MoCo's or ReLabel's."
)


def device_options(command: Command) -> Command:
    """Hands the command one `runtime`."""

    @click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        default="auto",
        help="`auto` takes a GPU if there is one.",
    )
    @click.option(
        "--precision",
        type=click.Choice(["auto", "float32", "bfloat16"]),
        default="auto",
        help="`auto` takes bfloat16 where the device has it.",
    )
    @wraps(command)
    def with_runtime(device: Any, precision: Any, **others: Any) -> None:
        _import_libraries()
        sizes = {name: others.pop(name) for name in ("cache_gb", "micro_batch_size") if name in others}
        runtime = Runtime(device, precision, **sizes)
        try:
            command(runtime=runtime, **others)
        except torch.OutOfMemoryError:
            advice = ", or lower --micro-batch-size" if "micro_batch_size" in sizes else ""
            raise click.ClickException(
                f"The GPU ran out of memory. Free some{advice}. Finished work is kept."
            ) from None
        runtime.accelerator.state.destroy_process_group()

    return with_runtime


def _import_libraries() -> None:
    """Their million objects are never freed, and the collector would spend a second on searching them for cycles."""
    if "timm" not in sys.modules:
        gc.disable()
        try:
            import_module("torch")
            gc.freeze()  # Before timm, which imports triton: frozen, that prints a page of "leaks" at exit.
            for name in ("timm", "accelerate"):
                import_module(name)
        finally:
            gc.enable()


def runtime_options(command: Command) -> Command:
    """`device_options`, for a command that also caches features and runs batches."""
    cache = click.option(
        "--cache-gb",
        type=click.FloatRange(0, 1e6),
        default=20,
        metavar="GB",
        help="The feature cache's limit; 0 for none.",
    )
    batch = click.option(
        "--micro-batch-size",
        type=click.IntRange(1),
        metavar="N",
        help="Images through the backbone at once. Lower it if memory runs out.  [default: 16 on a CPU, else 64]",
    )
    return device_options(cache(batch(command)))


def setting_options(*names: str) -> Callable[[Command], Command]:
    """An option for each of these fields of `Settings`, or for all. `resolve_settings` checks the values."""
    described = msgspec.inspect.type_info(Settings)
    assert isinstance(described, msgspec.inspect.StructType)

    def decorate(command: Command) -> Command:
        for field in reversed(described.fields):
            if field.name in names or not names:
                command = _option(field)(command)
        return command

    return decorate


def _option(field: msgspec.inspect.Field) -> Callable[[Command], Command]:
    if field.name == "options":
        text = "A setting for a method of your own. Repeatable."
        return click.option("--option", "options", multiple=True, metavar="KEY=VALUE", callback=_key_values, help=text)
    assert isinstance(field.type, msgspec.inspect.Metadata) and field.type.extra_json_schema
    flag, kind, text = field.name.replace("_", "-"), field.type.type, field.type.extra_json_schema["description"]
    if field.name == "osf" or isinstance(kind, msgspec.inspect.BoolType):
        return click.option(f"--{flag}/--no-{flag}", default=None, help=text)
    if isinstance(kind, msgspec.inspect.LiteralType):
        return click.option(f"--{flag}", type=click.Choice(kind.values), help=text)
    if isinstance(kind, msgspec.inspect.VarTupleType):
        return click.option(
            f"--{flag}", metavar="N,N", callback=lambda _, __, given: given and given.split(","), help=text
        )
    return click.option(f"--{flag}", metavar="N", type=float, help=text)


def _key_values(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any] | None:
    """A value is read as JSON where it is JSON, and as text otherwise."""
    values = {}
    for key, equals, text in (pair.partition("=") for pair in pairs):
        if not equals:
            raise click.BadParameter(f"{key!r} is not of the form KEY=VALUE.")
        try:
            values[key] = json.loads(text)
        except ValueError:
            values[key] = text
    return values or None
