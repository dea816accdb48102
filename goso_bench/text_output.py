"""Figures as every output spells them, and users' text in terminals and spreadsheets, where it must stay text."""

import csv
import io
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Without the control characters that would steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def percent(fraction: float, decimals: int = 1) -> str:
    return f"{100 * fraction:.{decimals}f}"


def points(difference: float, decimals: int = 1) -> str:
    """A difference of two fractions, in percentage points and with its sign."""
    return f"{100 * difference:+.{decimals}f}"


def officialness(official: bool) -> str:
    return "official" if official else "NOT OFFICIAL"


def aligned(rows: Sequence[Sequence[str]], left_columns: int = 1) -> str:
    """A plain-text table, its first row the header."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if column < left_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]
    return "\n".join([lines[0], "-" * max(map(len, lines)), *lines[1:]])


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode()
