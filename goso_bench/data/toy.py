"""The toy benchmark: coloured shapes at many scales, among clutter."""

import colorsys
import io
import math
import random
from dataclasses import dataclass
from pathlib import PurePosixPath

import msgspec
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 224, 168
IMAGE_IDS = {"test": range(1, 161), "train": range(1001, 1301)}

_HUES = {"red": 0.0, "yellow": 0.15, "green": 0.35, "blue": 0.62}
# Corners, and how deep every second one is pulled in.
_SHAPES = {"triangle": (3, 1.0), "disc": (24, 1.0), "star": (10, 0.45)}
CLASSES = [(colour, shape) for colour in _HUES for shape in _SHAPES]

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class _Shape:
    category_id: int
    points: Points
    colour: tuple[int, ...]


def annotations(part: str) -> bytes:
    """The COCO-format file of the `test` or the `train` part."""
    images, boxes = [], []
    for image_id in IMAGE_IDS[part]:
        images.append({"id": image_id, "file_name": f"{part}/{image_id}.png", "width": WIDTH, "height": HEIGHT})
        for shape in _shapes(image_id):
            xs, ys = zip(*shape.points, strict=True)
            boxes.append(
                {
                    "image_id": image_id,
                    "category_id": shape.category_id,
                    "bbox": [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)],
                    "segmentation": [[value for point in shape.points for value in point]],
                }
            )
    categories = [{"id": number, "name": " ".join(name)} for number, name in enumerate(CLASSES, 1)]
    return msgspec.json.encode({"images": images, "annotations": boxes, "categories": categories})


def draw(path: str) -> bytes:
    image_id = int(PurePosixPath(path).stem)
    # Only `random()` is promised to give the same values in every Python version.
    chance = random.Random(-image_id - 10**6).random
    image = Image.new("RGB", (WIDTH, HEIGHT), _colour(chance(), 0.15 * chance(), 0.3 + 0.5 * chance()))
    canvas = ImageDraw.Draw(image)
    for _ in range(12):
        line = [(WIDTH * chance(), HEIGHT * chance()) for _ in range(2)]
        canvas.line(line, _colour(chance(), 0.7 * chance(), 0.3 + 0.7 * chance()), 1 + int(5 * chance()))
    for shape in _shapes(image_id):
        canvas.polygon(shape.points, shape.colour, "black")
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=1)
    return content.getvalue()


def _shapes(image_id: int) -> list[_Shape]:
    """Largest first, so that none hides a smaller one."""
    chance = random.Random(image_id).random
    shapes = []
    for radius in sorted((8 * 9 ** chance() for _ in range(1 + int(3 * chance()))), reverse=True):
        number = int(len(CLASSES) * chance())
        colour, shape = CLASSES[number]
        corners, depth = _SHAPES[shape]
        x, y = (radius + (side - 2 * radius) * chance() for side in (WIDTH, HEIGHT))
        turn = math.tau * chance()
        points = []
        for corner in range(corners):
            angle, reach = turn + math.tau * corner / corners, radius * (depth if corner % 2 else 1)
            points.append((round(x + reach * math.cos(angle), 1), round(y + reach * math.sin(angle), 1)))
        fill = _colour(_HUES[colour] + 0.06 * (chance() - 0.5), 0.7 + 0.3 * chance(), 0.7 + 0.3 * chance())
        shapes.append(_Shape(number + 1, points, fill))
    return shapes


def _colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))
