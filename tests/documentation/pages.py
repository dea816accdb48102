"""The project's Markdown pages, as a parser reads them."""

import shlex
from functools import cache
from itertools import groupby
from pathlib import Path

from markdown_it import MarkdownIt

PROJECT = Path(__file__).parents[2]
PAGES = sorted(
    path.relative_to(PROJECT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", ".github/*.md")
    for path in PROJECT.glob(pattern)
)


def text_of(page):
    return (PROJECT / page).read_text(encoding="utf-8")


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(text_of(page))


def blocks_of(page):
    """Each code block's language, which is empty for an indented one, and its text."""
    return [(token.info.strip(), token.content) for token in tokens_of(page) if token.type in ("fence", "code_block")]


def commands_of(block):
    """Each command of a shell block, in a standard spelling and without comments."""
    for line in block.replace("\\\n", " ").splitlines():
        for is_joint, words in groupby(shlex.split(line, comments=True), lambda word: word in ("&&", "|")):
            if not is_joint:
                yield shlex.join(words)
