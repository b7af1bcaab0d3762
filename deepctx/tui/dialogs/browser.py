"""The base classes of full-screen lists with a detail pane."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from deepctx.tui.dialogs.base import Dialog
from deepctx.tui.dialogs.scrolling import DocumentView, RowList, Scroller
from deepctx.tui.dialogs.widgets import SearchField
from deepctx.tui.key_hints import list_actions
from deepctx.tui.render.documents import Document, create_text_document
from deepctx.tui.render.lines import Line
from deepctx.util.errors import DeepctxError

_READING_CLASS = "-reading"


class Browser[Item, Result](Dialog[Result]):
    """A list with the highlighted item's document beside or below it. Enter gives the document the whole frame."""

    AUTO_FOCUS = ""
    HORIZONTAL_BREAKPOINTS = [(0, "-stacked"), (116, "-beside")]  # noqa: RUF012

    def __init__(self, title: str, empty_text: str = "") -> None:
        super().__init__(title)
        self.row_list = RowList(self.render_item, empty_text)
        self.document_view = DocumentView()
        self._document_key: object = None

    @property
    def is_reading(self) -> bool:
        """Whether the document has the whole frame."""
        return self.has_class(_READING_CLASS)

    @property
    def scroller(self) -> Scroller:
        """The document while reading, and otherwise the list."""
        return self.document_view if self.is_reading else self.row_list

    def render_item(self, item: Item, width: int) -> Line:
        """Render the list row of `item`."""
        raise NotImplementedError

    def build_document(self, item: Item) -> Document:
        """Return the detail pane's content for `item`."""
        raise NotImplementedError

    def get_document_key(self, item: Item) -> object:
        """Identify the document of `item`. While the key is equal, a rebuilt list keeps the scroll position."""
        return item

    def compose_body(self) -> ComposeResult:
        """Yield the two panes."""
        yield Container(self.row_list, self.document_view, id="panes")

    def get_hint_overrides(self) -> dict[str, str]:
        """Describe the keys for the list or for reading."""
        if self.is_reading:
            return {"move_up": "scroll", "select": "", "back": "back"}
        return {"move_up": "", "select": "read" if self.row_list.items else ""}

    def reload_document(self) -> None:
        """Show the highlighted item's document from its start, and clear the status message."""
        self._document_key = self._get_highlighted_key()
        self.show_item(self.row_list.highlighted_item)
        self.clear_status()

    def show_item(self, item: Item | None) -> None:
        """Put the document of `item` in the detail pane. None stands for an empty list."""
        try:
            document = create_text_document() if item is None else self.build_document(item)
        except DeepctxError as error:
            document = create_text_document((str(error), "error"))
        self.document_view.set_document(document)

    def set_reading(self, is_reading: bool) -> None:
        """Give the document the whole frame, or return to the list."""
        self.set_class(is_reading, _READING_CLASS)
        self.clear_status()

    def on_row_list_highlighted(self) -> None:
        """Follow the cursor with the detail pane."""
        if self._get_highlighted_key() != self._document_key:
            self.reload_document()

    def action_select(self) -> None:
        """Start reading."""
        self.set_reading(bool(self.row_list.items))

    def action_back(self) -> None:
        """Return from reading to the list, or close."""
        if self.is_reading:
            self.set_reading(False)
        else:
            self.finish()

    def _get_highlighted_key(self) -> object:
        item = self.row_list.highlighted_item
        return None if item is None else self.get_document_key(item)


class SearchableBrowser[Item, Result](Browser[Item, Result]):
    """A browser in which `/` opens a field that filters the list. Subclasses yield `search_field`."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("slash", "start_search", "search")]

    def __init__(self, title: str, placeholder: str) -> None:
        super().__init__(title)
        self.search_field = SearchField(placeholder)
        self.search_terms: list[str] = []  # case-folded; an item must have all of them

    def apply_query(self) -> None:
        """Rebuild the list for the new `search_terms`."""
        raise NotImplementedError

    def get_browsing_hint_overrides(self) -> dict[str, str]:
        """Return the hint overrides for when the search field does not have the focus."""
        overrides = super().get_hint_overrides()
        if self.search_terms and not self.is_reading:
            overrides["back"] = "show all"
        return overrides

    def get_hint_overrides(self) -> dict[str, str]:
        """Hide the letter keys while they type into the search field."""
        if not self.focused:
            return self.get_browsing_hint_overrides()
        return dict.fromkeys(list_actions(type(self)), "") | {"select": "keep the matches", "back": "show all"}

    def intercept_key(self, event: events.Key) -> bool:
        """Apply the query first, since its Changed message may arrive after this key."""
        if not (self.focused and event.is_printable):
            self.on_input_changed()
        return False

    def on_input_changed(self) -> None:
        """Filter the list by the new query."""
        search_terms = self.search_field.value.casefold().split()
        if search_terms != self.search_terms:
            self.search_terms = search_terms
            self.apply_query()

    def action_start_search(self) -> None:
        """Show the list, and focus the search field above it."""
        self.search_field.display = True
        self.set_focus(self.search_field)
        self.set_reading(False)

    def action_select(self) -> None:
        """Leave the search field and keep its filter, or start reading."""
        if self.focused:
            self.on_input_changed()
            self.set_focus(None)
            self.clear_status()
        else:
            super().action_select()

    def action_back(self) -> None:
        """Stop reading, else clear the search, else close."""
        if self.is_reading or not self.search_field.display:
            super().action_back()
            return
        self.search_field.display = False
        self.search_field.value = ""
        self.on_input_changed()
        self.set_focus(None)
        self.clear_status()
