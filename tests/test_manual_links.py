"""Every relative link in the manual names a file that exists and, if it has an anchor, a heading in that file."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def list_relative_links(page):
    inline_tokens = [child for token in parse_page(page) for child in token.children or ()]
    links = [token.attrs.get("href") or token.attrs.get("src") for token in inline_tokens]
    return [link for link in links if link and "://" not in link]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    tokens = parse_page(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / (path or page.name)
    return target.exists() and (not anchor or anchor in list_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert [link for link in list_relative_links(page) if not is_valid_link(page, link)] == []
