"""Translates glob patterns to regular expressions."""

import fnmatch
import re
from collections.abc import Iterable

from deepctx.util.errors import DeepctxError

MAX_BRACE_EXPANSIONS = 1000

_INNERMOST_BRACES = re.compile(r"\{([^{}]*)\}")
_BRACKETS_OR_CHARACTER = re.compile(r"\[[^\]]+\]|.", re.DOTALL)


def expand_braces(patterns: Iterable[str]) -> list[str]:
    """Return the alternatives of each `{a,b}`. Raise DeepctxError if there are more than `MAX_BRACE_EXPANSIONS`."""
    pending = list(patterns)
    expanded: list[str] = []
    while pending:
        if len(pending) + len(expanded) > MAX_BRACE_EXPANSIONS:
            raise DeepctxError(f"The braces in the pattern expand to over {MAX_BRACE_EXPANSIONS:,} alternatives.")
        pattern = pending.pop()
        if braces := _INNERMOST_BRACES.search(pattern):
            pending += [pattern[: braces.start()] + option + pattern[braces.end() :] for option in braces[1].split(",")]
        else:
            expanded.append(pattern)
    return expanded


def translate_glob(pattern: str) -> str:
    """Return a regular expression in which `*` and `?` match within one path component and `**` across several."""
    pattern = re.sub(r"(?:\*\*/)+", "**/", pattern)
    expression = ""
    for piece in re.split(r"(?<!\*)(\*\*+/?)", pattern):
        if not piece.startswith("**"):
            expression += "/".join(map(_translate_component, piece.split("/")))
        elif piece.endswith("/"):
            expression += "(?:.*/)?"
        else:
            expression += ".*"
    return expression


def _translate_component(pattern: str) -> str:
    expression, *after_stars = (_BRACKETS_OR_CHARACTER.sub(_translate_token, text) for text in pattern.split("*"))
    # Atomic groups keep a pattern with many stars from backtracking exponentially.
    for segment in after_stars[:-1]:
        expression += f"(?>[^/]*?{segment})"
    if after_stars:
        expression += f"[^/]*{after_stars[-1]}"
    return expression


def _translate_token(match: re.Match[str]) -> str:
    token = match[0]
    if token == "?":
        return "[^/]"
    if len(token) == 1:
        return re.escape(token)
    # Brackets are a character class, or literal as in `[id].tsx`.
    character_class = fnmatch.translate(token).removesuffix(r"\z")
    return f"(?:{re.escape(token)}|(?!/){character_class})"
