"""Logs a source's events so that every call is directly followed by its result."""

from collections import Counter
from itertools import accumulate
from typing import override

from deepctx.context.carryover_format import format_carryover
from deepctx.context.items import truncate_middle
from deepctx.context.summary_validation import extract_title
from deepctx.importers.events import ReplyPart, Rollback, SourceCompaction, SourceEvent
from deepctx.importers.steps import StepBuilder
from deepctx.session.entries import (
    AssistantMessage,
    CarriedMessage,
    Carryover,
    Compaction,
    Message,
    Note,
    Rename,
    Rewind,
    ToolResult,
    UserMessage,
)
from deepctx.session.index import MAX_TITLE_CHARS
from deepctx.session.session import Session
from deepctx.util.clock import Clock
from deepctx.util.text import truncate_line

_CHARACTERS_PER_TOKEN = 4
_MAX_CARRIED_REQUEST_CHARS = 1000
_MAX_CARRIED_CHARS = 8000


class SourceClock(Clock):
    """Gives entries the time of the rows that they come from."""

    def __init__(self) -> None:
        self._timestamp = super().now()

    def set_time(self, timestamp: float | None) -> None:
        """Move to `timestamp`, if the row has one."""
        self._timestamp = timestamp or self._timestamp

    @override
    def now(self) -> float:
        return self._timestamp


class SessionWriter:
    """Buffers one step at a time. `counts` has what was written, by noun."""

    def __init__(self, session: Session, clock: SourceClock, skipped_counts: Counter[str]) -> None:
        self.counts: Counter[str] = Counter()
        self._session = session
        self._clock = clock
        self._skipped_counts = skipped_counts
        self._step: StepBuilder | None = None
        self._step_timestamp: float | None = None
        self._delayed_events: list[SourceEvent] = []  # arrived while a call had no result
        self._used_call_ids: set[str] = set()
        self._requests: list[CarriedMessage] = []
        self._boundary_ids: dict[str, int] = {}  # by row key: the last entry before that row's step
        self._character_totals = {0: 0}  # by entry id: the size of all messages up to it
        self._last_message_id = 0
        self._last_replaced_id = 0

    def write_event(self, event: SourceEvent) -> None:
        """Add `event` to the current step, or finish that step and log it."""
        match event.content:
            case ReplyPart() as part:
                self._add_reply_part(part, event.timestamp)
            case ToolResult() as result:
                if not (self._step and self._step.add_result(result)):
                    self._skipped_counts["orphaned result"] += 1
            case UserMessage() | Note() | Rename() if self._step and self._step.has_open_calls:
                self._delayed_events.append(event)
            case _:
                self.finish_step()
                self._boundary_ids.setdefault(event.row_key, self._last_message_id)
                self._write_between_steps(event)
        self._boundary_ids.setdefault(event.row_key, self._last_message_id)

    def finish_step(self) -> None:
        """Log the buffered step, and the messages that were waiting for it."""
        if self._step:
            self._clock.set_time(self._step_timestamp)
            for entry in self._step.build_entries():
                self._append_message(entry)
        self._step = None
        for event in self._delayed_events:
            self._write_between_steps(event)
        self._delayed_events = []

    def _add_reply_part(self, part: ReplyPart, timestamp: float | None) -> None:
        if self._step is None or not self._step.accepts(part):
            self.finish_step()
            self._step = StepBuilder(part.reply_key, self._used_call_ids)
            self._step_timestamp = timestamp
        self._step.add_part(part.message)

    def _write_between_steps(self, event: SourceEvent) -> None:
        self._clock.set_time(event.timestamp)
        match event.content:
            case UserMessage() as message if message.text.strip() or message.images:
                self._append_request(message)
            case Note() as note if note.text.strip():
                self._append_message(note)
            case SourceCompaction() as compaction:
                self._append_compaction(compaction)
            case Rollback(request_count) if request_count > 0 and self._requests:
                self._session.append(Rewind(target=self._requests[-request_count:][0].id))
                del self._requests[-request_count:]
            case Rename(name=name):
                self._session.append(Rename(name=truncate_line(name, MAX_TITLE_CHARS)))

    def _append_request(self, message: UserMessage) -> None:
        message = self._append_message(message)
        text = truncate_middle(message.text, _MAX_CARRIED_REQUEST_CHARS, message.id)
        self._requests.append(CarriedMessage(message.id, "request", text, is_shortened=text != message.text))
        self.counts["request"] += 1

    def _append_message[EntryT: Message | Note](self, entry: EntryT) -> EntryT:
        if not (self._session.is_persisted or isinstance(entry, UserMessage)):
            self._append_request(UserMessage(text="(The imported file starts after the user's first message.)"))
        entry = self._session.append(entry)
        size = len(entry.text)
        if isinstance(entry, AssistantMessage):
            size += sum(len(call.arguments) for call in entry.calls)
            self.counts["call"] += len(entry.calls)
        self._character_totals[entry.id] = self._character_totals[self._last_message_id] + size
        self._last_message_id = entry.id
        return entry

    def _append_compaction(self, source: SourceCompaction) -> None:
        if not self._session.is_persisted:  # the file continues a session that is stored elsewhere
            self._append_message(Note(text=f"Summary of the earlier conversation:\n{source.summary}", kind="warning"))
            return
        last_id = max(self._boundary_ids.get(source.first_kept_key, self._last_message_id), self._last_replaced_id)
        first_id = next((entry_id for entry_id in self._character_totals if entry_id > self._last_replaced_id), last_id)
        replaced = (min(first_id, last_id), last_id)
        carryover = self._build_carryover(last_id)
        carried = format_carryover(carryover, replaced)
        kept_characters = self._count_characters_after(last_id) + len(source.summary) + len(carried)
        self.counts["checkpoint"] += 1
        compaction = Compaction(
            number=self.counts["checkpoint"],
            title=extract_title(source.summary),
            summary=source.summary,
            cause="manual" if source.is_manual else "threshold",
            replaced=replaced,
            carried=carried,
            carryover=carryover,
            before=source.tokens_before
            or self._count_characters_after(self._last_replaced_id) // _CHARACTERS_PER_TOKEN,
            after=kept_characters // _CHARACTERS_PER_TOKEN,
        )
        self._session.append(compaction)
        self._session.write_checkpoint(compaction.number, compaction.title, compaction.summary)
        self._last_replaced_id = last_id

    def _build_carryover(self, last_replaced_id: int) -> Carryover:
        """Carry the newest replaced requests, as deepctx's own compactions do."""
        newest_first = [request for request in reversed(self._requests) if request.id <= last_replaced_id]
        totals = accumulate(len(request.text) for request in newest_first)
        kept_count = sum(1 for total in totals if total <= _MAX_CARRIED_CHARS)
        dropped_ids = sorted(request.id for request in newest_first[kept_count:])
        return Carryover("ask", tuple(reversed(newest_first[:kept_count])), dropped_request_ids=tuple(dropped_ids))

    def _count_characters_after(self, entry_id: int) -> int:
        return self._character_totals[self._last_message_id] - self._character_totals[entry_id]
