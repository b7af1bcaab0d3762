"""Finding the sub-agents of a session. Each has its own session, in the parent's `agents` directory."""

from deepctx.session.entries import AssistantMessage, SubagentStart
from deepctx.session.session import Session


def open_subagent_session(parent: Session, start: SubagentStart) -> Session:
    """Open the sub-agent's log as it is now, without locking it. Raise DeepctxError if it is gone."""
    session = Session.open_read_only(start.session, parent.subagent_store)
    session.redactor = parent.redactor
    return session


def find_open_call_subagent(parent: Session, call_id: str) -> SubagentStart | None:
    """Return the sub-agent that the call `call_id` of the latest reply started, if any."""
    for entry_id in range(parent.last_id, 0, -1):
        match parent.read_entry(entry_id) if entry_id in parent else None:
            case SubagentStart() as start if start.call_id == call_id:
                return start
            case AssistantMessage():
                break
    return None


def format_transcript_reference(session_id: str) -> str:
    """Return the line of a `task` result that tells the model how to read the sub-agent's transcript."""
    return f"[transcript: recall with session {session_id}]"
