"""JSON that users keep, and that therefore carries a format version."""

import msgspec

from goso_bench.errors import GosoError


class _Header(msgspec.Struct):
    format_version: int = 1


def encode_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def decode_versioned[Stored](content: bytes, shape: type[Stored], newest: int, origin: object) -> Stored:
    try:
        version = msgspec.json.decode(content, type=_Header).format_version
        if version > newest:
            raise GosoError(
                f"{origin} has format version {version}; this release reads up to {newest}. Upgrade goso-bench."
            )
        return msgspec.json.decode(content, type=shape)
    except RecursionError:
        raise GosoError(f"{origin} is damaged: its JSON is nested too deeply.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise GosoError(f"{origin} is damaged: {error}.") from None
