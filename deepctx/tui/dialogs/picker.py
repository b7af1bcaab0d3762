"""The base class of lists that are filtered by typing."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

from textual import events
from textual.app import ComposeResult

from deepctx.tui.dialogs.base import Dialog
from deepctx.tui.dialogs.scrolling import RowList
from deepctx.tui.dialogs.widgets import SearchField
from deepctx.tui.render.lines import Line


@dataclass(slots=True)
class _SearchEntry[Item]:
    item: Item
    text: str  # case-folded


class Picker[Item, Result](Dialog[Result]):
    """A search field above a list. Subclasses render, describe and select the items."""

    def __init__(self, title: str, placeholder: str = "Type to search") -> None:
        super().__init__(title)
        self.search_field = SearchField(placeholder)
        self.row_list = RowList(self.render_item)
        self._search_entries: list[_SearchEntry[Item]] = []
        self._empty_text = ""
        self._applied_query = ""
        self._is_loading = False
        self._has_pending_selection = False

    @property
    def scroller(self) -> RowList[Item]:
        """The list."""
        return self.row_list

    def render_item(self, item: Item, width: int) -> Line:
        """Render the list row of `item`."""
        raise NotImplementedError

    def get_search_text(self, item: Item) -> str:
        """Return the text that a query is matched against. A match at its start ranks first."""
        raise NotImplementedError

    def select_item(self, item: Item) -> None:
        """Act on Enter for `item`."""
        raise NotImplementedError

    def compose_body(self) -> ComposeResult:
        """Yield the search field and the list."""
        yield self.search_field
        yield self.row_list

    def start_loading(self, load_items: Awaitable[None]) -> None:
        """Run `load_items`, which ends by calling `set_items`. A query and an Enter typed meanwhile apply afterward."""

        async def load_and_select() -> None:
            try:
                await load_items
            finally:
                self._is_loading = False
            if self._has_pending_selection:
                self.action_select()

        self._is_loading = True
        self._has_pending_selection = False
        self.start_task(load_and_select())

    def set_items(self, items: Sequence[Item], *, empty_text: str = "", cursor_index: int = 0) -> None:
        """Replace the items, and filter them by the current query."""
        self._search_entries = [_SearchEntry(item, self.get_search_text(item).casefold()) for item in items]
        self._empty_text = empty_text
        self._apply_query(cursor_index)

    def find_matches(self, query: str) -> list[Item]:
        """Return the items that contain every word of `query`, best match first."""
        terms = query.casefold().split()
        entries = self._search_entries
        for term in terms:
            entries = [entry for entry in entries if term in entry.text]
        if terms:
            prefix = terms[0].lstrip("/")
            entries.sort(key=lambda entry: not entry.text.lstrip("/").startswith(prefix))
        return [entry.item for entry in entries]

    def intercept_key(self, event: events.Key) -> bool:
        """Apply the query first, since its Changed message may arrive after this key."""
        self.on_input_changed()
        return False

    def on_input_changed(self) -> None:
        """Filter the list by the new query."""
        if self.search_field.value != self._applied_query:
            self._apply_query()

    def action_select(self) -> None:
        """Select the highlighted item, now or when loading ends."""
        item = self.row_list.highlighted_item
        if item is None:
            self._has_pending_selection = self._is_loading
        else:
            self.select_item(item)

    def _apply_query(self, cursor_index: int = 0) -> None:
        self._applied_query = self.search_field.value
        self.row_list.empty_text = "Nothing matches." if self._search_entries else self._empty_text
        self.row_list.set_items(self.find_matches(self._applied_query), cursor_index)
        self.refresh_content()
