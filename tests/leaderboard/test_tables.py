import csv
import random
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from goso_bench.leaderboard import Bold, escape_latex, render_table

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


@pytest.mark.skipif(not shutil.which("latex"), reason="LaTeX is not installed")
def test_latex_compiles(run, predictions, tmp_path):
    signs = [
        "",
        "[1em]",
        "^^M",
        "λ = 0.1",
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        "K ≤ 5 ≥ 2 ≠ ∞",
        "e\u0301",
        "a\nb",
        "Łódź – ß²",
        Bold("-1.5 ± 2"),
    ]
    for skill, name in enumerate(["[β_1] 100%", r"\end{tabular} & $"]):
        run("submit", predictions(skill, rerank_top_k=5), "--name", name)
    parts = [
        r"\documentclass{article}\usepackage{booktabs}\begin{document}",
        render_table([*ROWS, *([text, text] for text in signs)], "latex"),
        run("leaderboard", "show", "--format", "latex"),
        run("compare", "[β_1] 100%", name, "--format", "latex"),
        r"\end{document}",
    ]
    (tmp_path / "tables.tex").write_text("\n\n".join(parts), encoding="utf-8")
    command = ["latex", "-interaction=batchmode", "-no-shell-escape", "tables.tex"]
    status = subprocess.run(command, cwd=tmp_path, capture_output=True).returncode
    faults = re.findall(rb"(?m)^(?:!|Missing character).*", (tmp_path / "tables.log").read_bytes())
    assert (status, faults) == (0, [])


def test_latex_gets_greek_letters_and_relations_as_mathematics():
    assert escape_latex("λ ≤ Δ, e\u0301") == r"$\lambda$ $\leq$ $\Delta$, é"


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
