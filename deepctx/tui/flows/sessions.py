"""The flows that switch, delete or rewind a session. Each ends by running the equivalent slash command."""

import asyncio

from deepctx.agent.agent import Agent
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.rewind import NumberedRequest, RewindPicker
from deepctx.tui.dialogs.sessions import (
    DeleteOpenSession,
    ForkSession,
    NewSession,
    ResumeSession,
    SessionPicker,
    ask_to_delete_session,
)
from deepctx.tui.flows.host import FlowHost
from deepctx.util.errors import DeepctxError
from deepctx.workspace.file_restore import RestoreStep, preview_restore


async def run_sessions_flow(host: FlowHost) -> None:
    """Show the session picker, then switch to the session that the user asked for."""
    match await show_dialog(host.app, SessionPicker(host.agent)):
        case NewSession():
            await host.run_commands("/new")
        case ResumeSession(session_id):
            await host.run_commands(f"/resume {session_id}")
        case ForkSession(session_id) if session_id == host.agent.session.id:
            await host.run_commands("/fork")
        case ForkSession(session_id):
            await host.run_commands(f"/resume {session_id}", "/fork")
        case DeleteOpenSession():
            await host.run_commands(f"/session delete {host.agent.session.id} --yes")


async def run_deletion_flow(host: FlowHost, session_id: str) -> None:
    """Delete the session `session_id` if the user confirms it."""
    if await ask_to_delete_session(host.app, f"Session {session_id}"):
        await host.run_commands(f"/session delete {session_id} --yes")


async def run_rewind_flow(host: FlowHost, request_id: int | None = None) -> None:
    """Rewind to the request that the user picks and confirms."""
    agent = host.agent

    async def plan_restore(target_id: int) -> list[RestoreStep]:
        if agent.is_busy:
            raise DeepctxError("The agent is working. Stop it first, or wait.")
        return await asyncio.to_thread(preview_restore, agent.session, target_id)

    if choice := await show_dialog(host.app, RewindPicker(_number_requests(agent), plan_restore, request_id)):
        flag = "--files" if choice.restore_files else "--yes"
        await host.run_commands(f"/rewind {choice.request_number} {flag}")


def _number_requests(agent: Agent) -> list[NumberedRequest]:
    last_compacted_id = agent.context.history.last_compacted_id
    return [
        NumberedRequest(number, message, is_compacted=message.id <= last_compacted_id)
        for number, message in enumerate(agent.context.requests, 1)
    ]
