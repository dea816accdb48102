"""What a search found, and its forms: a table, JSON, CSV, COCO labels and a contact sheet."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from PIL import Image

from goso_bench.errors import GosoError, check_choice
from goso_bench.files import StrPath, write_bytes
from goso_bench.text_output import aligned, csv_bytes, printable
from goso_bench.versioned import encode_json
from goso_models.search.locating import Box
from goso_models.search.photos import IMAGE_SUFFIXES
lazy from goso_models.search.sheet import contact_sheet

FORMAT_VERSION = 1
Format = Literal["table", "json", "csv", "html", "coco"]
_FORMAT_OF_SUFFIX: dict[str, Format] = {
    ".txt": "table",
    ".json": "json",
    ".csv": "csv",
    ".html": "html",
    ".htm": "html",
}


class Match(msgspec.Struct, frozen=True):
    file: str  # within the folder of photographs
    score: float
    probability: float | None  # from a calibrated run only
    box: Box
    width: int
    height: int


@dataclass(frozen=True, repr=False)
class Matches:
    """A sequence of `Match`, best first. `print` it for a table."""

    matches: list[Match]
    photos: Path
    images_searched: int
    examples: list[Image.Image] = field(compare=False)

    def __len__(self) -> int:
        return len(self.matches)

    def __getitem__(self, index: Any) -> Any:
        return self.matches[index]

    def __repr__(self) -> str:
        if not self.matches:
            return f"None of the {self.images_searched:,} images is probable enough."
        probable = self.matches[0].probability is not None
        rows = [["file", "probability" if probable else "score", "box"]]
        for match in self.matches:
            figure = match.score if match.probability is None else match.probability
            rows.append([match.file, f"{figure:.3f}", ",".join(map(str, match.box))])
        counts = f"{len(self):,} of the {self.images_searched:,} images"
        return f"{aligned(rows)}\n\n{counts} under {printable(str(self.photos))}"

    def encode(self, format: Format, label: str = "object") -> bytes:
        """`label` names the class in COCO labels."""
        check_choice("The format", format, get_args(Format))
        if format == "json":
            about = {
                "format_version": FORMAT_VERSION,
                "photos": str(self.photos),
                "images_searched": self.images_searched,
            }
            return encode_json(about | {"matches": self.matches})
        if format == "csv":
            rows = [
                (each.file, each.score, each.probability, *each.box, each.width, each.height) for each in self.matches
            ]
            return csv_bytes([("file", "score", "probability", "x0", "y0", "x1", "y1", "width", "height"), *rows])
        if format == "html":
            return contact_sheet(self)
        return encode_json(self._coco(label)) if format == "coco" else f"{self}\n".encode()

    def save(self, path: StrPath, format: Format | None = None, label: str = "object") -> None:
        """Without a `format`, the file's suffix tells it."""
        write_bytes(path, self.encode(format_for(Path(path), format), label))

    def _coco(self, label: str) -> dict[str, object]:
        images, annotations = [], []
        for number, match in enumerate(self.matches, 1):
            x0, y0, x1, y1 = match.box
            images.append({"id": number, "file_name": match.file, "width": match.width, "height": match.height})
            annotations.append(
                {"id": number, "image_id": number, "category_id": 1, "iscrowd": 0}
                | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
                | {"score": match.score if match.probability is None else match.probability}
            )
        return {
            "info": {"description": "Model-labelled by goso-models search", "format_version": FORMAT_VERSION},
            "licenses": [],
            "images": images,
            "annotations": annotations,
            "categories": [{"id": 1, "name": label}],
        }


def format_for(path: Path, format: Format | None) -> Format:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        raise GosoError(f"{path} is an image's name, and results are text. Give another --out.")
    if chosen := format or _FORMAT_OF_SUFFIX.get(path.suffix.lower()):
        return chosen
    raise GosoError(f"The name {path} does not tell the format. Give --format, or end it in .json, .csv or .html.")
