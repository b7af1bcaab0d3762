"""The three results of `recall`: the text of entries, an index of a large range, and search matches."""

import re
from collections.abc import Iterable, Iterator

from deepctx.session.call_summary import summarize_call
from deepctx.session.entries import AnyEntry, AssistantMessage, Notice, ToolCall, ToolResult, UserMessage
from deepctx.session.history import decode_arguments, get_entry_text
from deepctx.session.lineage import Lineage
from deepctx.session.markers import OMITTED
from deepctx.session.session import Session
from deepctx.tools.base import ToolOutcome
from deepctx.tools.builtin.read import MAX_PAGE_BYTES
from deepctx.util.errors import DeepctxError, ToolError
from deepctx.util.text import pluralize, take_prefix_bytes, truncate_line
from deepctx.util.word_search import WordMatch, search_words, split_query

RECALL_TOOL_NAME = "recall"
MAX_RANGE_CHARS = 8000  # a range with more text gives an index
MAX_LIST_BYTES = 8000  # of an index, or of search matches
MAX_LISTED_MATCHES = 15
MAX_INDEX_LINE_CHARS = 100
MAX_IMAGES = 4

_RANKED_MATCH_COUNT = 4 * MAX_LISTED_MATCHES  # leaves enough after repeated lines are removed
_FOOTER_BYTES = 160
_USAGE = 'Give id, such as "12" or "12-40", or query.'


