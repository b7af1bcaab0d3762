"""The context item by item, as the inspector and `/inspect` show it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from deepctx.context.budget import Budget
from deepctx.context.items import INSTRUCTIONS_OPENING, Item, render_item
from deepctx.context.token_estimator import serialize_tool
from deepctx.session.call_summary import format_call_label, summarize_call
from deepctx.session.entries import ToolCall, ToolResult
from deepctx.util.markup import unwrap_block
from deepctx.util.text import pluralize, truncate_line

_INSTRUCTIONS_NOTE = re.compile(rf'{re.escape(INSTRUCTIONS_OPENING)}\s+<\S+ file="(?P<path>[^"]*)"')
MAX_LABEL_CHARS = 120

_GROUP_BY_KIND = frozendict(
    {
        "user": "Your messages",
        "assistant": "Replies and calls",
        "note": "Notes",
        "record": "Condensed steps",
        "working-set": "Working set",
        "summary": "Summary",
    }
)
_CATEGORY_BY_PREFIX_KIND = frozendict(
    system="system_prompt", skills="system_prompt", instructions="instructions", tools="system_tools", mcp="mcp_tools"
)


class InventoryRow(Struct, frozen=True, kw_only=True):
    """One item, or one part of the prefix. The field names are keys of `/inspect`'s JSON output."""

    id: int = 0  # 0 for a row with no log entry of its own, such as a part of the prefix
    kind: str
    label: str
    group: str  # the file, instruction file or MCP server that it belongs to, else its kind
    category: str = ""  # the row of the gauge that counts most of it
    path: str = ""  # of a working set's row, each of which is one file
    tokens: int
    text: str  # as the model sees it
    pinned: bool = False
    pruned: bool = False  # it can be restored
    droppable: bool = False


def build_inventory(budget: Budget) -> list[InventoryRow]:
    """List the prefix and the items in the order in which they are sent."""
    return [*_iter_prefix_rows(budget), *_iter_item_rows(budget)]


def describe_largest_item(budget: Budget) -> str:
    """Name the largest row, for an overflow error. If the prefix alone cannot fit, only its parts are candidates."""
    rows = list(_iter_prefix_rows(budget))
    if budget.prefix_tokens < budget.hard_limit:
        rows += _iter_item_rows(budget)
    row = max(rows, key=lambda row: row.tokens)
    descriptions = {
        "instructions": f"the instructions in {row.label}",
        "user": "your message",
        "summary": "the summary, with its pins",
        "result": f"the result of {row.label}",
    }
    return f"{descriptions.get(row.kind, row.label)} ({row.tokens:,} tokens)"


def format_item_label(item: Item, call: ToolCall | None) -> str:
    """Name `item` in one line. A result is named after its `call`, with the lines that it read or changed."""
    message = item.message
    label = message.text
    if call and isinstance(message, ToolResult):
        hunks = message.file.hunks if message.file and message.file.action != "write" else ()
        spans = [(hunk.line, hunk.line + hunk.added - 1) for hunk in hunks]
        subject = message.file.path if message.file else summarize_call(call)
        label = f"{call.name} {subject}{_format_line_ranges(spans)}"
    elif item.kind == "assistant" and not label:
        label = "; ".join(map(format_call_label, item.calls))
    elif item.attached_paths:  # they, not the typed text, make it large
        label = f"{', '.join(item.attached_paths)}, attached to: {label}"
    elif item.kind == "record":
        label = f"{pluralize(len(item.covered_ids), 'message')}, condensed"
    elif item.kind == "working-set":
        label = f"Working set of {pluralize(len({excerpt.path for excerpt in item.excerpts}), 'file')}"
    elif item.kind == "summary":
        label = "Summary of the earlier conversation"
    elif item.kind == "note":
        label = unwrap_block(label)
        if instructions := _INSTRUCTIONS_NOTE.match(label):
            label = f"Instructions in {instructions['path']}"
    return truncate_line(label, MAX_LABEL_CHARS)


def _iter_prefix_rows(budget: Budget) -> Iterator[InventoryRow]:
    prefix = budget.context.prefix
    parts = [("system", "System prompt", prefix.system), ("skills", "Skill list", prefix.skills)]
    parts += [("instructions", file.path, file.text) for file in prefix.instructions]
    schemas_by_server = defaultdict(list)
    for tool in prefix.tools:
        schemas_by_server[tool.server].append(serialize_tool(tool))
    for instruction in prefix.server_instructions:
        schemas_by_server[instruction.path].append(instruction.text)
    for server, schemas in schemas_by_server.items():
        if server:
            parts.append(("mcp", f"MCP server {server}", "\n".join(schemas)))
        else:
            parts.append(("tools", "System tools", "\n".join(schemas)))
    for kind, label, text in parts:
        if text:
            category = _CATEGORY_BY_PREFIX_KIND[kind]
            tokens = budget.count_tokens(text)
            yield InventoryRow(kind=kind, label=label, group=label, category=category, tokens=tokens, text=text)


def _iter_item_rows(budget: Budget) -> Iterator[InventoryRow]:
    pinned_ids = budget.context.pinned_ids
    calls: dict[str, ToolCall] = {}
    for item in budget.context.items:
        calls |= {call.id: call for call in item.calls}
        if item.kind == "working-set":
            yield from _iter_working_set_rows(item, budget)
            continue
        call = calls[item.message.call_id] if isinstance(item.message, ToolResult) else None
        is_pinned = item.id in pinned_ids and not item.is_placeholder
        is_required = item.kind in ("summary", "record") or item.is_state_note or item.is_placeholder
        yield InventoryRow(
            id=0 if item.is_placeholder else item.id,
            kind=item.kind,
            label=format_item_label(item, call),
            group=truncate_line(_get_group(item), MAX_LABEL_CHARS),
            category=budget.context.breakdown.classify_item(item),
            tokens=budget.count_item_tokens([item]),
            text=render_item(item),
            pinned=is_pinned,
            pruned=item.is_pruned,
            droppable=not (is_pinned or is_required),
        )


def _iter_working_set_rows(item: Item, budget: Budget) -> Iterator[InventoryRow]:
    if item.evidence:
        yield InventoryRow(
            kind=item.kind,
            label="Single lines of pruned results",
            group=_get_group(item),
            category="files",
            tokens=budget.count_tokens(item.evidence),
            text=item.evidence,
        )
    for excerpt in item.excerpts:
        yield InventoryRow(
            id=item.id,
            kind=item.kind,
            label=truncate_line(excerpt.path + _format_line_ranges(excerpt.spans), MAX_LABEL_CHARS),
            group=_get_group(item),
            category="files",
            path=excerpt.path,
            tokens=budget.count_tokens(excerpt.text),
            text=excerpt.text,
            droppable=True,
        )


def _get_group(item: Item) -> str:
    message = item.message
    if isinstance(message, ToolResult):
        return message.file.path if message.file else f"{message.name} results"
    return _GROUP_BY_KIND[item.kind]


def _format_line_ranges(spans: Iterable[tuple[int, int]]) -> str:
    """Return a suffix for a path, as in ":12-40,88", or an empty string."""
    ranges = [f"{first}-{last}" if last > first else str(first) for first, last in spans]
    return ":" + ",".join(ranges) if ranges else ""
