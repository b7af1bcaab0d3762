"""The end of a turn: wait until its file changes are logged, and log their size."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from deepctx.agent.recorder import SessionRecorder
from deepctx.session.entries import TurnChanges
from deepctx.util.errors import DeepctxError
from deepctx.workspace.change_tracker import ChangeTracker
lazy from deepctx.workspace.file_changes import list_file_changes


async def run_tracked_turn(
    run_turn: Callable[[], Awaitable[None]], recorder: SessionRecorder, tracker: ChangeTracker, is_request_queued: bool
) -> None:
    """Run a turn of the main agent. However it ends, its changes are then in the log.

    If `is_request_queued`, the turn logs its own request, so the last logged one belongs to the previous turn.
    """
    tracker.resume_scans()
    if recorder.context.mode != "plan":
        tracker.schedule_refresh()
    started_at_id = recorder.session.last_id
    requests = recorder.context.requests
    request_index = len(requests) if is_request_queued else len(requests) - 1
    try:
        await run_turn()
    finally:
        requests = recorder.context.requests
        since = requests[request_index].id if 0 <= request_index < len(requests) else started_at_id
        await _finish_despite_cancellation(_log_turn_changes(recorder, tracker, started_at_id, since))


async def _log_turn_changes(recorder: SessionRecorder, tracker: ChangeTracker, started_at_id: int, since: int) -> None:
    await tracker.wait_until_logged()
    if recorder.context.history.last_file_change_id <= started_at_id:
        return
    with suppress(DeepctxError):  # the line is not worth failing the turn for
        changes = await asyncio.to_thread(list_file_changes, recorder.session, since)
        if changes:
            added = sum(change.added for change in changes)
            removed = sum(change.removed for change in changes)
            recorder.record(TurnChanges(since=since, file_count=len(changes), added=added, removed=removed))


async def _finish_despite_cancellation(work: Awaitable[None]) -> None:
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise
