"""The context inspector: what the next request holds, item by item, and what was removed from it."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from deepctx.agent.agent import Agent
from deepctx.context.inventory import InventoryRow
from deepctx.session.entries import Compaction
from deepctx.session.history import get_entry_text
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.browser import SearchableBrowser
from deepctx.tui.dialogs.inspector_rows import (
    InspectorItem,
    RowKey,
    arrange_rows,
    create_checkpoint_row,
    get_row_key,
    render_inspector_item,
    render_size_column,
)
from deepctx.tui.dialogs.replaced_messages import JumpToEntry, ReplacedMessagesBrowser, estimate_original_tokens
from deepctx.tui.dialogs.widgets import Caption
from deepctx.tui.panels.gauge import GaugeRenderer
from deepctx.tui.panels.size_plot import render_size_plot
from deepctx.tui.render.documents import Document, create_markdown_document, create_text_document, join_documents
from deepctx.tui.render.lines import Line, render_heading
from deepctx.tui.render.rows import Frame, Row, Span
from deepctx.util.errors import DeepctxError
from deepctx.util.formatting import format_token_delta
from deepctx.util.text import pluralize

_MIN_ROWS_FOR_PLOT = 24
_MIN_ROWS_FOR_SPACING = 30
_TERMINAL_ROWS_PER_PLOT_ROW = 10
_ITEM_ACTIONS = ("show_messages", "toggle_pin", "drop", "restore")
_LIST_ACTIONS = ("toggle_removed", "toggle_sorting", "toggle_grouping", "start_search")


class Inspector(SearchableBrowser[InspectorItem, JumpToEntry]):
    """Lists the context's items, and pins, drops or restores them. It follows the agent while it is open."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f2", "interrupt"),
        Binding("m", "show_messages", "messages"),
        Binding("p", "toggle_pin", "pin"),
        Binding("d,delete", "drop", "drop"),
        Binding("r", "restore", "restore"),
        Binding("l", "toggle_removed", "lost"),
        Binding("s", "toggle_sorting", "sort"),
        Binding("g", "toggle_grouping", "group"),
    ]

    def __init__(self, agent: Agent) -> None:
        super().__init__("Context inspector", "Search labels and text")
        self._agent = agent
        self._is_sorted_by_size = True
        self._is_grouped = False
        self._is_showing_removed = False
        self._inventory: list[InventoryRow] = []
        self._inventory_inputs: object = None  # the inventory is rebuilt only when these change
        self._sort_tokens: dict[RowKey, int] = {}
        self._max_item_tokens = 1
        self._list_heading = ""
        self._overview = Caption(self._render_overview).add_class("overview")
        self._estimate_original_tokens = cache(partial(estimate_original_tokens, agent))

    def compose_body(self) -> ComposeResult:
        """Yield the meter, the plot and the hidden search field above the panes."""
        yield self._overview
        yield self.search_field
        yield from super().compose_body()

    def on_mount(self) -> None:
        """Load the list."""
        self.refresh_content()

    def refresh_content(self) -> None:
        """Reload the inventory if the context changed."""
        super().refresh_content()
        context = self._agent.context
        inputs = (context.items.copy(), context.pins, context.prefix)
        if inputs != self._inventory_inputs:
            self._inventory_inputs = inputs
            self._inventory = self._agent.metrics.get_inventory()
            self._rebuild_list(keep_cursor=True)
        self._overview.redraw()

    def render_item(self, item: InspectorItem, width: int) -> Line:
        """Render an item with its size or, if it was removed, the tokens that this freed."""
        if self._is_showing_removed:
            size_column = [(f"{format_token_delta(self._count_freed_tokens(item.first_row), 0):>6} ", "")]
        else:
            size_column = render_size_column(item, self._max_item_tokens, width)
        return render_inspector_item(item, size_column, width)

    def get_document_key(self, item: InspectorItem) -> object:
        """Ignore the token count, which changes with each estimate."""
        return item.key, item.first_row.text

    def build_document(self, item: InspectorItem) -> Document:
        """Show the text as the model sees it, followed by the original of a pruned item."""
        if item.first_row.kind == "checkpoint":
            note = "This summary took the place of earlier messages. The log keeps them, and m lists them.\n"
            return join_documents(create_text_document((note, "muted")), create_markdown_document(item.first_row.text))

        def render_rows(frame: Frame) -> Iterator[Row]:
            for row in item.rows:
                for paragraph in self._iter_paragraphs(row):
                    yield from create_text_document(paragraph)(frame)

        return render_rows

    def get_browsing_hint_overrides(self) -> dict[str, str]:
        """Show only the actions that apply to the highlighted item and the current view."""
        overrides = super().get_browsing_hint_overrides()
        item = self.row_list.highlighted_item
        overrides |= _get_item_hint_overrides(item) if item else dict.fromkeys(_ITEM_ACTIONS, "")
        if self.is_reading:
            overrides |= dict.fromkeys(_LIST_ACTIONS, "")
        elif self._is_showing_removed:
            overrides |= {"toggle_removed": "what is in", "toggle_sorting": "", "toggle_grouping": ""}
        return overrides

    def apply_query(self) -> None:
        """List the items whose label or text has every word."""
        self._rebuild_list()

    def action_toggle_sorting(self) -> None:
        """Switch between largest first and request order."""
        self._is_sorted_by_size = not self._is_sorted_by_size
        self._rebuild_list()

    def action_toggle_grouping(self) -> None:
        """Group the items by file, tool or server, or stop doing so."""
        self._is_grouped = not self._is_grouped
        self._rebuild_list()

    def action_toggle_removed(self) -> None:
        """Switch between the context and what pruning and compaction removed from it."""
        self._is_showing_removed = not self._is_showing_removed
        self._rebuild_list()

    def action_show_messages(self) -> None:
        """Open the messages that the highlighted checkpoint replaced."""
        item = self.row_list.highlighted_item
        for checkpoint in self._agent.context.checkpoints:
            if item and item.first_row.id == checkpoint.id and not item.first_row.path:
                self.start_task(self._show_messages(checkpoint))

    def action_toggle_pin(self) -> None:
        """Pin the highlighted message, or unpin it."""
        item = self.row_list.highlighted_item
        if item is None or item.is_heading:
            return
        editor = self._agent.editor
        item_id = item.first_row.id
        if item_id <= 0:
            self.show_status("This is always sent.", "warning")
        elif pin_ids := [pin.id for pin in self._agent.context.pins if pin.target == item_id]:
            self._apply_change(editor.unpin, pin_ids, "Unpinned.")
        else:
            message = "Pinned: it stays word for word through every pruning and compaction."
            self._apply_change(lambda target: editor.pin(target=target), [item_id], message)

    def action_drop(self) -> None:
        """Drop the highlighted item or group from the context."""
        rows = self._get_highlighted_rows()
        editor = self._agent.editor
        if paths := [row.path for row in rows if row.path]:
            message = "Dropped from the working set. The model can read it again."
            self._apply_change(editor.drop_working_set_file, paths, message)
        elif item_ids := [row.id for row in rows if row.droppable]:
            message = "Dropped from the context. It is still in the log, and r restores it."
            self._apply_change(editor.drop, item_ids, message)
        elif rows and rows[0].pinned:
            self.show_status("That is pinned. Unpin it first.", "warning")
        else:
            self.show_status("This cannot be dropped.", "warning")

    def action_restore(self) -> None:
        """Restore the pruned content of the highlighted item or group."""
        if item_ids := [row.id for row in self._get_highlighted_rows() if row.pruned]:
            self._apply_change(self._agent.editor.restore, item_ids, "Restored.")
        else:
            self.show_status("Nothing was removed from this.", "warning")

    def _get_highlighted_rows(self) -> list[InventoryRow]:
        item = self.row_list.highlighted_item
        return item.rows if item else []

    def _apply_change[Target](self, change: Callable[[Target], object], targets: list[Target], message: str) -> None:
        status = (message, "success")
        try:
            for target in targets:
                change(target)
        except DeepctxError as error:
            status = (str(error), "error")
        self.refresh_content()
        self.reload_document()
        self.show_status(*status)

    async def _show_messages(self, checkpoint: Compaction) -> None:
        if jump := await show_dialog(self.app, ReplacedMessagesBrowser(self._agent, checkpoint)):
            self.finish(jump)

    def _rebuild_list(self, *, keep_cursor: bool = False) -> None:
        rows = self._list_removed_rows() if self._is_showing_removed else self._inventory
        count_text = pluralize(len(rows), "item")
        if self.search_terms:
            rows = list(filter(self._is_match, rows))
            count_text = f"{len(rows):,} of {count_text}"
        if self._is_showing_removed:
            items = arrange_rows(rows, sort_tokens=None, group=False)
        else:
            # A dropped item keeps its rank, so the list does not move under the cursor.
            earlier_tokens = self._sort_tokens if keep_cursor else {}
            self._sort_tokens = {get_row_key(row): row.tokens for row in rows} | earlier_tokens
            sort_tokens = self._sort_tokens if self._is_sorted_by_size else None
            items = arrange_rows(rows, sort_tokens=sort_tokens, group=self._is_grouped)
        self._list_heading = self._format_list_heading(count_text)
        self._max_item_tokens = max((item.tokens for item in items), default=0) or 1
        self.row_list.empty_text = "Nothing matches." if self.search_terms else "Nothing has been pruned or compacted."
        self.row_list.set_items(items, self._find_cursor_index(items) if keep_cursor else 0)
        self._overview.redraw()

    def _is_match(self, row: InventoryRow) -> bool:
        text = f"{row.label}\n{row.text}".casefold()
        return all(term in text for term in self.search_terms)

    def _list_removed_rows(self) -> list[InventoryRow]:
        rows = [create_checkpoint_row(checkpoint) for checkpoint in self._agent.context.checkpoints]
        rows += [row for row in self._inventory if row.pruned]
        return rows[::-1]

    def _find_cursor_index(self, items: list[InspectorItem]) -> int:
        """Return the highlighted item's index in `items`, or its old index if it is gone."""
        if highlighted := self.row_list.highlighted_item:
            for index, item in enumerate(items):
                if item.key == highlighted.key:
                    return index
        return self.row_list.cursor_index

    def _format_list_heading(self, count_text: str) -> str:
        if self._is_showing_removed:
            return f"Removed: {count_text}, newest first"
        order = "largest first" if self._is_sorted_by_size else "in the order sent"
        if self._is_grouped:
            order += ", grouped"
        return f"In the context: {count_text}, {order}"

    def _render_overview(self, width: int) -> list[Line]:
        context = self._agent.context
        height = self.app.size.height
        spacing: list[Line] = [[]] if height >= _MIN_ROWS_FOR_SPACING else []
        gauge = GaugeRenderer(self._agent.get_context_usage(), width, no_color=self.app.no_color)
        lines = [gauge.render_meter(), gauge.render_message_legend(), *spacing]
        if context.size_samples and height >= _MIN_ROWS_FOR_PLOT:
            lines += [*render_size_plot(context.size_samples, width, height // _TERMINAL_ROWS_PER_PLOT_ROW), *spacing]
        return [*lines, render_heading(self._list_heading, "", width)]

    def _iter_paragraphs(self, row: InventoryRow) -> Iterator[Span]:
        heading = f"As the model sees it · {pluralize(row.tokens, 'token')}"
        if row.id > 0:
            heading += f" · #{row.id}"
        yield heading, "bold muted"
        yield row.text.removesuffix("\n") + "\n", ""
        if row.pruned:
            yield "What was removed · r restores it", "bold teal"
            for entry_id in self._get_original_ids(row):
                yield get_entry_text(self._agent.session.read_entry(entry_id)) + "\n", "muted"

    def _count_freed_tokens(self, row: InventoryRow) -> int:
        if not row.pruned:
            return row.tokens  # a checkpoint's row already holds the difference
        return sum(map(self._estimate_original_tokens, self._get_original_ids(row))) - row.tokens

    def _get_original_ids(self, row: InventoryRow) -> tuple[int, ...]:
        """Return the ids of the log entries that a pruned row stands for."""
        for item in self._agent.context.items:
            if item.id == row.id and item.covered_ids:
                return item.covered_ids
        return (row.id,)


def _get_item_hint_overrides(item: InspectorItem) -> dict[str, str]:
    first_row = item.first_row
    overrides = {}
    if first_row.kind != "checkpoint":
        overrides["show_messages"] = ""
    is_message = first_row.id > 0 and first_row.kind not in ("checkpoint", "summary", "record", "working-set")
    if item.is_heading or first_row.pruned or not is_message:
        overrides["toggle_pin"] = ""
    elif first_row.pinned:
        overrides["toggle_pin"] = "unpin"
    if not any(row.droppable and not row.pruned for row in item.rows):
        overrides["drop"] = ""
    if not any(row.pruned for row in item.rows):
        overrides["restore"] = ""
    return overrides
