"""What a reader makes of a source's rows, and the base class of readers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from msgspec import Struct

from deepctx.importers.source_file import UNREADABLE, ProgressCallback, Row, SourceFile
from deepctx.session.entries import AssistantMessage, Note, Rename, ToolResult, UserMessage
from deepctx.util.text import truncate_line


class ReplyPart(Struct, frozen=True):
    """Some of a reply. Consecutive parts merge unless their `reply_key` differs."""

    message: AssistantMessage
    reply_key: str = ""


class SourceCompaction(Struct, frozen=True):
    """A summary that replaces everything before the row `first_kept_key`, or everything so far."""

    summary: str
    first_kept_key: str = ""
    tokens_before: int = 0
    is_manual: bool = False


class Rollback(Struct, frozen=True):
    """The user reverted the last `request_count` requests, with all that followed them."""

    request_count: int


type Content = UserMessage | ReplyPart | ToolResult | Note | SourceCompaction | Rollback | Rename


class SourceEvent(Struct, frozen=True):
    """One piece of a conversation, with the identity and time of the row that held it."""

    content: Content
    row_key: str
    timestamp: float | None


class Reader(ABC):
    """Converts one agent's rows. A row that it cannot use is counted in `source.skipped_counts`."""

    agent_name: str

    def __init__(self, source: SourceFile) -> None:
        self.source = source

    @staticmethod
    @abstractmethod
    def recognizes(row: Row) -> bool:
        """Return whether `row` can only have been written by this agent."""

    def scan_rows(self, rows: Iterable[Row]) -> None:  # noqa: B027
        """Look at the whole file before it is converted, if the format needs that."""

    @abstractmethod
    def convert_row(self, row: Row) -> Iterator[Content]:
        """Yield the content of `row`. A row of the wrong shape may raise any error that indexing raises."""

    def get_row_key(self, row: Row, row_index: int) -> str:
        """Return the name by which a compaction can refer to `row`."""
        return str(row_index)

    def iter_events(self, on_progress: ProgressCallback | None = None) -> Iterator[SourceEvent]:
        """Convert the file, in order."""
        self.scan_rows(row for row in self.source.iter_rows() if row is not None)
        for row_index, row in enumerate(self.source.iter_rows(on_progress)):
            try:
                if row is None:
                    raise ValueError(UNREADABLE)
                contents = list(self.convert_row(row))
            except LookupError, TypeError, AttributeError, ValueError:
                self.source.skipped_counts[UNREADABLE] += 1
                continue
            for content in contents:
                yield SourceEvent(content, self.get_row_key(row, row_index), _parse_timestamp(row))

    def skip_unknown_row(self, row_type: object) -> None:
        """Count a row whose type this reader does not know."""
        self.source.skipped_counts[f"unknown {truncate_line(str(row_type or 'untyped'), 40)} row"] += 1


def _parse_timestamp(row: Row) -> float | None:
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        return datetime.fromisoformat(row["timestamp"]).timestamp()
    return None
