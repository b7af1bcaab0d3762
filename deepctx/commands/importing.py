"""/import."""

import asyncio
import os
from pathlib import Path

from msgspec.structs import asdict

from deepctx.agent.agent import Agent
from deepctx.commands.arguments import strip_quotes
from deepctx.commands.result import CommandResult, ImportSession
from deepctx.session.session import Session
from deepctx.util.formatting import format_table, format_timestamp
from deepctx.util.text import truncate_line
lazy from deepctx.importers.discovery import find_sessions
lazy from deepctx.importers.importer import ImportReport, import_session
lazy from deepctx.importers.source_file import ProgressCallback

NO_SESSIONS_MESSAGE = "Claude Code, Codex and pi have no session for this directory. /import FILE takes any other."


async def run_import(agent: Agent, argument: str) -> CommandResult:
    """Import the file `argument`, or list this directory's sessions. The screen does either in a dialog."""
    path = Path(os.path.expanduser(strip_quotes(argument))) if argument else None  # noqa: PTH111 (it never raises)
    if agent.runtime.questions.has_user:
        return CommandResult(action=ImportSession(path))
    if path is None:
        return await _list_sessions(agent)
    report = await copy_session(agent, path)
    await open_imported_session(agent, report)
    text = f"{report.text}\nTo continue it: {agent.session.store.resume_command} {report.session_id}"
    fields = {name: value for name, value in asdict(report).items() if name != "text"}
    return CommandResult(text, data={"type": "import", **fields})


async def copy_session(agent: Agent, path: Path, on_progress: ProgressCallback | None = None) -> ImportReport:
    """Import `path` into the agent's project, in a worker thread, which also calls `on_progress`."""
    store = agent.session.store
    return await asyncio.to_thread(import_session, path, agent.cwd, store, agent.settings, on_progress)


async def open_imported_session(agent: Agent, report: ImportReport) -> None:
    """Switch to the session that an import has stored."""
    session = await asyncio.to_thread(Session.open, report.session_id, agent.runtime.clock, agent.session.store)
    await agent.open_session(session)


async def _list_sessions(agent: Agent) -> CommandResult:
    sessions = await asyncio.to_thread(find_sessions, agent.cwd)
    rows = [
        (
            session.source,
            format_timestamp(session.updated),
            truncate_line(session.title, 40),
            truncate_line(session.path, 1000),
        )
        for session in sessions
    ]
    text = format_table([("Agent", "Last used", "Title", "File"), *rows]) if rows else NO_SESSIONS_MESSAGE
    return CommandResult(text, data={"type": "importable", "sessions": [asdict(session) for session in sessions]})
