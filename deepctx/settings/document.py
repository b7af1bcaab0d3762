"""Settings files as JSON5 text: parsing one, and changing one field while keeping comments and layout."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

lazy import json5

from deepctx.util.errors import SettingsError
from deepctx.util.text import truncate_line

MAX_SETTINGS_BYTES = 128 * 1024

# An unterminated string or comment consumes the rest of the text, which keeps the scan linear.
_STRING = r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
_COMMENT = r"//[^\n\r]*+|/\*.*?(?:\*/|\Z)"
_TOKEN = rf"""(?s)(?P<comment>{_COMMENT})|{_STRING}|[{{}}\[\]:,]|[^\s{{}}\[\]:,"'/]+|/"""
_OPENING_BRACKETS = ("{", "[")
_CLOSING_BRACKETS = ("}", "]")


class _Member(NamedTuple):
    name: str
    value_start: int
    value_end: int


def parse_document(text: str, path: Path) -> dict[str, Any]:
    """Parse the JSON5 object in `text`. Raise SettingsError, naming `path`, for anything else."""
    try:
        document = _decode_json5(text)
    except RecursionError:
        raise SettingsError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        problem = str(error).replace("<string>:", "line ").rstrip(".")
        raise SettingsError(f"{path} is not valid JSON5: {truncate_line(problem, 200)}.") from None
    if not isinstance(document, dict):
        raise SettingsError(f"{path} must hold one object, such as {{}}.")
    return document


def set_field(text: str, name: str, value: object) -> str:
    """Return the valid document `text` with the top-level field `name` set. None clears an existing field."""
    newline = "\r\n" if "\r\n" in text else "\n"
    tokens = list(_iter_tokens(text))
    if not tokens:
        if text and not text.endswith("\n"):
            text += newline
        return set_field(f"{text}{{{newline}}}{newline}", name, value)

    encoded_value = json.dumps(value, ensure_ascii=False)
    for member in _iter_members(tokens):
        if member.name.lower() == name.lower():
            return text[: member.value_start] + encoded_value + text[member.value_end :]
    if value is None:
        return text
    return _append_member(text, tokens, f'"{name}": {encoded_value}', newline)


def _append_member(text: str, tokens: list[re.Match[str]], member: str, newline: str) -> str:
    *_, last_token, closing_brace = tokens
    head = text[: last_token.end()]
    if last_token[0] == ",":
        member += ","  # the file's style has trailing commas
    elif last_token[0] != "{":
        head += ","
    indent_match = re.search(r"\n([ \t]+)\Z", text[: tokens[1].start()])
    indent = indent_match[1] if indent_match else "  "
    comments = text[last_token.end() : closing_brace.start()].rstrip()
    return f"{head}{comments}{newline}{indent}{member}{newline}{text[closing_brace.start() :]}"


def _decode_json5(text: str) -> object:
    """Try the standard library first, because importing and running json5 would slow every launch."""
    try:
        return json.loads(text, object_pairs_hook=_reject_duplicates)
    except json.JSONDecodeError:
        pass
    try:
        return json.loads(_convert_to_json(text), object_pairs_hook=_reject_duplicates)
    except json.JSONDecodeError:
        return json5.loads(text, object_pairs_hook=_reject_duplicates)


def _convert_to_json(text: str) -> str:
    """Remove comments and trailing commas, and quote bare keys."""
    tokens = [token[0] for token in _iter_tokens(text)]
    converted = []
    for previous, token, following in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        is_trailing_comma = token == "," and following in _CLOSING_BRACKETS and previous not in _OPENING_BRACKETS
        if following == ":" and token.isidentifier():
            converted.append(f'"{token}"')
        elif not is_trailing_comma:
            converted.append(token)
    return " ".join(converted) or "{}"


def _reject_duplicates(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    members: dict[str, object] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f'"{name}" is given twice in one object')
        members[name] = value
    return members


def _iter_tokens(text: str) -> Iterator[re.Match[str]]:
    """Skip comments, except an unterminated one, which the parser must reject."""
    for token in re.finditer(_TOKEN, text):
        is_unterminated = token[0].startswith("/*") and not token[0].endswith("*/", 2)
        if not token["comment"] or is_unterminated:
            yield token


def _iter_members(tokens: list[re.Match[str]]) -> Iterator[_Member]:
    """Yield the members of the top-level object."""
    depth = 0
    colon_index = None
    for index, token in enumerate(tokens):
        if depth == 1 and token[0] == ":":
            colon_index = index
        elif depth == 1 and colon_index is not None and token[0] in (",", "}"):
            name = tokens[colon_index - 1][0].strip("\"'")
            yield _Member(name, tokens[colon_index + 1].start(), tokens[index - 1].end())
            colon_index = None
        if token[0] in _OPENING_BRACKETS:
            depth += 1
        elif token[0] in _CLOSING_BRACKETS:
            depth -= 1
