import csv
import random
import re

from markdown_it import MarkdownIt

from goso_bench.leaderboard import Bold, render_table

PIECES = [
    *"\\`*_[]()|~$#@{}<>&!%^\"'=+-:; a1é",
    "**",
    "&lt;",
    "<b>",
    "[x](y)",
    "--",
    r"\input",
    "www.a.org",
    "http://a",
]
_random = random.Random(0)
TEXTS = ["".join(_random.choices(PIECES, k=6)).strip() or "a" for _ in range(400)]
ROWS = [["name", "score"], *([text, "-1.5"] for text in TEXTS)]


def test_a_markdown_parser_reads_back_plain_text():
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(render_table(ROWS, "markdown"))
    cells = [[(child.type, child.content) for child in token.children] for token in tokens if token.type == "inline"]
    assert cells == [[("text", cell)] for row in ROWS for cell in row]


def test_latex_has_no_command_or_special_character_of_the_users():
    ours = r"\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\\[&%$#_{}]|\$-\$|\{[\[\]*`]?\}"
    lines = render_table(ROWS, "latex").splitlines()[4:-2]
    assert len(lines) == len(TEXTS)
    for line in lines:
        assert not line.startswith(("[", "*"))
        assert re.fullmatch(r"[^\\&%$#_{}~^<>|]* & 1\.5 \\\\", re.sub(ours, "", line))


def test_csv_keeps_numbers_and_defuses_formulas():
    rows = list(csv.reader(render_table(ROWS, "csv").splitlines()))[1:]
    assert rows == [[f"'{text}" if text[0] in "=+-@" else text, "-1.5"] for text in TEXTS]


def test_layout_bold_and_line_breaks():
    rows = [["a", "b"], ["x\ny", Bold("1.0 ± 0.1")]]
    assert render_table(rows, "markdown") == "| a | b |\n| --- | ---: |\n| x\\\\ny | **1.0 ± 0.1** |"
    assert render_table(rows, "latex").splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a & b \\",
        r"\midrule",
        r"x\textbackslash{}ny & \textbf{1.0 $\pm$ 0.1} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
