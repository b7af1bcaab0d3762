"""Sorting, grouping and rendering of the inspector's list."""

from collections.abc import Mapping
from dataclasses import dataclass

from deepctx.context.inventory import InventoryRow
from deepctx.session.entries import Compaction
from deepctx.tui.panels.gauge import CATEGORY_COLORS
from deepctx.tui.render.lines import Line, elide_directories, justify_line, measure_line
from deepctx.util.text import format_token_count, pluralize

type RowKey = int | str

_BAR_COLUMNS = 8
_MIN_COLUMNS_FOR_BAR = 45
_KIND_LABELS = {
    "system": "prompt",
    "instructions": "rules",
    "user": "you",
    "assistant": "model",
    "checkpoint": "history",
    "record": "steps",
    "working-set": "code",
}


@dataclass(slots=True)
class InspectorItem:
    """One line of the list: a single inventory row, or a group's heading with all the group's rows."""

    rows: list[InventoryRow]
    tokens: int
    is_heading: bool = False
    is_indented: bool = False

    @property
    def first_row(self) -> InventoryRow:
        """The row itself, or the first of a group."""
        return self.rows[0]

    @property
    def key(self) -> RowKey:
        """Identifies the item when the list is rebuilt."""
        if self.is_heading:
            return f"group {self.first_row.group}"
        return get_row_key(self.first_row)


def get_row_key(row: InventoryRow) -> RowKey:
    """Identify `row` across rebuilds. A working set gets a new id when one of its files is dropped."""
    return row.path or row.id or row.label


def arrange_rows(
    rows: list[InventoryRow], *, sort_tokens: Mapping[RowKey, int] | None, group: bool
) -> list[InspectorItem]:
    """Return the list's items, largest first by any `sort_tokens`. With `group`, groups of several get a heading."""
    if sort_tokens:
        rows = sorted(rows, key=lambda row: -sort_tokens[get_row_key(row)])
    if not group:
        return [InspectorItem([row], row.tokens) for row in rows]
    rows_by_group: dict[str, list[InventoryRow]] = {}
    for row in rows:
        rows_by_group.setdefault(row.group, []).append(row)
    groups = list(rows_by_group.values())
    if sort_tokens:
        groups.sort(key=lambda members: -sum(sort_tokens[get_row_key(row)] for row in members))
    items = []
    for members in groups:
        has_heading = len(members) > 1
        if has_heading:
            items.append(InspectorItem(members, _sum_tokens(members), is_heading=True))
        items += [InspectorItem([row], row.tokens, is_indented=has_heading) for row in members]
    return items


def create_checkpoint_row(checkpoint: Compaction) -> InventoryRow:
    """Represent a checkpoint as an inventory row whose token count is what the compaction freed."""
    label = f"Checkpoint {checkpoint.number}: {checkpoint.title}"
    freed_tokens = checkpoint.before - checkpoint.after
    return InventoryRow(
        id=checkpoint.id, kind="checkpoint", label=label, group=label, tokens=freed_tokens, text=checkpoint.summary
    )


def render_size_column(item: InspectorItem, max_tokens: int, width: int) -> Line:
    """Render the token count and, if `width` allows, a bar that is full at `max_tokens`."""
    line = [(f"{format_token_count(item.tokens):>5} ", "bold" if item.is_heading else "")]
    if width >= _MIN_COLUMNS_FOR_BAR:
        half_cell_count = max(round(item.tokens / max_tokens * _BAR_COLUMNS * 2), 1)
        full_cells, half_cells = divmod(half_cell_count, 2)
        bar = "━" * full_cells + "╸" * half_cells
        line.append((bar.ljust(_BAR_COLUMNS + 1), CATEGORY_COLORS.get(item.first_row.category, "muted")))
    return line


def render_inspector_item(item: InspectorItem, size_column: Line, width: int) -> Line:
    """Render `size_column`, then the item's kind, label and state."""
    row = item.first_row
    if item.is_heading:
        return [*size_column, (row.group, "bold"), (f"  {pluralize(len(item.rows), 'item')}", "muted")]
    state: Line = []
    if row.pinned:
        state = [("pinned", "warning")]
    elif row.pruned:
        state = [("pruned", "teal")]
    indent = "  " if item.is_indented else ""
    kind = _KIND_LABELS.get(row.kind, row.kind)
    columns = [*size_column, (f"{indent}{kind:<8}", "muted")]
    label = row.label
    if row.path or row.group in label:  # a file's line range is at the end
        label = elide_directories(label, width - measure_line([*columns, *state]) - 1)
    return justify_line([*columns, (label, "")], state, width)


def _sum_tokens(rows: list[InventoryRow]) -> int:
    return sum(row.tokens for row in rows)
