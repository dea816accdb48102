"""Where in a photograph a query matched."""

import numpy as np
from scipy import ndimage

from goso_bench.arrays import Floats, Ints

Box = tuple[int, int, int, int]  # x0, y0, x1, y1, in pixels of the image as a viewer shows it

# A patch is part of the match if its region's cosine is at least this far from the image's lowest to its highest.
_LEVEL = 0.8


def matched_box(cosines: Floats, cells: Ints, size: tuple[int, int]) -> Box:
    """Around the connected patches that hold most of the best region. `cells` is each patch's region."""
    heat = cosines[cells]
    parts, _ = ndimage.label(heat >= heat.max() - (1 - _LEVEL) * np.ptp(heat))
    down, across = np.nonzero(parts == np.bincount(parts[heat == heat.max()]).argmax())
    (width, height), (rows, columns) = size, cells.shape
    return (
        int(across.min()) * width // columns,
        int(down.min()) * height // rows,
        -(-(int(across.max()) + 1) * width // columns),
        -(-(int(down.max()) + 1) * height // rows),
    )
