"""/session, /resume, /new and /fork."""

import shlex

from deepctx.agent.agent import Agent
from deepctx.commands import checkpoints, pins, session_info
from deepctx.commands.arguments import extract_flag, split_first_word, strip_quotes
from deepctx.commands.result import CommandResult, ConfirmSessionDeletion, OpenDialog
from deepctx.session.entries import Rename
from deepctx.session.index import MAX_TITLE_CHARS
from deepctx.session.session import Session
from deepctx.util.errors import UsageError
from deepctx.util.formatting import format_table, format_timestamp
from deepctx.util.text import pluralize, truncate_line

_MAX_LISTED_SESSIONS = 50
_JSON_FIELDS = ("id", "name", "title", "requests", "checkpoints", "created", "updated")


async def run_subcommand(agent: Agent, argument: str) -> CommandResult:
    """Run a subcommand of /session."""
    match split_first_word(argument):
        case "" | "info", "":
            return await session_info.show_info(agent, "")
        case "files", "":
            return await session_info.list_files(agent, "")
        case "plan", "":
            return await session_info.show_plan(agent, "")
        case "pins", "":
            return await pins.list_pins(agent, "")
        case "checkpoints", number:
            return await checkpoints.show_checkpoints(agent, number)
        case "rename", name:
            return _rename_session(agent, name)
        case "delete", remainder:
            return await _delete_session(agent, remainder)
    raise UsageError("Usage: /session [info | checkpoints [N] | files | plan | pins | rename NAME | delete [ID]]")


async def resume_session(agent: Agent, argument: str) -> CommandResult:
    """Switch to the session whose id, id prefix or name is `argument`, or list the sessions if it is empty."""
    if not argument:
        return _list_sessions(agent)
    store = agent.session.store
    session_id = store.find_session(strip_quotes(argument), agent.cwd)
    if session_id == agent.session.id:
        return CommandResult("That is this session.")
    session = Session.open(session_id, agent.runtime.clock, store, cwd=agent.cwd)
    if session.cwd != agent.cwd:  # it needs that project's settings, tools and permissions
        session.close()
        command = f"cd {shlex.quote(str(session.cwd))} && {store.resume_command} {session_id}"
        raise UsageError(f"That session belongs to another directory. To continue it: {command}")
    await agent.open_session(session)
    return CommandResult(f"Resumed session {session_id}.")


async def start_session(agent: Agent, argument: str) -> CommandResult:
    """Switch to an empty session."""
    previous = agent.session
    await agent.open_session(Session.create(agent.cwd, agent.runtime.clock, previous.store))
    if previous.is_persisted:
        return CommandResult(f"New session. /resume {previous.id} returns to the last one.")
    return CommandResult("New session.")


async def fork_session(agent: Agent, argument: str) -> CommandResult:
    """Switch to a copy of the session, named `argument` if one is given."""
    original = agent.session
    name = _parse_name(argument)
    if not original.is_persisted:
        raise UsageError("There is nothing to fork yet.")
    fork = original.fork()
    if name:
        fork.append(Rename(name=name))
    await agent.open_session(fork)
    text = f"Now in session {fork.id}, a copy. /resume {original.id} returns to the original."
    return CommandResult(text, data={"type": "fork", "id": fork.id, "forked_from": original.id})


def _rename_session(agent: Agent, argument: str) -> CommandResult:
    name = _parse_name(argument)
    if not name:
        raise UsageError("Usage: /session rename NAME")
    agent.rename_session(name)
    return CommandResult(f"This session is now called {name}.")


def _parse_name(argument: str) -> str:
    if len(argument) > MAX_TITLE_CHARS:
        raise UsageError(f"A session's name can have at most {MAX_TITLE_CHARS} characters.")
    return truncate_line(strip_quotes(argument), MAX_TITLE_CHARS)


async def _delete_session(agent: Agent, argument: str) -> CommandResult:
    query, is_confirmed = extract_flag(argument, "--yes")
    current = agent.session
    if not query and not current.is_persisted:
        raise UsageError("There is no session to delete yet. To delete another: /session delete ID")
    session_id = current.store.find_session(strip_quotes(query), agent.cwd) if query else current.id
    if not is_confirmed:
        text = (
            "Nothing is deleted yet. To delete the session and its checkpoints permanently: "
            f"/session delete {session_id} --yes"
        )
        return CommandResult(text, action=ConfirmSessionDeletion(session_id))
    if session_id == current.id:
        await start_session(agent, "")
    current.store.delete_session(session_id)
    return CommandResult(f"Deleted session {session_id}.")


def _list_sessions(agent: Agent) -> CommandResult:
    sessions = agent.session.store.list_sessions(agent.cwd)
    rows = [
        (info.id, format_timestamp(info.updated), info.requests, truncate_line(info.title, 60))
        for info in sessions[:_MAX_LISTED_SESSIONS]
    ]
    text = "No session in this directory."
    if rows:
        text = format_table([("ID", "Last used", "Messages", "Title"), *rows], right_aligned=(2,))
    if len(sessions) > len(rows):
        text += f"\n… and {pluralize(len(sessions) - len(rows), 'older session')}"
    items = [{name: getattr(info, name) for name in _JSON_FIELDS} for info in sessions]
    return CommandResult(text, data={"type": "sessions", "sessions": items}, action=OpenDialog("sessions"))
