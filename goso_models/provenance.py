"""Which photographs a model was trained on, so that it is never scored on them unnoticed."""

import re
from collections.abc import Sequence

from goso_bench.splits.images import Photographs

# COCO and LVIS name a photograph by its id in every year's folder, which outlives re-encoding.
_COCO_NAME = re.compile(r"(?:^|/|COCO_[a-z]+\d{4}_)(\d{12})(?:\.|_jpg\.rf\.)")


def identities(photographs: Photographs, digests: Sequence[str]) -> list[list[str]]:
    """For each photograph, its file's SHA-256 and, if it has one, its COCO id."""
    return [
        [f"sha256:{digest}", *(f"coco:{int(number)}" for number in _COCO_NAME.findall(name))]
        for name, digest in zip(photographs.file_names, digests, strict=True)
    ]


def seen_in_training(
    photographs: Photographs, digests: Sequence[str], trained_on: Sequence[Sequence[str]]
) -> list[str]:
    """The file names of those that are among the identities `trained_on`."""
    seen = {identity for image in trained_on for identity in image}
    pairs = zip(photographs.file_names, identities(photographs, digests), strict=True)
    return [name for name, image in pairs if seen.intersection(image)]
