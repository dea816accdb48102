"""Run every benchmark, or the named ones, and print their tables."""

import tempfile
from importlib import import_module
from pathlib import Path

import click

from benchmarks.measure import Setting, machine

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option(
    "--coco",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="A COCO root with 2017's annotations.",
)
@click.option(
    "--sample",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="A small COCO root with photographs.",
)
@click.option(
    "--work",
    type=click.Path(resolve_path=True, path_type=Path),
    help="Keep generated inputs (about 11 GB) here for next time.",
)
def main(names: tuple[str, ...], coco: Path | None, sample: Path | None, work: Path | None) -> None:
    """Without --coco, COCO's annotations are downloaded."""
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(work or Path(scratch), coco, sample)
        setting.work.mkdir(parents=True, exist_ok=True)
        for name in names or NAMES:
            print(f"\n## {name}\n", flush=True)
            import_module(f"benchmarks.bench_{name}").run(setting)


main()
