"""Decoding a photograph into the frame that its boxes were drawn in."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from PIL import ExifTags, Image, UnidentifiedImageError

from goso_bench.errors import GosoError

ExifRule = Literal["apply", "ignore"]
Size = tuple[int, int]

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_QUARTER_TURNS = (5, 6, 7, 8)
# What each EXIF orientation asks of a viewer.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(content: bytes, name: str, size: Size | None = None, exif: ExifRule | None = "ignore") -> Image.Image:
    """RGB pixels of the recorded `size`, which tells whether an EXIF rotation applies. Where it cannot, `exif` does."""
    with _opened(content, name) as image:
        return _decoded(image, name, size, exif)


def decode_reduced(content: bytes, name: str, least_side: int) -> tuple[Image.Image, Size]:
    """As a viewer shows it, with its full size. A large JPEG is decoded at a fraction of that, which is far quicker."""
    with _opened(content, name) as image:
        stored = image.size
        image.draft(None, (least_side, least_side))
        if image.size == stored:
            upright = _decoded(image, name, None, "apply")
            return upright, upright.size
        turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return _decoded(image, name, None, "apply"), stored[::-1] if turned else stored


def measure(content: bytes, name: str, exif: ExifRule | None) -> Size:
    """The size of an image whose record has none."""
    return decode(content, name, None, exif).size


def encode_losslessly(image: Image.Image) -> bytes:
    content = io.BytesIO()
    image.info = {}  # The photograph's EXIF and colour profile are not the crop's.
    image.save(content, "PNG", compress_level=1, compress_type=zlib.Z_RLE)  # a fifth smaller, and as quick
    return content.getvalue()


def _decoded(image: Image.Image, name: str, size: Size | None, exif: ExifRule | None) -> Image.Image:
    if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _TURNS:
        image = _as_stored(image, orientation)
        if _needs_turning(image, orientation, name, size, exif):
            image = image.transpose(_TURNS[orientation])
    if size and image.size != size:
        raise GosoError(
            f"The image {name} is {image.width}×{image.height}, but its record says {size[0]}×{size[1]}, "
            "so its boxes would miss their objects. Use the image that was annotated, or correct the record."
        )
    if image.mode == "F":  # Pillow would turn values from 0 to 1 into black.
        raise GosoError(f"The image {name} has floating-point pixels, which fix no range. Save it with 8 or 16 bits.")
    image.load()
    if image.mode.startswith("I"):  # Pillow would clip 16-bit greys to white.
        image = image.convert("I").point(lambda value: value / 256)
    return image if image.mode == "RGB" else image.convert("RGB")


def _as_stored(image: Image.Image, orientation: int) -> Image.Image:
    """Without the tag, which would make a model's own preprocessing turn the image again."""
    # Pillow turns a TIFF as it loads it.
    undo = _TURNS[{6: 8, 8: 6}.get(orientation, orientation)]
    stored = image.transpose(undo) if image.format == "TIFF" else image.copy()
    stored.info = {}
    return stored


def _needs_turning(image: Image.Image, orientation: int, name: str, size: Size | None, exif: ExifRule | None) -> bool:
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
    except Image.DecompressionBombError as error:
        raise GosoError(f"The image {name} is too large. {error} Scale it down.") from None
    except GosoError:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise GosoError(f"The image {name} cannot be decoded ({error}). Replace the file.") from None
