"""Translates the glob patterns of path rules to regular expressions."""

import os
import re
from itertools import takewhile
from pathlib import Path, PurePosixPath

from deepctx.util.globs import translate_glob


def compile_path_pattern(pattern: str, base_directory: Path, *, is_deny_rule: bool) -> re.Pattern[str]:
    """Compile `pattern` to a regular expression for absolute paths.

    As in .gitignore, a pattern without a slash matches a name at any depth, and a directory matches everything
    under it. A deny rule ignores letter case, and its bare names match outside `base_directory` too.
    """
    pattern = _normalize_pattern(pattern)
    is_bare_name = "/" not in pattern and pattern not in (".", "..")
    alternatives = []
    if is_bare_name:
        root = "/" if is_deny_rule else str(base_directory)
        alternatives.append(_translate_under(root, f"**/{pattern}"))
    if is_deny_rule or not is_bare_name:
        literal_prefix, remainder = split_literal_prefix(pattern)
        prefix = base_directory / literal_prefix
        alternatives.append(_translate_under(os.path.normpath(prefix), remainder))
        # A symlink in the project must not extend an allow rule to a directory outside it.
        real_prefix = os.path.realpath(prefix)
        if is_deny_rule or pattern.startswith("/") or Path(real_prefix).is_relative_to(base_directory):
            alternatives.append(_translate_under(real_prefix, remainder))
    flags = re.DOTALL
    if is_deny_rule:
        flags |= re.IGNORECASE
    return re.compile(f"(?:{'|'.join(alternatives)})(?:/|\\Z)", flags)


def split_literal_prefix(pattern: str) -> tuple[PurePosixPath, str]:
    """Split `pattern` before its first path component that contains `*` or `?`."""
    parts = PurePosixPath(_normalize_pattern(pattern)).parts
    literal_parts = list(takewhile(lambda part: "*" not in part and "?" not in part, parts))
    return PurePosixPath(*literal_parts), "/".join(parts[len(literal_parts) :])


def _normalize_pattern(pattern: str) -> str:
    expanded = os.path.expanduser(pattern)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    return expanded.rstrip("/") or "/"


def _translate_under(directory: str, pattern: str) -> str:
    expression = re.escape(directory.rstrip("/"))
    if pattern:
        expression += f"/{translate_glob(pattern)}"
    return expression
