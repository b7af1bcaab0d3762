"""/inspect: the inspector as text."""

import re
from typing import Any

from msgspec.structs import asdict

from deepctx.agent.agent import Agent
from deepctx.commands.arguments import split_first_word
from deepctx.commands.result import CommandResult, OpenDialog
from deepctx.context.inventory import InventoryRow
from deepctx.util.errors import UsageError
from deepctx.util.formatting import format_table
from deepctx.util.text import truncate_line


async def inspect_context(agent: Agent, argument: str) -> CommandResult:
    """List the context's items by size, or print, drop or restore one by its id."""
    rows = agent.metrics.get_inventory()
    if not argument:
        return _list_rows(sorted(rows, key=lambda row: -row.tokens))
    verb, item_id = split_first_word(argument)
    if verb == "drop":
        row = _find_row(rows, item_id)
        agent.editor.drop(row.id)
        return CommandResult(f"Dropped {row.label}. /inspect restore {row.id} restores it.")
    if verb == "restore":
        row = _find_row(rows, item_id)
        agent.editor.restore(row.id)
        return CommandResult(f"Restored {row.label}.")
    return CommandResult(_find_row(rows, argument).text)


def _list_rows(rows: list[InventoryRow]) -> CommandResult:
    cells = [(row.id or "", f"{row.tokens:,}", row.kind, _format_label(row)) for row in rows]
    text = format_table([("ID", "Tokens", "Kind", "What"), *cells], right_aligned=(0, 1))
    data = {"type": "inventory", "items": [_build_json_item(row) for row in rows]}
    return CommandResult(text, data=data, action=OpenDialog("inspector"))


def _build_json_item(row: InventoryRow) -> dict[str, Any]:
    return {name: value for name, value in asdict(row).items() if name != "text"}


def _format_label(row: InventoryRow) -> str:
    label = truncate_line(row.label, 80)
    if row.pinned:
        return f"(pinned) {label}"
    if row.pruned:
        return f"(pruned) {label}"
    return label


def _find_row(rows: list[InventoryRow], text: str) -> InventoryRow:
    if not re.fullmatch(r"#?[0-9]{1,12}", text):
        raise UsageError("Usage: /inspect [ID | drop ID | restore ID]")
    item_id = int(text.removeprefix("#"))
    for row in reversed(rows):  # a compaction's working set shares its id with the summary, and can be dropped
        if row.id and row.id == item_id:
            return row
    raise UsageError(f"Item {item_id} is not in the context. /inspect lists what is.")
