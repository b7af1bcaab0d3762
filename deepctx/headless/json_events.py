"""The events of `--output-format json`. Their keys are public (docs/scripting.md), so each is written out."""

from collections.abc import Sequence
from typing import Any

from deepctx.agent.events import EntryLogged, Event, ReplyProgress, SubagentEvent, TurnOutcome
from deepctx.providers.base import RetryScheduled
from deepctx.session.entries import (
    AssistantMessage,
    AuxiliaryUsage,
    Compaction,
    Notice,
    Pruning,
    SubagentStart,
    ToolCall,
    ToolResult,
    Usage,
)
from deepctx.session.history import decode_arguments
from deepctx.session.session import Session
lazy from deepctx.commands.checkpoints import build_checkpoint_event

type JsonEvent = dict[str, Any]


def build_json_events(event: Event) -> list[JsonEvent]:
    """Convert an agent event to JSON events. Most kinds have none; a reply has one more for each tool call."""
    match event:
        case EntryLogged(AssistantMessage() as reply):
            return [_build_assistant_event(reply), *map(_build_tool_call_event, reply.calls)]
        case EntryLogged(ToolResult() as result):
            return [_build_tool_result_event(result)]
        case EntryLogged(Pruning() as pruning):
            return [_build_pruning_event(pruning)]
        case EntryLogged(Compaction() as compaction):
            return [build_checkpoint_event(compaction)]
        case EntryLogged(Notice() as notice):
            return [{"type": "notice", "level": notice.level, "text": notice.text}]
        case ReplyProgress(RetryScheduled(reason, attempt, seconds)):
            return [{"type": "retry", "reason": reason, "attempt": attempt, "seconds": seconds}]
        case EntryLogged(SubagentStart() as start):
            return [_build_subagent_start_event(start)]
        case SubagentEvent(status, inner_event):
            # Nested, so that a reader of `assistant` events never takes a sub-agent's reply for the answer.
            nested_events = build_json_events(inner_event)
            return [{"type": "subagent_event", "subagent": status.id, "event": nested} for nested in nested_events]
        case _:
            return []


def build_session_event(session: Session) -> JsonEvent:
    """Build the first event of a turn."""
    return {"type": "session", "id": session.id, "cwd": str(session.cwd)}


def build_result_event(
    *, outcome: TurnOutcome, answer: str, error: str, session_id: str | None, requests: Sequence[AuxiliaryUsage]
) -> JsonEvent:
    """Build the last event of a run, with the totals of `requests`. The cost is null if no price is known."""
    known_costs = [request.cost for request in requests if request.cost is not None]
    return {
        "type": "result",
        "outcome": outcome,
        "text": answer,
        "error": error,
        "session": session_id,
        "requests": len(requests),
        "usage": _sum_usage([request.usage for request in requests]),
        "cost": sum(known_costs) if known_costs else None,
    }


def _build_assistant_event(reply: AssistantMessage) -> JsonEvent:
    return {
        "type": "assistant",
        "id": reply.id,
        "text": reply.text,
        "reasoning": reply.reasoning,
        "stop": reply.stop,
        "model": reply.model,
        "cost": reply.cost,
        "usage": _sum_usage([reply.usage]),
    }


def _build_tool_call_event(call: ToolCall) -> JsonEvent:
    return {"type": "tool_call", "call_id": call.id, "name": call.name, "arguments": decode_arguments(call)}


def _build_tool_result_event(result: ToolResult) -> JsonEvent:
    return {
        "type": "tool_result",
        "id": result.id,
        "call_id": result.call_id,
        "name": result.name,
        "text": result.text,
        "failed": result.failed,
    }


def _build_subagent_start_event(start: SubagentStart) -> JsonEvent:
    return {"type": "subagent_start", "subagent": start.session, "call_id": start.call_id, "agent": start.name}


def _build_pruning_event(pruning: Pruning) -> JsonEvent:
    return {
        "type": "pruning",
        "id": pruning.id,
        "cause": pruning.cause,
        "before": pruning.before,
        "after": pruning.after,
    }


def _sum_usage(usages: Sequence[Usage]) -> dict[str, int]:
    return {
        "input": sum(usage.input for usage in usages),
        "output": sum(usage.output for usage in usages),
        "cache_read": sum(usage.cache_read for usage in usages),
        "cache_write": sum(usage.cache_write for usage in usages),
    }
