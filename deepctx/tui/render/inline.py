"""Inline Markdown: emphasis, code spans and links within one line."""

import re
from functools import cache, lru_cache

lazy from markdown_it import MarkdownIt
lazy from markdown_it.rules_inline import StateInline

from deepctx.tui.render.rows import Span, Spans, escape_text, join_spans

_POSSIBLE_MARKUP = re.compile(r"[*`\[\\]|~~|<\w+:|&#?\w+;|(?<!\w)_")
_ARITHMETIC_OPERATOR = re.compile(r"(?<=[A-Za-z0-9])\*\*?(?=[A-Za-z0-9])")
_TAG_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline accent"}
_OPENING_TAG = 1  # values of `Token.nesting`
_CLOSING_TAG = -1


@lru_cache(512)
def parse_inline(text: str, style: str = "") -> Spans:
    """Convert one line of Markdown to spans on top of the base `style`. A link is followed by its URL."""
    return _parse_spans(text, style)


def parse_partial_inline(text: str, style: str = "") -> Spans:
    """Parse a line that is still streaming. Open code and bold spans are closed, so their delimiters never flicker."""
    if text.count("`") % 2:
        text = text.removesuffix("`") if text.endswith("`") else f"{text}`"
    if text.count("**") % 2:
        text = text.rstrip("* ")
        if text.count("**") % 2:
            text += "**"
    return _parse_spans(text, style)


@cache
def _get_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
    parser.inline.ruler.before("emphasis", "arithmetic", _parse_arithmetic_operator)
    return parser


def _parse_arithmetic_operator(state: StateInline, is_validation_only: bool) -> bool:
    """Keep asterisks inside a word as text. CommonMark would display 2*3*4 as 234."""
    match = _ARITHMETIC_OPERATOR.match(state.src, state.pos, state.posMax)
    if match is None:
        return False
    if not is_validation_only:
        state.pending += match[0]
    state.pos = match.end()
    return True


def _parse_spans(text: str, base_style: str) -> Spans:
    if not _POSSIBLE_MARKUP.search(text):
        return ((text, base_style),)
    spans: list[Span] = []
    style_stack = [base_style]
    link_url = ""
    link_start = 0  # index in `spans`
    for token in _get_parser().parseInline(text)[0].children or ():
        style = style_stack[-1]
        if token.markup == "__":  # in a coding agent's reply this is __init__.py, not bold text
            spans.append(("__", style))
        elif token.nesting == _OPENING_TAG:
            style_stack.append(f"{style} {_TAG_STYLES[token.tag]}")
            if token.tag == "a":
                link_url = str(token.attrs["href"])
                link_start = len(spans)
        elif token.nesting == _CLOSING_TAG:
            style_stack.pop()
            is_labeled_link = token.tag == "a" and token.info != "auto"
            if is_labeled_link and link_url and link_url != join_spans(spans[link_start:]):
                spans.append((f" ({link_url})", "muted"))
        elif token.type == "code_inline":
            spans.append((token.content, f"{style} teal"))
        elif token.type == "image":
            spans.append((f"[image: {token.content or token.attrs['src']}]", "muted"))
        elif token.content:
            # An HTML entity can decode to a control character.
            spans.append((re.sub("[\n\t]", " ", escape_text(token.content)), style))
    return tuple(spans)
