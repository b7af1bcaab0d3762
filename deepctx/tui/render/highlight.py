"""Syntax highlighting with Pygments, in the palette's color names."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

lazy from pygments.lexer import Lexer
lazy from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
lazy from pygments.util import ClassNotFound

from deepctx.tui.render.rows import Span, Spans

# Larger code is not highlighted, because lexers do not run in linear time on all input.
_MAX_CODE_CHARS = 100_000
_MAX_LINE_CHARS = 1_000

_TOKEN_STYLES = {
    "Comment": "italic muted",
    "Comment.Preproc": "pink",
    "Generic.Deleted": "error",
    "Generic.Heading": "bold",
    "Generic.Inserted": "success",
    "Generic.Output": "muted",
    "Generic.Prompt": "accent",
    "Generic.Subheading": "accent",
    "Keyword": "violet",
    "Keyword.Constant": "orange",
    "Keyword.Type": "teal",
    "Literal.Number": "orange",
    "Literal.String": "success",
    "Literal.String.Escape": "orange",
    "Literal.String.Interpol": "orange",
    "Name.Attribute": "warning",
    "Name.Builtin": "teal",
    "Name.Class": "warning",
    "Name.Constant": "orange",
    "Name.Decorator": "pink",
    "Name.Exception": "warning",
    "Name.Function": "accent",
    "Name.Tag": "accent",
    "Name.Variable": "pink",
    "Operator.Word": "violet",
}


def highlight_line(line: str, language: str) -> Spans:
    """Highlight `line` in isolation. A string or comment that began on an earlier line is not recognized."""
    return _highlight_code([line], language)[0]


@lru_cache(32)
def highlight_lines(lines: tuple[str, ...], language: str) -> list[Spans]:
    """Highlight `lines` as one piece of code. `language` is a name or a file extension; an unknown one is plain."""
    return _highlight_code(lines, language)


def _highlight_code(lines: Sequence[str], language: str) -> list[Spans]:
    code = "\n".join(lines) + "\n"
    is_too_large = len(code) > _MAX_CODE_CHARS or any(len(line) > _MAX_LINE_CHARS for line in lines)
    if language and not is_too_large and (lexer := _find_lexer(language)):
        tokens = list(lexer.get_tokens(code))
        if "".join(text for _, text in tokens) == code:  # some lexers drop text
            return _split_tokens_into_lines(tokens)[: len(lines)]
    return [((line, ""),) for line in lines]


@lru_cache(64)
def _find_lexer(language: str) -> Lexer | None:
    with suppress(ClassNotFound):
        return get_lexer_by_name(language, stripnl=False)
    with suppress(ClassNotFound):  # an extension such as "yml" or "h"
        return get_lexer_for_filename(f"file.{language}", stripnl=False)
    return None


@lru_cache(256)
def _get_token_style(token_type: tuple[str, ...]) -> str:
    """Return the style of `token_type` or of its nearest parent type that has one."""
    if not token_type:
        return ""
    return _TOKEN_STYLES.get(".".join(token_type)) or _get_token_style(token_type[:-1])


def _split_tokens_into_lines(tokens: Iterable[tuple[tuple[str, ...], str]]) -> list[Spans]:
    lines: list[list[Span]] = [[]]
    for token_type, text in tokens:
        style = _get_token_style(token_type)
        for part_index, part in enumerate(text.split("\n")):
            if part_index > 0:
                lines.append([])
            _append_span(lines[-1], part, style)
    return [tuple(spans) for spans in lines]


def _append_span(spans: list[Span], text: str, style: str) -> None:
    """Merge `text` into the last span if the style is the same, because fewer spans paint faster."""
    if spans:
        last_text, last_style = spans[-1]
        if last_style == style:
            spans[-1] = (last_text + text, style)
            return
    if text:
        spans.append((text, style))
