"""`goso-models index` and `goso-models search`."""

from pathlib import Path
from typing import Any

import click

import goso_models
from goso_bench.cli.common import FILE, FOLDER, NEW_FILE, NEW_FOLDER
from goso_bench.errors import GosoError
from goso_bench.text_output import printable
from goso_models.cli import options as shared

_DEFAULT_INDEX = "goso-index"


@click.command()
@click.argument("photos", type=FOLDER)
@click.option("--index", "--out", "folder", type=NEW_FOLDER, default=_DEFAULT_INDEX, help="The index's folder.")
@click.option("--run", metavar="RUN", help="A trained run of `regions`: a folder, or hf://owner/name.")
@click.option("--backbone", metavar="NAME", help="Without a run, a timm ViT.  [default: DINOv2-S]")
@shared.checkpoint_option
@shared.setting_options("image_size")
@shared.device_options
def index(photos: Path, folder: Path, run: str | None, runtime: Any, **settings: Any) -> None:
    """Index the images under PHOTOS for `search`.

    Run it again to resume, or after the images have changed: only new ones are encoded.
    """
    named = run or any(value is not None for value in settings.values())
    model = goso_models.load_model(run or "regions", **settings) if named else None
    update = goso_models.build_index(photos, folder, model, runtime=runtime)
    for name, reason in update.skipped.items():
        click.echo(printable(f"Skipped {name}: {reason}"), err=True)
    if not update.images:
        raise GosoError(f"No image under {photos} could be read.")
    counts = f"{update.encoded:,} encoded now, {update.removed:,} removed, {len(update.skipped):,} skipped"
    click.echo(printable(f"{folder} holds {update.images:,} images ({counts})."))


@click.command()
@click.argument("examples", nargs=-1, required=True, type=FILE)
@click.option("--index", "folder", type=NEW_FOLDER, default=_DEFAULT_INDEX, help="The index's folder.")
@click.option("--box", "boxes", multiple=True, metavar="X0,Y0,X1,Y1", help="The object's corners, once an example.")
@click.option(
    "--top", type=click.IntRange(1), metavar="N", help="The most images.  [default: 20, or all probable ones]"
)
@click.option("--min-probability", type=click.FloatRange(0, 1), metavar="P", help="With a trained run's index.")
@shared.expand_option
@click.option(
    "--format",
    type=click.Choice(["table", "json", "csv", "html", "coco"]),
    help="[default: table, or what --out's suffix tells]",
)
@click.option("--out", type=NEW_FILE, help="Write to this file, not to standard output.")
@click.option("--label", default="object", help="The class's name in COCO labels.")
@click.option("--photos", type=FOLDER, help="Where the indexed folder is now, if it has moved.")
@shared.device_options
def search(
    examples: tuple[Path, ...],
    folder: Path,
    boxes: tuple[str, ...],
    format: Any,
    out: Path | None,
    label: str,
    photos: Path | None,
    runtime: Any,
    **options: Any,
) -> None:
    """List the indexed images that show the object in EXAMPLES, and where.

    An example is a crop, or a photograph with --box. Several are taken to show one kind of thing.
    """
    if out and out.resolve().is_relative_to(folder.resolve()):
        raise GosoError(f"{out} is inside the index. Give another --out.")
    corners: Any = [box.replace(",", " ").split() for box in boxes]
    found = goso_models.Index(folder, photos, runtime=runtime).search(examples, boxes=corners, **options)
    if out:
        found.save(out, format, label)
        click.echo(printable(f"Wrote {len(found):,} of {found.images_searched:,} images to {out}."))
    else:
        click.echo(found.encode(format or "table", label), nl=False)
