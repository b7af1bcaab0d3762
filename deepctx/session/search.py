"""Finding text anywhere in a log, whether or not it is still in the context."""

from bisect import bisect_left

from msgspec import Struct

from deepctx.session.entries import (
    AnyEntry,
    AssistantMessage,
    Compaction,
    Note,
    Pin,
    SummaryRevision,
    ToolCall,
    ToolResult,
    UserMessage,
)
from deepctx.session.history import build_rewound_predicate, decode_arguments, get_entry_text
from deepctx.session.session import Session
from deepctx.util.text import truncate_line

_LABELS: dict[type[AnyEntry], str] = {
    UserMessage: "user",
    AssistantMessage: "assistant",
    ToolResult: "result",
    Note: "note",
    Pin: "pin",
    Compaction: "checkpoint",
    SummaryRevision: "checkpoint",
}
_CHARS_BEFORE_MATCH = 40
_MAX_SNIPPET_CHARS = 160


class SearchMatch(Struct, frozen=True, gc=False):
    """An entry that contains the query. The field names are JSON keys of `/search`."""

    id: int
    label: str  # "user", "assistant", "note", "pin", "checkpoint", or the tool's name for a result
    snippet: str  # one printable line around the first occurrence
    count: int
    rewound: bool = False


def search_session(session: Session, query: str) -> list[SearchMatch]:
    """Return the entries that contain `query`, ignoring case, oldest first."""
    folded_query = query.strip().casefold()
    if not folded_query:
        return []
    is_rewound = build_rewound_predicate(session)
    matches = []
    for entry in session.iter_entries(*_LABELS):
        text = _get_searchable_text(entry)
        folded_text = text.casefold()
        index = folded_text.find(folded_query)
        if index < 0:
            continue
        if len(folded_text) != len(text):
            index = _map_folded_index(text, index)
        label = entry.name if isinstance(entry, ToolResult) else _LABELS[type(entry)]
        snippet = _build_snippet(text, index)
        matches.append(SearchMatch(entry.id, label, snippet, folded_text.count(folded_query), is_rewound(entry.id)))
    return matches


def _get_searchable_text(entry: AnyEntry) -> str:
    if isinstance(entry, AssistantMessage) and entry.calls:
        return "\n".join([entry.text, *map(_format_call, entry.calls)])
    return get_entry_text(entry)


def _format_call(call: ToolCall) -> str:
    """Decode the arguments, because a query with quotes or backslashes would not match their JSON."""
    return " ".join([call.name, *map(str, decode_arguments(call).values())])


def _map_folded_index(text: str, folded_index: int) -> int:
    """Convert an index in `text.casefold()` to one in `text`. Folding turns "ß" into two characters."""
    return bisect_left(range(folded_index + 1), folded_index, key=lambda end: len(text[:end].casefold()))


def _build_snippet(text: str, match_index: int) -> str:
    line_start = text.rfind("\n", 0, match_index) + 1
    start = max(line_start, match_index - _CHARS_BEFORE_MATCH)
    snippet = truncate_line(text[start : start + 2 * _MAX_SNIPPET_CHARS], _MAX_SNIPPET_CHARS)
    return snippet if start == line_start else f"…{snippet}"
