"""What the pages point at exists."""

import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.documentation.pages import PAGES, PROJECT, tokens_of


def inline_tokens(page):
    return [child for token in tokens_of(page) for child in token.children or []]


def anchors(page):
    """As GitHub makes them of headings."""
    seen = Counter()
    for opening, heading in pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def links(page):
    """The file and the anchor of each relative link or picture."""
    for token in inline_tokens(page):
        address = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        if (address.path or address.fragment) and not address.scheme:
            target = (PROJECT / page).parent / unquote(address.path) if address.path else PROJECT / page
            yield target.resolve(), unquote(address.fragment)


@pytest.mark.parametrize("page", PAGES)
def test_links_anchors_and_source_paths_resolve(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]
    code = [token.content for token in inline_tokens(page) if token.type == "code_inline"]
    sources = [text for text in code if re.fullmatch(r"(goso_bench|goso_models|tests|benchmarks)/[a-z0-9_/.]+", text)]
    assert broken + [path for path in sources if not (PROJECT / path).exists()] == []


def test_the_readme_leads_to_every_page_of_the_manual():
    assert set((PROJECT / "docs").resolve().glob("*.md")) <= {target for target, _ in links("README.md")}
