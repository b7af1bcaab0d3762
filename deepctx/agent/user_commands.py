"""The user's own `!` commands, which run in place of a turn or beside one."""

import asyncio
import json
from collections.abc import Callable
from itertools import count

from deepctx.agent.events import USER_CALL_ID, StateChanged, ToolOutput, ToolStarted
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.toolset import Toolset
from deepctx.session.entries import CommandOutput, Note, ToolCall
from deepctx.tools.builtin.bash import INTERRUPTED_FOOTER, CommandInterruptedError
from deepctx.util.errors import DeepctxError
from deepctx.util.text import sanitize_text


class UserCommandRunner:
    """Owns the tasks of the commands that run beside a turn. `submit_note` logs a result when that is safe."""

    def __init__(
        self, recorder: SessionRecorder, models: ModelManager, tools: Toolset, submit_note: Callable[[Note], None]
    ) -> None:
        self._recorder = recorder
        self._models = models
        self._tools = tools
        self._submit_note = submit_note
        self._tasks: set[asyncio.Task[None]] = set()
        self._call_numbers = count(1)

    @property
    def has_concurrent_commands(self) -> bool:
        """Whether a command that `start_concurrent_command` started is still running."""
        return bool(self._tasks)

    async def execute_command(self, command: str, call_id: str = USER_CALL_ID) -> Note:
        """Run `command`, publishing its output, and return the note that reports it to the model.

        On cancellation, a note with the output so far is submitted instead.
        """
        self._recorder.publish(ToolStarted(ToolCall(call_id, "bash", json.dumps({"command": command}))))
        budget_bytes = self._models.get_budget().max_step_output_bytes
        try:
            result = await self._tools.execute_user_command(
                command, budget_bytes, lambda text: self._recorder.publish(ToolOutput(call_id, text))
            )
        except CommandInterruptedError as error:
            self._submit_or_report(_create_note(command, error.outcome.text, error.outcome.output))
            raise
        except asyncio.CancelledError:
            self._submit_or_report(_create_note(command, INTERRUPTED_FOOTER))
            raise
        return _create_note(command, result.text, result.output)

    def start_concurrent_command(self, command: str) -> None:
        """Run `command` without affecting the turn, which it may outlive."""
        task = asyncio.create_task(self._execute_and_submit(command), eager_start=True)
        self._tasks.add(task)
        task.add_done_callback(self._forget_task)

    def cancel_concurrent_commands(self) -> None:
        """Request cancellation once: a second request would abort the cleanup of the first."""
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()

    async def stop(self) -> None:
        """Cancel the concurrent commands, and wait for their cleanup."""
        self.cancel_concurrent_commands()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _execute_and_submit(self, command: str) -> None:
        self._submit_or_report(await self.execute_command(command, f"{USER_CALL_ID}-{next(self._call_numbers)}"))

    def _submit_or_report(self, note: Note) -> None:
        try:
            self._submit_note(note)
        except DeepctxError as error:
            self._recorder.record_notice(str(error), "error")

    def _forget_task(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._recorder.publish(StateChanged())


def _create_note(command: str, result_text: str, output: CommandOutput | None = None) -> Note:
    command = sanitize_text(command)
    return Note(text=f"The user ran: {command}\n{result_text}", kind="shell", command=command, output=output)
