"""Parsing of the `grep` tool's output."""

import re

from msgspec import Struct

from deepctx.session.entries import ToolResult
from deepctx.session.markers import OMITTED


class SearchHit(Struct, frozen=True):
    """One matching line."""

    path: str
    line_number: int
    text: str


def parse_search_hits(result: ToolResult) -> list[SearchHit]:
    """Return the hits in `result`, which lists each file's path above its numbered lines."""
    if result.failed:
        return []
    hits = []
    path = None
    for line in result.text.split("\n"):
        numbered_line = re.match(r"(\d+):(.*)", line)
        if numbered_line and path:
            hits.append(SearchHit(path, int(numbered_line[1]), numbered_line[2]))
        elif line.startswith(OMITTED):
            path = None
        elif not numbered_line:
            path = line
    return hits


def is_truncated(result: ToolResult) -> bool:
    """Return whether some of the hits were left out of `result`."""
    return OMITTED in result.text
