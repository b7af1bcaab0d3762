"""Markdown fragments that keep a project's own text from acting as markup."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import PurePosixPath

from deepctx.util.formatting import format_code_block

_MAX_LISTING_COLUMNS = 160


def format_code(text: str) -> str:
    """Return `text` as a code span on one line."""
    words = text.replace("`", "'").split()
    return f"`{' '.join(words)}`"


def escape_prose(text: str) -> str:
    """Escape the Markdown in `text`, but keep its code spans."""
    single_backticks = re.sub("`+", "`", text)
    return re.sub(r"(`[^`]+`)|[\\`*_\[\]<>|~]", lambda match: match[1] or f"\\{match[0]}", single_backticks)


def join_names(names: Sequence[str], max_count: int = 3) -> str:
    """Join `names` as in "a, b and 4 more"."""
    shown = list(names[:max_count])
    if len(names) > max_count:
        shown.append(f"{len(names) - max_count} more")
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def format_listing(lines: Sequence[str], path: str) -> str:
    """Return `lines` as a dedented code block, highlighted by the extension of `path`."""
    text = textwrap.dedent("\n".join(line[:_MAX_LISTING_COLUMNS] for line in lines))
    extension = PurePosixPath(path).suffix.removeprefix(".")
    return format_code_block(text.strip("\n"), extension if extension.isalnum() else "")
