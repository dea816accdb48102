"""Decoding a photograph into the frame that its boxes were drawn in."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from goso_bench.errors import GosoError

ExifRule = Literal["apply", "ignore"]
Size = tuple[int, int]

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_QUARTER_TURNS = (5, 6, 7, 8)


def decode(content: bytes, name: str, size: Size | None = None, exif: ExifRule | None = "ignore") -> Image.Image:
    """RGB pixels of the recorded `size`, which tells whether an EXIF rotation applies. Where it cannot, `exif` does."""
    with _opened(content, name) as image:
        if _needs_turning(image, name, size, exif):
            ImageOps.exif_transpose(image, in_place=True)
        if size and image.size != size:
            raise GosoError(
                f"The image {name} is {image.width}×{image.height}, but its record says {size[0]}×{size[1]}, "
                "so its boxes would miss their objects. Use the image that was annotated, or correct the record."
            )
        image.load()
        if image.mode.startswith("I;16"):  # Pillow would clip these to white.
            image = image.convert("I").point(lambda value: value / 256)
        return image if image.mode == "RGB" else image.convert("RGB")


def measure(content: bytes, name: str, exif: ExifRule | None) -> Size:
    """The size of an image whose record has none."""
    return decode(content, name, None, exif).size


def encode_losslessly(image: Image.Image) -> bytes:
    content = io.BytesIO()
    image.info = {}  # The photograph's EXIF and colour profile are not the crop's.
    image.save(content, "PNG", compress_level=1)
    return content.getvalue()


def _needs_turning(image: Image.Image, name: str, size: Size | None, exif: ExifRule | None) -> bool:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    if orientation not in range(2, 9):
        return False
    if size and orientation in _QUARTER_TURNS and size[0] != size[1]:
        return image.size != size
    if exif is None:
        raise GosoError(
            f"The image {name} has an EXIF rotation, and its record does not tell whether the boxes were drawn "
            "before or after it. Build with --exif apply (drawn on the image as viewers show it) or --exif ignore."
        )
    return exif == "apply"


@contextmanager
def _opened(content: bytes, name: str) -> Iterator[Image.Image]:
    try:
        yield Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        raise GosoError(f"The image {name} is none of {', '.join(_FORMATS)}. Replace the file.") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise GosoError(f"The image {name} cannot be decoded ({error}). Replace the file.") from None
