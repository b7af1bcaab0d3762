"""One sub-agent's turn as its parent sees it: progress, cost and the final report."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Protocol

from msgspec.structs import replace

from deepctx.agent.compactor import CompactionStatus
from deepctx.agent.events import (
    EntryLogged,
    Event,
    EventListener,
    ReplyProgress,
    StateChanged,
    SubagentEvent,
    SubagentStatus,
    ToolStarted,
    TurnEnded,
)
from deepctx.agent.recorder import SessionRecorder
from deepctx.context.gauge import ContextUsage
from deepctx.context.state import Context
from deepctx.providers.base import RetryScheduled
from deepctx.session.call_summary import format_call_label
from deepctx.session.entries import AssistantMessage, AuxiliaryUsage, Mode, SubagentStart, ToolResult
from deepctx.session.markers import REFUSAL_REASON_PREFIX
from deepctx.session.session import Session
from deepctx.session.subagents import format_transcript_reference
from deepctx.tools.base import ToolOutcome
from deepctx.util.errors import DeepctxError
from deepctx.util.text import pluralize

MAX_LISTED_PATHS = 30


class Subagent(Protocol):
    """The part of `Agent` that a parent uses. `Agent` itself cannot be named here, because it owns these objects."""

    @property
    def session(self) -> Session:
        """The open session."""

    @property
    def context(self) -> Context:
        """What the next request holds."""

    @property
    def compaction_status(self) -> CompactionStatus | None:
        """The running compaction, if any."""

    def get_context_usage(self) -> ContextUsage:
        """Return the gauge's figures."""

    def subscribe(self, listener: EventListener) -> None:
        """Call `listener` with each later event."""

    def send_message(self, text: str) -> None:
        """Start a turn."""

    def retry_turn(self) -> None:
        """Start a turn on the current context."""

    def inherit_permissions(self, parent_mode: Mode) -> None:
        """Apply the runtime's current rules and `parent_mode`."""

    def switch_model(self, provider: str = "", model: str = "", effort: str = "") -> Awaitable[None]:
        """Use another model from the next step on."""

    def close(self) -> Awaitable[None]:
        """Cancel all work and release the session."""


class SubagentRun:
    """Observes `agent`: republishes its events through `parent`, and copies its usage to the parent's log."""

    def __init__(self, agent: Subagent, start: SubagentStart, parent: SessionRecorder) -> None:
        self.agent = agent
        self._parent = parent
        self._status = SubagentStatus(id=start.session, call_id=start.call_id, name=start.name, title=start.title)
        self._last_reply: AssistantMessage | None = None
        self._refusals: list[str] = []
        self._turn_ends: asyncio.Queue[TurnEnded] = asyncio.Queue()
        agent.subscribe(self._handle_event)

    @property
    def status(self) -> SubagentStatus:
        """The progress as of the last event."""
        return self._status

    async def wait_for_turn_end(self) -> TurnEnded:
        """Wait for the turn only. A compaction that is still running then is of no use."""
        return await self._turn_ends.get()

    def build_report(self, turn_end: TurnEnded, command_paths: list[str]) -> ToolOutcome:
        """Return the result of the `task` call. If the sub-agent did not finish, it says why.

        `command_paths` are the files that changed while its commands and MCP calls ran.
        """
        reply = self._last_reply or AssistantMessage()
        problem = _describe_problem(turn_end, reply)
        edited_paths = [path for path, action in self.agent.context.file_actions.items() if action == "changed"]
        notes = [
            *self._refusals,
            _format_paths("edited", edited_paths),
            _format_paths("changed during its commands", command_paths),
            format_transcript_reference(self._status.id),
        ]
        text = "\n".join(filter(None, [problem, reply.text.strip(), *notes]))
        if problem:
            return ToolOutcome(text, "failed", failed=True)
        return ToolOutcome(text, pluralize(self._status.step_count, "step"))

    def _handle_event(self, event: Event) -> None:
        match event:
            case EntryLogged(AssistantMessage() as reply):
                self._last_reply = reply
                self._status = replace(self._status, step_count=self._status.step_count + 1, activity="")
                self._record_usage(reply)
            case EntryLogged(AuxiliaryUsage() as request):
                self._record_usage(request)
            case EntryLogged(ToolResult(is_refused=True, name=name, text=text)) if REFUSAL_REASON_PREFIX in text:
                self._refusals.append(f"[{name}: {text}]")  # the user's reason also binds the parent
            case ToolStarted(call):
                self._status = replace(self._status, activity=format_call_label(call))
            case ReplyProgress(RetryScheduled(reason)):
                self._status = replace(self._status, activity=f"retrying: {reason}")
            case TurnEnded():
                self._turn_ends.put_nowait(event)
        if isinstance(event, EntryLogged | StateChanged):
            usage = self.agent.get_context_usage()
            is_compacting = self.agent.compaction_status is not None
            self._status = replace(
                self._status, used_tokens=usage.used, window=usage.window, is_compacting=is_compacting
            )
        self._parent.publish(SubagentEvent(self._status, event))

    def _record_usage(self, request: AssistantMessage | AuxiliaryUsage) -> None:
        if isinstance(request, AssistantMessage) and request.stop == "interrupted":
            return  # the server reported no usage
        usage = AuxiliaryUsage(purpose="subagent", model=request.model, usage=request.usage, cost=request.cost)
        with suppress(DeepctxError):  # a listener must not raise; logging the call's result reports the error
            self._parent.record(usage)


def _format_paths(label: str, paths: list[str]) -> str:
    if len(paths) > MAX_LISTED_PATHS:
        paths = [*paths[:MAX_LISTED_PATHS], f"{len(paths) - MAX_LISTED_PATHS} more"]
    return f"[{label}: {', '.join(paths)}]" if paths else ""


def _describe_problem(turn_end: TurnEnded, reply: AssistantMessage) -> str:
    if turn_end.outcome != "done":
        return f"The sub-agent stopped before it finished. {turn_end.error}".rstrip()
    if reply.stop == "refused":
        return f"The sub-agent's model refused to answer. {reply.stop_detail}".rstrip()
    if reply.stop == "length":
        return "The sub-agent's report was cut off at the output limit."
    if not reply.text.strip():
        return "The sub-agent finished without a report."
    return ""
