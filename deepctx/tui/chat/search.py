"""Search mode: incremental, case-insensitive search of the chat."""

import asyncio
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from time import monotonic
from typing import NamedTuple, override

from deepctx.tui.chat.controller import ChatController
from deepctx.tui.chat.mode import ChatMode, Highlight
from deepctx.tui.chat.viewport import Page, RowPosition
from deepctx.tui.render.lines import Line, justify_line, measure_line, render_hints
from deepctx.tui.render.rows import Row, Span
from deepctx.util.errors import DeepctxError
from deepctx.util.text import escape_control_characters, pluralize

MAX_QUERY_CHARS = 200
_TIME_SLICE_SECONDS = 0.004
_PAUSE_SECONDS = 0.001
_MIN_WIDTH_FOR_HINTS = 70
_MATCH_STYLE = "bold underline warning"
_CURRENT_MATCH_STYLE = "bold reverse warning on background"


class _MatchPart(NamedTuple):
    row_index: int
    start: int
    end: int


type _Match = list[_MatchPart]  # a match that wraps has a part in each row


@dataclass(frozen=True, slots=True)
class _PageMatches:
    rows: list[Row]  # the rows that were searched; the matches are stale once the page has other rows
    matches: list[_Match]


class SearchMode(ChatMode):
    """Entered with Ctrl+F. It scans from the newest item back in short time slices, so typing never waits for it."""

    escape_hint = "close the search"

    def __init__(self, controller: ChatController, query: str = "") -> None:
        super().__init__(controller)
        self._query = ""
        self._scan_task: asyncio.Task[None] | None = None
        self._hits: list[Page] = []  # the pages that contain the query, newest first
        self._item_numbers: dict[int, int] = {}  # numbers the items with hits from 1, by item index
        self._hit_index = 0
        self._match_index = 0  # within the current hit
        self._auto_expanded_index: int | None = None  # the item that was expanded only to show a match
        self._match_cache: dict[Page, _PageMatches] = {}
        self._set_query(query)

    @property
    @override
    def current_item_index(self) -> int | None:
        return self._current_page.item_index if self._current_page else None

    @property
    def _current_page(self) -> Page | None:
        return self._hits[self._hit_index] if self._hits else None

    @override
    def process_key(self, key: str, text: str) -> bool:
        match key:
            case "enter" | "up" | "ctrl+f":
                self._show_older_match()
            case "down" | "shift+enter":
                self._show_newer_match()
            case "tab":
                self._controller.start_browsing(self.current_item_index)
            case "backspace":
                self._set_query(self._query[:-1])
            case "ctrl+w" | "alt+backspace":
                self._set_query(re.sub(r"\S*\s*$", "", self._query, count=1))
            case "ctrl+u":
                self._set_query("")
            case _ if text:
                self._set_query(self._query + text)
            case _:
                return False
        return True

    def paste_text(self, text: str) -> None:
        """Append `text` to the query, with its whitespace collapsed to single spaces."""
        words = text.split(maxsplit=MAX_QUERY_CHARS)[:MAX_QUERY_CHARS]
        self._set_query(self._query + (" ".join(words) or " "))

    @override
    def close(self) -> None:
        if self._scan_task:
            self._scan_task.cancel()
        self._scan_task = None

    @override
    def get_highlights(self, position: RowPosition) -> list[Highlight]:
        matches = self._get_matches(position.page)
        first = bisect_left(matches, position.row_index, key=lambda match: match[-1].row_index)
        stop = bisect_right(matches, position.row_index, key=lambda match: match[0].row_index)
        highlights = []
        for match_index in range(first, stop):
            is_current = position.page == self._current_page and match_index == self._match_index
            style = _CURRENT_MATCH_STYLE if is_current else _MATCH_STYLE
            for part in matches[match_index]:
                if part.row_index == position.row_index:
                    highlights.append(Highlight(part.start, part.end, style))
        return highlights

    @override
    def render_status_bar(self, width: int) -> Line:
        title = (" Find  ", "bold accent")
        cursor = (" ", "reverse")
        right = [self._format_progress()]
        if width >= _MIN_WIDTH_FOR_HINTS:
            right += render_hints([("↑↓", "next"), ("Tab", "browse")], width)[0]
        right.append((" ", ""))
        query_width = max(width - measure_line([title, cursor, *right]) - 2, 1)
        return justify_line([title, (self._query[-query_width:], ""), cursor], right, width)

    def _format_progress(self) -> Span:
        if self.current_item_index is not None:
            number = self._item_numbers[self.current_item_index]
            ellipsis = "…" if self._scan_task else ""
            return f"{number:,} of {pluralize(len(self._item_numbers), 'message')}{ellipsis}  ", "text"
        if self._scan_task:
            return "searching…  ", "muted"
        if self._query:
            return "no match  ", "error"
        return "", ""

    def _set_query(self, query: str) -> None:
        self.close()
        self._query = escape_control_characters(query[:MAX_QUERY_CHARS])
        self._hits.clear()
        self._item_numbers.clear()
        self._match_cache.clear()
        if self._query:
            self._scan_task = asyncio.create_task(self._scan_items(self._query.lower()))

    async def _scan_items(self, lowercase_query: str) -> None:
        slice_end = monotonic() + _TIME_SLICE_SECONDS
        for page, text in self._iter_page_texts():
            if lowercase_query in text.lower():
                self._add_hit(page)
            if monotonic() > slice_end:
                await asyncio.sleep(_PAUSE_SECONDS)
                slice_end = monotonic() + _TIME_SLICE_SECONDS
        self._scan_task = None
        self._controller.schedule_redraw()

    def _iter_page_texts(self) -> Iterator[tuple[Page, str]]:
        items = self._viewport.items
        for item_index in reversed(range(len(items))):
            if items[item_index].is_hidden:
                continue
            with suppress(DeepctxError):  # an unreadable entry displays the error in its own row
                for page_index, text in items[item_index].iter_search_texts(self._viewport.agent):
                    yield Page(item_index, page_index), text

    def _add_hit(self, page: Page) -> None:
        self._hits.append(page)
        self._item_numbers.setdefault(page.item_index, len(self._item_numbers) + 1)
        if len(self._hits) == 1:
            self._show_match(hit_index=0, match_index=-1)
        self._controller.schedule_redraw()

    def _show_older_match(self) -> None:
        if not self._hits:
            return
        if self._match_index > 0:
            self._show_match(self._hit_index, self._match_index - 1)
        else:
            self._show_match((self._hit_index + 1) % len(self._hits), match_index=-1)

    def _show_newer_match(self) -> None:
        if self._current_page is None:
            return
        if self._match_index + 1 < len(self._get_matches(self._current_page)):
            self._show_match(self._hit_index, self._match_index + 1)
        else:
            self._show_match((self._hit_index - 1) % len(self._hits), match_index=0)

    def _show_match(self, hit_index: int, match_index: int) -> None:
        """Scroll to a match of a hit. A negative `match_index` counts from the end."""
        page = self._hits[hit_index]
        self._hit_index = hit_index
        self._expand_to_show(page)
        if matches := self._get_matches(page):
            self._match_index = match_index % len(matches)
            self._viewport.center_on(RowPosition(page, matches[self._match_index][0].row_index))
        else:  # the query is in the source but not in the rendered text
            self._match_index = 0
            self._viewport.center_on(RowPosition(page))

    def _expand_to_show(self, page: Page) -> None:
        """Expand the page's item if it hides a match, and collapse the item that was last expanded this way."""
        viewport = self._viewport
        if self._auto_expanded_index is not None and self._auto_expanded_index != page.item_index:
            viewport.set_expanded(self._auto_expanded_index, False)
            self._auto_expanded_index = None
        item = viewport.items[page.item_index]
        if item.is_expandable and not item.is_expanded and self._has_hidden_matches(page):
            viewport.set_expanded(page.item_index, True)
            self._auto_expanded_index = page.item_index

    def _has_hidden_matches(self, page: Page) -> bool:
        if page.page_index > 0:
            return True
        try:
            source_text = self._viewport.items[page.item_index].get_source_text(self._viewport.agent)
        except DeepctxError:
            return False
        return len(self._get_matches(page)) < source_text.lower().count(self._query.lower())

    def _get_matches(self, page: Page) -> list[_Match]:
        rows = self._viewport.get_rows(page)
        cached = self._match_cache.get(page)
        if cached is None or cached.rows is not rows:
            if len(self._match_cache) > self._viewport.height:
                self._match_cache.clear()
            cached = _PageMatches(rows, _find_matches(self._query, rows))
            self._match_cache[page] = cached
        return cached.matches


def _find_matches(query: str, rows: list[Row]) -> list[_Match]:
    """Find `query` in the unwrapped text of `rows`, and map each match back to its rows."""
    if not query:
        return []
    texts = [row.separator + row.text for row in rows]
    row_starts = [0, *accumulate(map(len, texts))]
    matches = []
    for match in re.finditer(re.escape(query), "".join(texts), re.IGNORECASE):
        first_row_index = bisect_right(row_starts, match.start()) - 1
        last_row_index = bisect_right(row_starts, match.end() - 1) - 1
        parts = []
        for row_index in range(first_row_index, last_row_index + 1):
            text_start = row_starts[row_index] + len(rows[row_index].separator)
            parts.append(_MatchPart(row_index, max(match.start() - text_start, 0), max(match.end() - text_start, 0)))
        matches.append(parts)
    return matches
