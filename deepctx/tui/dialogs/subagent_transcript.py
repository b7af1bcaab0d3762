"""A sub-agent's transcript, in the same view as the main chat."""

from dataclasses import dataclass
from typing import ClassVar, override

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from deepctx.agent.agent import Agent
from deepctx.agent.events import Event, SubagentEvent
from deepctx.agent.metrics import ContextMetrics
from deepctx.session.entries import SubagentStart
from deepctx.session.session import Session
from deepctx.tui.chat.view import ChatView
from deepctx.tui.dialogs.base import Dialog

# Nothing here takes text, so the plain navigation keys scroll, as the chat's modified keys do.
_CHAT_KEYS = {"up": "shift+up", "down": "shift+down", "home": "ctrl+home", "end": "ctrl+end", "slash": "ctrl+f"}


@dataclass(frozen=True)
class _SubagentView:
    """An `AgentView` of a sub-agent's log, with token counts on the parent's scale."""

    session: Session
    metrics: ContextMetrics


class SubagentTranscript(Dialog[None]):
    """Follows a running sub-agent, or shows a finished one's log. Raises DeepctxError if that log is gone."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move_up", "scroll", key_display="↑↓"),
        Binding("enter", "select", "browse"),
        Binding("slash", "select", "search"),
    ]

    def __init__(self, parent: Agent, start: SubagentStart) -> None:
        session = parent.subagents.open_session(start)
        super().__init__(f"{start.name}: {start.title}")
        self._parent_agent = parent
        self._subagent_id = start.session
        self.chat = ChatView(_SubagentView(session, parent.metrics))

    @override
    def compose_body(self) -> ComposeResult:
        yield self.chat

    def on_mount(self) -> None:
        """Show the log so far, and follow the later events."""
        self.chat.load_session()
        self._parent_agent.subscribe(self._handle_agent_event)

    def on_unmount(self) -> None:
        """Stop following the sub-agent."""
        self._parent_agent.unsubscribe(self._handle_agent_event)

    @override
    def intercept_key(self, event: events.Key) -> bool:
        key = event.key
        if self.chat.mode is None:
            key = "ctrl+o" if key == "enter" else _CHAT_KEYS.get(key, key)
        return self.chat.process_key(key, event.character or "" if event.is_printable else "")

    def _handle_agent_event(self, event: Event) -> None:
        if isinstance(event, SubagentEvent) and event.status.id == self._subagent_id:
            self.chat.handle_agent_event(event.event)
