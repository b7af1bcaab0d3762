"""The `@path`, `@"a path"` and `@path:12-40` syntax, shared by attachments, highlighting and completion."""

import re
from collections.abc import Iterator

from msgspec import Struct

MAX_MENTION_CHARS = 1024
TRAILING_PUNCTUATION = ".,;:!?)'\""  # may belong to the sentence around a mention

# macOS puts U+202F in the names of screenshots, and a terminal does not escape it.
_MENTION_PATTERN = re.compile(
    rf"""(?<![^\s(]) @ (?:
        " (?P<quoted>[^"\n\0]{{0,{MAX_MENTION_CHARS}}}) (?: (?P<closing_quote>") (?P<suffix>(?::|\#L)\d[-L\d]*)? )?
      | (?P<bare>(?:\\[ ]|[^\s\0]|\u202f){{0,{MAX_MENTION_CHARS}}})
    )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(\W)")
_LINE_RANGE = re.compile(r"(?::|#L)(?P<first>\d{1,9})(?:-L?(?P<last>\d{1,9})|:\d+)?\Z")  # `:12:5` has a column


class Mention(Struct, frozen=True):
    """One mention in a text. It may still be incomplete, and need not name an existing file."""

    start: int  # index of the `@`
    end: int
    path: str  # without quotes or escapes, and with any line range; empty for a lone `@`
    is_quoted: bool
    is_closed: bool  # the closing quote is present; always false for a bare path


def find_mentions(text: str) -> Iterator[Mention]:
    """Yield each `@` that follows whitespace, `(` or the start of `text`, with the path after it."""
    for match in _MENTION_PATTERN.finditer(text):
        is_quoted = match["quoted"] is not None
        path = match.expand(r"\g<quoted>\g<suffix>") if is_quoted else _ESCAPE.sub(r"\1", match["bare"])
        yield Mention(match.start(), match.end(), path, is_quoted, match["closing_quote"] is not None)


def split_line_range(path: str) -> tuple[str, range | None]:
    """Split `:12`, `:12-40` or `#L12-L40` from the end of a mention's path. The range holds line numbers."""
    match = _LINE_RANGE.search(path)
    if match is None:
        return path, None
    first, last = sorted([int(match["first"]), int(match["last"] or match["first"])])
    return path[: match.start()], range(max(first, 1), max(last, 1) + 1)


def format_mention(path: str) -> str:
    """Return the mention that `find_mentions` parses as `path`."""
    if re.search(r"[\s\\]", path):
        return f'@"{path}"'
    return f"@{path}"
