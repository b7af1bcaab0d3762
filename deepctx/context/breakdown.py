"""The size of the messages by category, and the largest of them, updated one item at a time."""

from bisect import bisect_left, insort
from typing import Literal, NamedTuple, get_args

from deepctx.context.history import History
from deepctx.context.items import Item
from deepctx.context.token_estimator import MESSAGE_OVERHEAD_TOKENS, TokenEstimator, add_counts
from deepctx.context.tokenizer import TokenCounts
from deepctx.session.entries import Note, ToolCall, ToolResult

MessageCategory = Literal["user", "assistant", "files", "commands", "other_tools", "summary", "instructions"]

MAX_LARGEST_ITEM_COUNT = 5

_CATEGORY_BY_TOOL: frozendict[str, MessageCategory] = frozendict(read="files", bash="commands")
_CATEGORY_BY_KIND: frozendict[str, MessageCategory] = frozendict(
    {"user": "user", "assistant": "assistant", "working-set": "files"}
)


class SizedItem(NamedTuple):
    """An item with its uncalibrated size. A result also has the call that it answers."""

    item: Item
    category: MessageCategory
    size: TokenCounts
    call: ToolCall | None


class MessageBreakdown:
    """Adds each item once. It starts over only when the history is rewritten or the estimator measures anew."""

    def __init__(self, history: History, estimator: TokenEstimator) -> None:
        self._history = history
        self._estimator = estimator
        self._reset_totals()

    def estimate_category_tokens(self) -> dict[MessageCategory, float]:
        """Return the calibrated size of each category, in display order."""
        self._add_new_items()
        return {category: self._estimator.calibrate(size) for category, size in self._totals.items()}

    def list_largest_items(self) -> list[SizedItem]:
        """Return up to `MAX_LARGEST_ITEM_COUNT` items, largest first."""
        self._add_new_items()
        return self._largest_items

    def classify_item(self, item: Item) -> MessageCategory:
        """Return the category that holds most of `item`."""
        sizes = self._split_item(item)
        return max(sizes, key=lambda category: sizes[category].total)

    def _reset_totals(self) -> None:
        self._items = self._history.items
        self._size_version = self._estimator.size_version
        self._added_count = 0
        self._totals: dict[MessageCategory, TokenCounts] = dict.fromkeys(get_args(MessageCategory), TokenCounts(0, 0))
        self._largest_items: list[SizedItem] = []
        self._last_calls: dict[str, ToolCall] = {}

    def _add_new_items(self) -> None:
        if self._items is not self._history.items or self._size_version != self._estimator.size_version:
            self._reset_totals()
        for item in self._items[self._added_count :]:
            if item.calls:
                self._last_calls = {call.id: call for call in item.calls}
            for category, size in self._split_item(item).items():
                self._totals[category] = add_counts([self._totals[category], size])
            self._rank_item(item)
        self._added_count = len(self._items)

    def _rank_item(self, item: Item) -> None:
        size = self._estimator.get_item_size(item)
        largest_items = self._largest_items
        if len(largest_items) == MAX_LARGEST_ITEM_COUNT and size.total <= largest_items[-1].size.total:
            return
        call = self._last_calls.get(item.message.call_id) if isinstance(item.message, ToolResult) else None
        sized_item = SizedItem(item, self.classify_item(item), size, call)
        insort(largest_items, sized_item, key=lambda other: -other.size.total)
        del largest_items[MAX_LARGEST_ITEM_COUNT:]

    def _split_item(self, item: Item) -> dict[MessageCategory, TokenCounts]:
        size = self._estimator.get_item_size(item)
        if isinstance(item.message, ToolResult):
            return {_CATEGORY_BY_TOOL.get(item.message.name, "other_tools"): size}
        if item.kind == "user":
            return self._split_request(item, size)
        if item.is_state_note and any(note.id == item.id for note in self._history.instruction_notes.values()):
            return {"instructions": size}
        if item.kind == "summary":
            return self._split_summary(size)
        if item.kind == "note" and self._is_shell_note(item):
            return {"commands": size}
        return {_CATEGORY_BY_KIND.get(item.kind, "summary"): size}

    def _split_request(self, item: Item, size: TokenCounts) -> dict[MessageCategory, TokenCounts]:
        """Separate the typed text from the attachments and images."""
        requests = self._history.requests
        request = requests[bisect_left(requests, item.id, key=lambda request: request.id)]
        if not (request.attachments or item.has_images):
            return {"user": size}
        typed = self._estimator.tokenizer.count_tokens(request.text)
        ascii_tokens = min(typed.ascii_tokens + MESSAGE_OVERHEAD_TOKENS, size.ascii_tokens)
        non_ascii_tokens = min(typed.non_ascii_tokens, size.non_ascii_tokens)
        return {
            "user": TokenCounts(ascii_tokens, non_ascii_tokens),
            "files": TokenCounts(size.ascii_tokens - ascii_tokens, size.non_ascii_tokens - non_ascii_tokens),
        }

    def _split_summary(self, size: TokenCounts) -> dict[MessageCategory, TokenCounts]:
        """Separate the carried instruction files from the rest."""
        carryover = self._history.checkpoints[-1].carryover
        if not (carryover and carryover.instructions):
            return {"summary": size}
        files = self._estimator.tokenizer.count_tokens("\n".join(file.text for file in carryover.instructions))
        rest = TokenCounts(
            max(size.ascii_tokens - files.ascii_tokens, 0), max(size.non_ascii_tokens - files.non_ascii_tokens, 0)
        )
        return {"instructions": files, "summary": rest}

    def _is_shell_note(self, item: Item) -> bool:
        if item.is_state_note or item.is_placeholder:
            return False
        entry = self._history.read_entry(item.id)
        return isinstance(entry, Note) and entry.kind == "shell"