def recall_entries(
    session: Session, *, id_range: str, query: str, offset: int, subagent_id: str, budget_bytes: int
) -> ToolOutcome:
    """Answer one call of `recall`. This reads the log, so call it in a thread."""
    match_footer = "recall an id for the whole text"
    if subagent_id and subagent_id != session.id:
        session = _open_subagent_session(session, subagent_id)
        match_footer = f"recall an id with session {subagent_id} for the whole text"
    words = split_query(query)
    has_id = id_range.strip() not in ("", "0")
    if not (has_id or words or subagent_id):
        raise ToolError(_USAGE)
    first_id, last_id = _parse_id_range(id_range) if has_id else (1, session.last_id)
    lineage = Lineage(session, first_id, last_id)
    page_bytes = min(MAX_PAGE_BYTES, max(budget_bytes - _FOOTER_BYTES, budget_bytes // 2))
    if words and first_id != last_id:
        return _list_matches(lineage, words, match_footer, min(page_bytes, MAX_LIST_BYTES))

    entries = _take_entries_within(lineage.iter_entries(include_rewound=first_id == last_id), MAX_RANGE_CHARS)
    if entries is None:
        lines = _iter_index_lines(lineage.iter_entries(include_rewound=False), _find_open_calls(session, first_id))
        return _build_index(lineage, lines, min(last_id, session.last_id), min(page_bytes, MAX_LIST_BYTES))
    if not entries:
        raise ToolError(lineage.problem or f"id {id_range} has no text. The last id is {session.last_id}.")
    if first_id == last_id:
        return _read_entry(entries[0], offset, page_bytes)
    text = "".join(f"[{entry.id} {_get_heading(entry)}]\n{_format_entry(entry)}\n\n" for entry in entries)
    return _build_page(text, offset, page_bytes)


def _open_subagent_session(session: Session, subagent_id: str) -> Session:
    try:
        return Session.open_read_only(subagent_id, session.subagent_store)
    except DeepctxError as error:
        raise ToolError(f"{error} Give the id of a sub-agent, or omit session.") from error


def _parse_id_range(id_range: str) -> tuple[int, int]:
    bounds = [int(number) for number in re.findall(r"\d{1,12}", id_range)]
    if len(bounds) not in (1, 2):
        raise ToolError(_USAGE)
    return min(bounds), max(bounds)


def _take_entries_within(entries: Iterable[AnyEntry], max_chars: int) -> list[AnyEntry] | None:
    """Return the entries that have text, or None if there are several and their text exceeds `max_chars`."""
    taken = []
    for entry in entries:
        if text := _format_entry(entry):
            taken.append(entry)
            max_chars -= len(text)
        if max_chars < 0 and len(taken) > 1:
            return None
    return taken


def _read_entry(entry: AnyEntry, offset: int, page_bytes: int) -> ToolOutcome:
    page = _build_page(_format_entry(entry), offset, page_bytes)
    if offset or not isinstance(entry, UserMessage | ToolResult):
        return page
    return ToolOutcome(page.text, page.brief, images=entry.images[:MAX_IMAGES])


def _build_page(text: str, offset: int, page_bytes: int) -> ToolOutcome:
    if offset >= len(text):
        raise ToolError(f"offset {offset} is past the end of the text, which has {len(text):,} characters.")
    page = take_prefix_bytes(text[offset : offset + page_bytes], page_bytes)
    brief = pluralize(len(page), "character")
    if offset + len(page) < len(text):
        page += f"\n{OMITTED} the rest; continue with offset {offset + len(page)}]"
    return ToolOutcome(page, brief)


def _find_open_calls(session: Session, first_id: int) -> tuple[ToolCall, ...]:
    """Return the calls of the last reply before `first_id`, since a range can start among their results."""
    for entry_id in reversed(range(1, min(first_id, session.last_id))):
        if entry_id in session and isinstance(entry := session.read_entry(entry_id), AssistantMessage):
            return entry.calls
    return ()


def _build_index(lineage: Lineage, index_lines: Iterable[tuple[int, str]], last_id: int, max_bytes: int) -> ToolOutcome:
    lines: list[str] = []
    footer = "an index, because the range is large; recall one id for its text, or add query"
    for entry_id, line in index_lines:
        max_bytes -= len(line.encode()) + 1
        if max_bytes < 0 and lines:
            footer += f"; continue with id {entry_id}-{last_id}"
            break
        lines.append(line)
    return _build_list(lines, footer, f"index of {len(lines)}", lineage)


def _iter_index_lines(entries: Iterable[AnyEntry], open_calls: Iterable[ToolCall]) -> Iterator[tuple[int, str]]:
    """Yield the id and the line of each entry with text. A call shares the line of its result."""
    call_summaries = {call.id: summarize_call(call) for call in open_calls}
    for entry in entries:
        text = _format_entry(entry)
        summary = text
        if isinstance(entry, AssistantMessage):
            call_summaries = {call.id: summarize_call(call) for call in entry.calls}
            summary = entry.text
            if not summary.strip() and len(text) > 2 * MAX_INDEX_LINE_CHARS * len(entry.calls):
                summary = f"the arguments of {', '.join(call.name for call in entry.calls)}"
        elif isinstance(entry, ToolResult) and entry.call_id in call_summaries:
            summary = call_summaries[entry.call_id] or text
        if summary.strip():
            outcome = "failed, " if isinstance(entry, ToolResult) and entry.failed else ""
            summary = truncate_line(summary, MAX_INDEX_LINE_CHARS)
            yield entry.id, f"{entry.id} {_get_label(entry)}: {summary} ({outcome}{len(text):,} chars)"


def _list_matches(lineage: Lineage, words: list[str], match_footer: str, max_bytes: int) -> ToolOutcome:
    texts = (
        (f"{entry.id} {_get_label(entry)}", _format_entry(entry, include_recall=False))
        for entry in lineage.iter_entries(include_rewound=False)
    )
    result = search_words(texts, words, _RANKED_MATCH_COUNT)
    lines: list[str] = []
    shown_snippets = set()
    for match in result.matches:
        snippets = tuple(snippet.text for snippet in match.snippets)
        if snippets in shown_snippets:
            continue  # typically a file that was read again
        shown_snippets.add(snippets)
        line = _format_match(match)
        max_bytes -= len(line.encode()) + 1
        if len(lines) == MAX_LISTED_MATCHES or (max_bytes < 0 and lines):
            break
        lines.append(line)

    if lines:
        footer = match_footer
        if len(lines) < result.match_count:
            footer = f"the best {len(lines)} of {result.match_count:,}; {footer}"
    elif result.missing_words:
        footer = f"nothing in this session holds: {truncate_line(' '.join(result.missing_words), MAX_INDEX_LINE_CHARS)}"
    else:
        footer = "each word occurs, but no message holds them all; try fewer"
    return _build_list(lines, footer, f"{result.match_count:,} found", lineage)


def _format_match(match: WordMatch[str]) -> str:
    position = ""
    if match.char_count > MAX_RANGE_CHARS:
        position = f" (offset {match.snippets[0].offset} of {match.char_count:,})"
    return f"{match.key}{position}: {' … '.join(snippet.text for snippet in match.snippets)}"


def _build_list(lines: list[str], footer: str, brief: str, lineage: Lineage) -> ToolOutcome:
    notes = [f"[{note}]" for note in (footer, lineage.problem) if note]
    return ToolOutcome("\n".join([*lines, *notes]), brief)


def _get_label(entry: AnyEntry) -> str:
    return entry.name if isinstance(entry, ToolResult) else str(entry.__struct_config__.tag)


def _get_heading(entry: AnyEntry) -> str:
    return f"{entry.name} result" if isinstance(entry, ToolResult) else _get_label(entry)


def _format_entry(entry: AnyEntry, *, include_recall: bool = True) -> str:
    """Without `include_recall`, calls and results of `recall` are omitted: they repeat the query and other entries."""
    if isinstance(entry, Notice):
        return ""
    if isinstance(entry, ToolResult) and entry.name == RECALL_TOOL_NAME and not include_recall:
        return ""
    if not isinstance(entry, AssistantMessage):
        return get_entry_text(entry)
    # Arguments are shown decoded, not as JSON, so that the model can copy code from them.
    lines = [entry.text] if entry.text else []
    for call in entry.calls:
        if include_recall or call.name != RECALL_TOOL_NAME:
            lines.append(f"Called {call.name}")
            lines.extend(f"{name}: {value}" for name, value in decode_arguments(call).items())
    return "\n".join(lines)
