"""Filling a template and writing it as one file that needs no other."""

import base64
import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

from goso_bench.errors import GosoError
from goso_bench.files import StrPath, write_bytes
from goso_bench.text_output import percent
lazy from goso_bench.templating import html_environment

_OPENING = b"<!doctype html>\n<!-- A goso-bench report page. -->\n"


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def check_destination(out: StrPath) -> None:
    """A page replaces only an earlier page."""
    if not Path(out).exists():
        return
    if Path(out).is_file():
        with Path(out).open("rb") as file:
            if file.read(len(_OPENING)) in (_OPENING, b""):
                return
    raise GosoError(f"{out} exists and is no page that `report` or `inspect` wrote. Give another --out.")


def check_count(option: str, value: int, most: int) -> None:
    if not 1 <= value <= most:
        raise GosoError(f"{option} is {value}; it must be from 1 to {most}.")


def write_page(out: StrPath, template: str, **values: Any) -> None:
    environment = html_environment("goso_bench.report")
    environment.filters |= {"percent": percent, "thousands": "{:,}".format}
    # The page's content policy lets this one script run, and nothing load.
    script = environment.get_template("sort.js").render()
    environment.globals |= {
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "version": version("goso-bench"),
    }
    write_bytes(out, _OPENING + environment.get_template(template).render(values).encode())
