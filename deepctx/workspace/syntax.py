"""Finding a syntax error that a change has introduced."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import NamedTuple
lazy import ast
lazy import json
lazy import tomllib

lazy import tree_sitter
lazy import tree_sitter_bash
lazy import tree_sitter_go
lazy import tree_sitter_java
lazy import tree_sitter_javascript
lazy import tree_sitter_rust
lazy import tree_sitter_typescript

from deepctx.util.text import truncate_line

MAX_CHECKED_CHARS = 512 * 1024  # the parsers hold the GIL
_MAX_QUOTED_CHARS = 120
_JSON_COMMENT = re.compile(r"(?m)(?:^|\s)/[/*]")


class _ParseError(NamedTuple):
    line_number: int
    message: str


def find_new_syntax_error(name: str, old_text: str | None, new_text: str) -> str | None:
    """Describe the first syntax error of `new_text`, unless `old_text` has one too or the language is unknown.

    A parser may reject a valid dialect or version, so an error counts only in a file that it accepted before.
    """
    parse = _PARSERS_BY_SUFFIX.get(PurePath(name).suffix.lower())
    if parse is None or max(len(new_text), len(old_text or "")) > MAX_CHECKED_CHARS:
        return None
    try:
        error = parse(new_text)
        if error is None or (old_text is not None and parse(old_text)):
            return None
    except RecursionError, MemoryError, ValueError:  # a limit of the parser, not an error in the text
        return None
    line = "".join(new_text.split("\n")[error.line_number - 1 : error.line_number])
    description = f"Syntax error at {name}:{error.line_number}, {error.message}"
    return f"{description}: {truncate_line(line, _MAX_QUOTED_CHARS)}".removesuffix(": ")


def _parse_python(text: str) -> _ParseError | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError as error:
        return _ParseError(error.lineno or 1, error.msg)
    return None


def _parse_json(text: str) -> _ParseError | None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        if text.strip() and not _JSON_COMMENT.search(text):  # files such as tsconfig.json allow comments
            return _ParseError(error.lineno, error.msg)
    return None


def _parse_toml(text: str) -> _ParseError | None:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        return _ParseError(error.lineno, error.msg)
    return None


def _parse_with_grammar(load_grammar: Callable[[], object], text: str) -> _ParseError | None:
    data = text.encode()
    node = tree_sitter.Parser(tree_sitter.Language(load_grammar())).parse(data).root_node
    if not node.has_error:
        return None
    while invalid_children := [child for child in node.children if child.has_error]:
        node = invalid_children[0]
    message = f"missing {node.type}" if node.is_missing else "at or after"
    return _ParseError(data.count(b"\n", 0, min(node.start_byte, len(data) - 1)) + 1, message)


# The lambdas keep each grammar's import lazy.
_parse_javascript = partial(_parse_with_grammar, lambda: tree_sitter_javascript.language())
_PARSERS_BY_SUFFIX: frozendict[str, Callable[[str], _ParseError | None]] = frozendict(
    {
        **dict.fromkeys([".py", ".pyi"], _parse_python),
        ".json": _parse_json,
        ".toml": _parse_toml,
        **dict.fromkeys([".js", ".jsx", ".mjs", ".cjs"], _parse_javascript),
        ".ts": partial(_parse_with_grammar, lambda: tree_sitter_typescript.language_typescript()),
        ".tsx": partial(_parse_with_grammar, lambda: tree_sitter_typescript.language_tsx()),
        ".go": partial(_parse_with_grammar, lambda: tree_sitter_go.language()),
        ".rs": partial(_parse_with_grammar, lambda: tree_sitter_rust.language()),
        ".java": partial(_parse_with_grammar, lambda: tree_sitter_java.language()),
        ".sh": partial(_parse_with_grammar, lambda: tree_sitter_bash.language()),
    }
)
