"""The glob patterns that limit a rule file to some paths."""

import re
from collections.abc import Iterable
from pathlib import Path

from deepctx.util.errors import DeepctxError
from deepctx.util.globs import MAX_BRACE_EXPANSIONS, expand_braces, translate_glob


def compile_scope(patterns: Iterable[str], base_directory: Path, source: Path) -> re.Pattern[str]:
    """Return a regular expression for absolute paths. As in .gitignore, a bare name matches at any depth."""
    included = []
    excluded = ["(?!)"]
    for pattern in _list_patterns(patterns, source):
        if pattern.startswith("!"):
            excluded.append(_translate_pattern(pattern[1:]))
        else:
            included.append(_translate_pattern(pattern))
    return re.compile(f"{re.escape(str(base_directory))}/(?!{'|'.join(excluded)})(?:{'|'.join(included)})", re.DOTALL)


def _list_patterns(patterns: Iterable[str], source: Path) -> list[str]:
    try:
        expanded = expand_braces(patterns)
    except DeepctxError as error:
        raise DeepctxError(f"{source} has more than {MAX_BRACE_EXPANSIONS:,} path patterns.") from error
    # Copilot's patterns are separated by commas, also inside a list item.
    return [part.strip() for pattern in expanded for part in pattern.split(",") if part.strip()]


def _translate_pattern(pattern: str) -> str:
    pattern = pattern.rstrip("/")
    if "/" not in pattern:
        pattern = f"**/{pattern}"
    return translate_glob(pattern.removeprefix("./").removeprefix("/")) + r"(?:/|\Z)"
