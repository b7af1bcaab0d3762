"""The lifecycle of the turn task: start, cancellation and completion."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from deepctx.agent.compactor import Compactor
from deepctx.agent.events import TurnEnded, TurnOutcome
from deepctx.agent.heartbeat import Heartbeat
from deepctx.agent.message_queue import MessageQueue
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.runtime import AgentRuntime
from deepctx.agent.window_manager import CompactionCancelledError
from deepctx.providers.base import AuthenticationError
from deepctx.settings.credentials import KEY_VARIABLES
from deepctx.util.errors import DeepctxError, format_error

type TurnFunction = Callable[[], Awaitable[None]]

logger = logging.getLogger(__name__)


class TurnScheduler:
    """Owns the turn task, of which an agent has at most one, and runs the heartbeat between turns."""

    def __init__(
        self,
        *,
        runtime: AgentRuntime,
        recorder: SessionRecorder,
        compactor: Compactor,
        queue: MessageQueue,
        heartbeat: Heartbeat,
        run_turn: TurnFunction,
    ) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._compactor = compactor
        self._queue = queue
        self._heartbeat = heartbeat
        self._run_turn = run_turn
        self._task: asyncio.Task[None] | None = None
        self._last_outcome: TurnOutcome = "done"

    @property
    def is_running(self) -> bool:
        """True from `start_turn` until just before `TurnEnded` is published."""
        return self._task is not None

    def start_turn(self, run: TurnFunction | None = None) -> None:
        """Start the agent loop, or `run` in its place, unless a turn is running."""
        if self._task:
            return
        self._heartbeat.stop()
        self._task = asyncio.ensure_future((run or self._run_turn)())
        # A callback also runs for a task that is cancelled before its first step; a `finally` block would not.
        self._task.add_done_callback(partial(self._finish_turn, started_at=self._runtime.clock.now()))

    def cancel_turn(self) -> None:
        """Request cancellation once: a second request would abort the cleanup of the first."""
        if self._task and not self._task.cancelling():
            self._task.cancel()

    async def wait_until_idle(self) -> TurnOutcome:
        """Wait until neither a turn nor a compaction is running, and return the last turn's outcome."""
        while task := self._task or self._compactor.worker:
            await asyncio.wait([task])
        return self._last_outcome

    async def stop(self) -> None:
        """Cancel the compaction, the turn and the heartbeat, and wait for the turn's cleanup."""
        self._compactor.discard()
        while self._task:
            self.cancel_turn()
            await asyncio.wait([self._task])
        self._compactor.discard()
        self._heartbeat.stop()

    def _finish_turn(self, task: asyncio.Task[None], started_at: float) -> None:
        self._task = None
        error_message = ""
        if task.cancelled() or isinstance(task.exception(), CompactionCancelledError):
            self._last_outcome = "interrupted"
        elif error := task.exception():
            logger.debug("Turn failed", exc_info=error)
            self._last_outcome = "failed"
            error_message = format_error(error)
            if isinstance(error, AuthenticationError):
                error_message += f" ({self._describe_key_replacement()})"
            self._recorder.record_notice(error_message, "error")
        else:
            self._last_outcome = "done"
        with suppress(DeepctxError):  # they stay queued, and the next turn reports the unwritable log
            self._queue.deliver_notes()
        self._compactor.apply_pending_summary()
        self._recorder.sync()

        if self._last_outcome == "done" and self._queue:  # queued between the loop's return and this callback
            self.start_turn()
            return
        if not self._runtime.is_headless:
            self._heartbeat.start()
        duration_seconds = self._runtime.clock.now() - started_at
        self._recorder.publish(TurnEnded(self._last_outcome, duration_seconds, error_message))

    def _describe_key_replacement(self) -> str:
        origin = self._runtime.loaded_settings.origins.get("apiKey")
        if origin and origin.source in KEY_VARIABLES:  # a variable overrides any key that is entered in the TUI
            return f"to replace the key, change {origin.source} and restart deepctx"
        return "to enter a key, run /model in the TUI and press Ctrl+N"
