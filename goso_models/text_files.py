"""Reading the TOML and JSON files that users write or keep, each within a limit."""

import re
import tomllib
from pathlib import Path
from typing import Any

from goso_bench.errors import GosoError
from goso_bench.versioned import decode_versioned

MAX_TOML_BYTES, MAX_JSON_BYTES, MAX_KEY_PARTS = 1 << 20, 16 << 20, 16

_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# tomllib's time and memory grow with the square of a key's parts. This search starts only where a key can.
_DEEP_KEY = re.compile(rf"(?<![^\s\[{{,])(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_KEY_PARTS}}}")


def read_toml(path: Path) -> dict[str, Any]:
    text = _read_text(path, MAX_TOML_BYTES)
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise GosoError(f"{path} has a dotted key of more than {MAX_KEY_PARTS} parts in line {line}. Shorten it.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Quoted, since the fault may be a character that cannot be seen.
        place = re.search(r"at line (\d+)", str(error))
        quoted = ": " + repr(text.split("\n")[int(place[1]) - 1][:80]) if place else ""
        raise GosoError(f"{path} is not valid TOML: {error}{quoted}.") from None


def read_json[Stored](path: Path, shape: type[Stored], newest_version: int, most_bytes: int = MAX_JSON_BYTES) -> Stored:
    return decode_versioned(_read_text(path, most_bytes).encode(), shape, newest_version, path)


def _read_text(path: Path, most_bytes: int) -> str:
    if path.stat().st_size > most_bytes:
        raise GosoError(f"{path} is larger than such a file may be ({most_bytes >> 20:,} MiB).")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise GosoError(f"{path} is not in UTF-8. Save it in that encoding.") from None
