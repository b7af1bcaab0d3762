"""The single write path to a session: append to the log, update the context, notify listeners."""

from typing import Literal

from msgspec.structs import replace

from deepctx.agent.events import MAIN_AGENT_ID, EntryLogged, Event, EventListener
from deepctx.context.history import create_interrupted_result
from deepctx.context.state import Context, build_context
from deepctx.context.tokenizer import Tokenizer
from deepctx.session.entries import AnyEntry, CompactionUndo, Notice, Rewind, RewindUndo, ToolCall, ToolResult
from deepctx.session.session import Session
from deepctx.session.subagents import find_open_call_subagent, format_transcript_reference
from deepctx.util.errors import DeepctxError


class SessionRecorder:
    """Owns one agent's session, the context derived from it, and the event listeners."""

    def __init__(self, session: Session, agent_id: str = MAIN_AGENT_ID) -> None:
        self.tokenizer = Tokenizer()
        self._agent_id = agent_id
        self._listeners: list[EventListener] = []
        self._session = session
        self._context = build_context(session, self.tokenizer)

    @property
    def session(self) -> Session:
        """The open session."""
        return self._session

    @property
    def is_subagent(self) -> bool:
        """Whether this is the log of another agent than the main one."""
        return self._agent_id != MAIN_AGENT_ID

    @property
    def context(self) -> Context:
        """The current context. A rewind, an undo or another session replaces the object, so do not cache it."""
        return self._context

    def open_session(self, session: Session) -> None:
        """Switch to `session`, and close the previous one."""
        previous_session = self._session
        self._context = build_context(session, self.tokenizer)
        self._session = session
        self._close_session(previous_session)

    def record[EntryT: AnyEntry](self, entry: EntryT) -> EntryT:
        """Log `entry` and return it as stored, with its id. If the write fails, the context is unchanged."""
        entry = self._session.append(entry)
        if isinstance(entry, CompactionUndo | Rewind | RewindUndo):
            self._context = build_context(self._session, self.tokenizer)
        else:
            self._context.apply(entry)
        self.publish(EntryLogged(entry))
        self._report_storage_warnings()
        return entry

    def record_notice(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        """Show `text` to the user, even if the log cannot be written."""
        notice = Notice(text=text, level=level)
        try:
            self.record(notice)
        except DeepctxError:
            self.publish(EntryLogged(notice))

    def close_open_calls(self) -> None:
        """Record an "interrupted" result for each tool call that a crash left without one."""
        for call in list(self._context.history.open_calls.values()):
            self.record(self.build_interrupted_result(call))

    def build_interrupted_result(self, call: ToolCall) -> ToolResult:
        """Return the result of an interrupted call. That of a sub-agent refers to its transcript."""
        result = create_interrupted_result(call)
        if start := find_open_call_subagent(self._session, call.id):
            return replace(result, text=f"{result.text}\n{format_transcript_reference(start.session)}")
        return result

    def sync(self) -> None:
        """Flush the log to the storage device."""
        self._session.sync()
        self._report_storage_warnings()

    def close(self) -> None:
        """Release the session for other processes."""
        self._close_session(self._session)

    def subscribe(self, listener: EventListener) -> None:
        """Call `listener` with every later event."""
        self._listeners.append(listener)

    def unsubscribe(self, listener: EventListener) -> None:
        """Stop calling `listener`."""
        self._listeners = [other for other in self._listeners if other != listener]

    def publish(self, event: Event) -> None:
        """Deliver `event` to the listeners, with this agent's id."""
        event = replace(event, agent_id=self._agent_id)
        for listener in self._listeners:
            listener(event)

    def _report_storage_warnings(self) -> None:
        for warning in self._session.pop_warnings():
            self.record_notice(warning, "warning")

    def _close_session(self, session: Session) -> None:
        session.close()
        for warning in session.pop_warnings():
            self.publish(EntryLogged(Notice(text=warning, level="warning")))
