"""Events that agents publish. Listeners are called synchronously, in the order in which the events happen."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from deepctx.providers.base import StreamEvent
from deepctx.session.entries import AnyEntry, ToolCall

MAIN_AGENT_ID = "main"
USER_CALL_ID = "deepctx-shell"  # of a `!` command; one that runs beside a turn has a numeric suffix

TurnOutcome = Literal["done", "interrupted", "failed"]


class BaseEvent(Struct, frozen=True, kw_only=True):
    """Fields common to all events. `SessionRecorder.publish` sets `agent_id`."""

    agent_id: str = MAIN_AGENT_ID


class EntryLogged(BaseEvent, frozen=True):
    """An entry is in the log and applied to the context. An `AssistantMessage` supersedes the streamed deltas."""

    entry: AnyEntry


class ReplyProgress(BaseEvent, frozen=True):
    """A delta of the reply being streamed, or a retry that invalidates the deltas so far."""

    progress: StreamEvent


class SummaryProgress(BaseEvent, frozen=True):
    """`Agent.streamed_summary` has changed."""


class ToolStarted(BaseEvent, frozen=True):
    """A tool call passed its permission check and is executing."""

    call: ToolCall


class ToolOutput(BaseEvent, frozen=True):
    """A chunk of live output from a running command."""

    call_id: str
    text: str


class TurnEnded(BaseEvent, frozen=True):
    """The last event of a turn. The agent is idle and the log is flushed."""

    outcome: TurnOutcome
    duration_seconds: float
    error: str = ""  # also published as an error Notice


class SessionOpened(BaseEvent, frozen=True):
    """The agent switched to another session; views of the previous one are obsolete."""


class StateChanged(BaseEvent, frozen=True):
    """State outside the log changed: the message queue, the compaction status, the model or an MCP server."""


class SubagentStatus(Struct, frozen=True, kw_only=True):
    """A running sub-agent's identity and progress."""

    id: str  # of its session
    call_id: str
    name: str
    title: str
    step_count: int = 0
    activity: str = ""  # the latest tool call or retry of this step
    used_tokens: int = 0
    window: int = 0
    is_compacting: bool = False


class SubagentEvent(BaseEvent, frozen=True):
    """An `event` of a sub-agent, as its parent republishes it. `status` is the state after that event."""

    status: SubagentStatus
    event: Event


Event = (
    SubagentEvent
    | EntryLogged
    | ReplyProgress
    | SummaryProgress
    | ToolStarted
    | ToolOutput
    | TurnEnded
    | SessionOpened
    | StateChanged
)
type EventListener = Callable[[Event], None]
