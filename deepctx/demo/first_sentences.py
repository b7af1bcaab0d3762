"""The sentence with which a source file or a README describes itself."""

import re

from deepctx.demo.source_analysis import SourcePage
from deepctx.util.text import truncate_line

_MAX_HEADER_LINES = 60
_MAX_SENTENCE_CHARS = 130
_COMMENT_PREFIX = re.compile(r"""\s*(?:r?\"\"\"|'''|/\*+!?|//[/!]?|#(?= |$)|--(?= )|\*(?!/))""")
_COMMENT_DECORATION = re.compile(r"""\"\"\"|'''|\*/|^#!.*|[-=~*^#]{3,}""")
_BOILERPLATE = re.compile(
    r"copyright|licen[cs]e|spdx|warrant|\(c\)|©|-\*-|eslint|pylint|noqa|mypy:|ruff:|go:build|frozen_string|^@|^<",
    re.IGNORECASE,
)
_LINK_TARGET = r"(?:\([^)\n]*\)|\[[^\]\n]*\])"


def extract_header_sentence(page: SourcePage) -> str:
    """Return the first sentence of the file's opening comment that is not a licence or a tool directive."""
    if page.first_line_number != 1:
        return ""
    return _find_first_sentence(_extract_header_comment(page.lines), min_word_count=3)


def extract_readme_sentence(page: SourcePage) -> str:
    """Return the first sentence of a README's prose, without Markdown or HTML."""
    text = "\n".join(page.lines)
    text = re.sub(r"(?s)```.*?```|<!--.*?-->", "", text)
    text = re.sub(rf"!\[[^\]\n]*\]{_LINK_TARGET}|<[^>\n]*>", "", text)  # images and tags
    text = re.sub(r"\*|\b_|_\b", "", text)  # emphasis
    text = re.sub(rf"\[([^\]\n]*)\]{_LINK_TARGET}", r"\1", text)
    text = re.sub(r"(?m)^(?:#.*|.*\n[-=]{3,})$", "", text)  # headings
    paragraphs = (paragraph.strip("> \n") for paragraph in re.split(r"\n\s*\n", text))
    prose = "\n\n".join(paragraph for paragraph in paragraphs if paragraph[:1].isalpha())
    return _find_first_sentence(prose, min_word_count=5)


def _extract_header_comment(lines: list[str]) -> str:
    """Return the text of the comments and docstrings above the first line of code."""
    text_lines = []
    is_in_docstring = False
    for line in lines[:_MAX_HEADER_LINES]:
        prefix = _COMMENT_PREFIX.match(line)
        is_comment = prefix or is_in_docstring or line.startswith("#!") or line.strip() in ("", "*/")
        if not is_comment:
            break
        quote_count = line.count('"""') + line.count("'''")
        if quote_count % 2:
            is_in_docstring = not is_in_docstring
        text = line[prefix.end() :] if prefix else line
        text_lines.append(_COMMENT_DECORATION.sub("", text).strip())
    return "\n".join(text_lines)


def _find_first_sentence(text: str, min_word_count: int) -> str:
    for paragraph in re.split(r"\n\s*\n", text):
        joined = " ".join(paragraph.split())
        is_list = re.search(r"(?m)^\s*[-+] ", paragraph) or joined.endswith(":")
        word_count = len(re.findall(r"[^\W\d]{2,}", joined))
        if not is_list and word_count >= min_word_count and not _BOILERPLATE.search(joined):
            sentences = re.split(r"(?<=[\w)`]{2}[.!?])\s+(?=[A-Z`])", joined)
            return truncate_line(sentences[0], _MAX_SENTENCE_CHARS)
    return ""
