"""Tables of strings as plain text, Markdown, LaTeX or CSV, in which every cell stays text."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from goso_bench.errors import GosoError, check_choice
from goso_bench.text_output import aligned, csv_bytes, printable

FORMATS = ("table", "markdown", "latex", "csv")

_MARKDOWN = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {sign: f"\\{sign}" for sign in "\\`*_[]|~$#@{}"})
_AUTOLINK = re.compile(r"(?<=www)\.|:(?=\S)", re.IGNORECASE)  # and :emoji:
# Signs of the trade that pdfLaTeX has only in mathematics, where Greek letters go by their names.
_MATHS = {"±": "pm", "×": "times", "≈": "approx", "≠": "neq", "≤": "leq", "≥": "geq", "∞": "infty"} | {
    letter: spelt(unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA"))
    for letters, spelt in (("αβγδεζηθικλμνξπρστυφχψω", str.lower), ("ΓΔΘΛΞΠΣΦΨΩ", str.title))
    for letter in letters
}
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*`"}  # After a row's \\, a [ or * would be read as its argument.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
    }
    | {sign: rf"$\{command}$" for sign, command in _MATHS.items()}
)
_MINUS = re.compile(r"(?<![^\s(\[])-(?=\d)")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


class Bold(str):
    """A cell that Markdown and LaTeX set in bold."""


def render_table(rows: Sequence[Sequence[str]], format: str = "markdown", left_columns: int = 1) -> str:
    """The first row is the header. LaTeX is a `tabular` with booktabs rules."""
    check_choice("The table's format", format, FORMATS)
    if len({len(row) for row in rows}) != 1:
        raise GosoError("A table needs a header, and as many cells in every row.")
    if format == "table":
        return aligned(rows, left_columns)
    if format == "csv":
        # As a number, a signed figure escapes the apostrophe that guards against formulas.
        cells = ([Decimal(cell) if _SIGNED_NUMBER.fullmatch(cell) else printable(cell) for cell in row] for row in rows)
        return csv_bytes(cells).decode().replace("\r\n", "\n").removesuffix("\n")
    sides = ["l" if column < left_columns else "r" for column in range(len(rows[0]))]
    if format == "markdown":
        header, *body = ("| " + " | ".join(map(escape_markdown, row)) + " |" for row in rows)
        return "\n".join([header, "| " + " | ".join("---" if side == "l" else "---:" for side in sides) + " |", *body])
    header, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in rows)
    start = rf"\begin{{tabular}}{{{''.join(sides)}}}"
    return "\n".join([start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def render_text(text: str, format: str) -> str:
    """A paragraph to stand beside a table of that format."""
    return {"markdown": escape_markdown, "latex": escape_latex}.get(format, printable)(text)


def escape_markdown(text: str) -> str:
    escaped = _AUTOLINK.sub(r"\\\g<0>", printable(text).translate(_MARKDOWN))
    return f"**{escaped}**" if isinstance(text, Bold) else escaped


def escape_latex(text: str) -> str:
    plain = _MINUS.sub("−", printable(unicodedata.normalize("NFC", text)))  # pdfLaTeX has no combining accents.
    escaped = re.sub("-(?=-)", "-{}", plain.translate(_LATEX))
    return rf"\textbf{{{escaped}}}" if isinstance(text, Bold) else escaped
