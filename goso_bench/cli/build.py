"""`goso-bench build-splits`."""

from typing import Any

import click

import goso_bench
from goso_bench.cli.common import FILE, FOLDER, NEW_FOLDER
from goso_bench.text_output import printable
lazy from goso_bench import Split


@click.command("build-splits")
@click.argument("names", nargs=-1, metavar="[NAME]...", type=click.Choice(["coco-60-20", "lvis-400", "custom", "toy"]))
@click.option("--root", type=FOLDER, help="Your copy of the data, unpacked or zipped. Without it, data is downloaded.")
@click.option("--out", type=NEW_FOLDER, default="splits", help="Each split becomes a folder in this one.")
@click.option("--images", type=click.Choice(["none", "test", "all"]), default="test", help="Which tables embed pixels.")
@click.option("--crop", type=click.Choice(["box", "mask"]), default="box", help="`mask` blanks a query's background.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="Official splits have seed 0.", metavar="N")
@click.option(
    "--validation", type=click.IntRange(0, 3), metavar="FOLD", help="Build NAME-valFOLD from the training file."
)
@click.option("--name", help="The folder's name.  [default: NAME]")
@click.option("--test", type=FILE, help="custom: the COCO- or LVIS-format test file.")
@click.option("--train", type=FILE, help="custom: the training file.")
@click.option(
    "--train-root", type=FOLDER, help="custom: the training images' root.  [default: --root, else the file's folder]"
)
@click.option("--unknown", multiple=True, metavar="CLASS", help="custom: a class to keep out of training. Repeatable.")
@click.option(
    "--exif",
    type=click.Choice(["apply", "ignore"]),
    help="Whether boxes were drawn after an EXIF rotation, where an image's size does not tell.",
)
def build_splits(names: tuple[str, ...], **options: Any) -> None:
    """Build benchmark splits. NAME is coco-60-20 (the default), lvis-400, custom or toy."""
    if options["name"] and len(names) > 1:
        raise click.UsageError("--name names one folder, so build one split at a time.")
    for name in dict.fromkeys(names or ["coco-60-20"]):
        click.echo(_summary(goso_bench.build_split(name, **options)))


def _summary(split: Split) -> str:
    manifest = split.manifest
    lines = [
        f"Built {split.folder} ({'official' if split.official else 'NOT OFFICIAL'})",
        f"  {manifest.gallery_images:,} gallery images; {manifest.queries['small']:,} queries in the small set, "
        f"{manifest.queries['large']:,} in the large",
        f"  fingerprint {manifest.fingerprint}",
    ]
    if without := manifest.classes_without_queries:
        lines.append(f"  {len(without)} class(es) have no queries: {printable(', '.join(without))}")
    if manifest.training_fingerprint is None:
        lines.append("  no training tables, since there is no training file")
    return "\n".join(lines)
