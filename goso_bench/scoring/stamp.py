"""What our writer stores in a predictions file's metadata, so that a file for another split cannot pass."""

import msgspec

from goso_bench.errors import GosoError
from goso_bench.scoring.description import Description
from goso_bench.scoring.sources import Source
from goso_bench.splits.split import Split
from goso_bench.versioned import decode_versioned

METADATA_KEY = b"goso_bench"
FORMAT_VERSION = 1


class Stamp(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    split: str
    fingerprint: str
    gallery_ids: list[int]
    description: Description | None = None

    def check(self, split: Split, origin: str) -> None:
        if self.fingerprint != split.fingerprint:
            raise GosoError(
                f"{origin} was written for the split {self.split} ({self.fingerprint[:12]}), not for {split}. "
                "Give that split with --split."
            )
        if self.gallery_ids != split.gallery_ids.tolist():
            raise GosoError(
                f"{origin} lists other gallery images than {split}, or lists them in another order. "
                "Write each row's scores in ascending image_id."
            )


def stamp_metadata(split: Split, description: Description | None) -> dict[bytes, bytes]:
    stamp = Stamp(
        split=split.name, fingerprint=split.fingerprint, gallery_ids=split.gallery_ids.tolist(), description=description
    )
    return {METADATA_KEY: msgspec.json.encode(stamp)}


def read_stamp(source: Source) -> Stamp | None:
    if METADATA_KEY not in source.metadata:
        return None
    return decode_versioned(source.metadata[METADATA_KEY], Stamp, FORMAT_VERSION, f"The metadata of {source.origin}")
