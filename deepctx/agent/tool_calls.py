"""Scheduling of the tool calls of one step."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import asdict

from deepctx.agent.events import ToolOutput, ToolStarted
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.toolset import Toolset
from deepctx.context.history import create_interrupted_result
from deepctx.session.entries import ToolCall, ToolResult
from deepctx.tools.builtin.bash import CommandInterruptedError
from deepctx.tools.truncation import compute_size_limit

NOT_STARTED_MESSAGE = "Interrupted before it started, so it did not run."


class ToolCallBatch:
    """The calls of one reply. Adjacent read-only calls run concurrently; every other call runs alone."""

    def __init__(self, calls: Sequence[ToolCall], tools: Toolset, recorder: SessionRecorder) -> None:
        self._calls = calls
        self._tools = tools
        self._recorder = recorder
        self._tasks: list[asyncio.Task[ToolResult]] = []  # by call index
        self._results: list[ToolResult] = []  # by call index
        self._started_call_ids: set[str] = set()

    async def run(self, budget_bytes: int, before_group: Callable[[], None]) -> list[ToolResult]:
        """Record one result for each call, in call order, also on cancellation or an error.

        The results share `budget_bytes` by their actual sizes. `before_group` is called before each group of calls.
        """
        remaining_bytes = budget_bytes
        try:
            await self._tools.approve_file_changes(self._calls)
            for group in self._group_calls():
                before_group()
                tasks = [asyncio.create_task(self._execute_call(call, remaining_bytes)) for call in group]
                self._tasks.extend(tasks)
                for index, task in enumerate(tasks, len(self._tasks) - len(tasks)):
                    result = await asyncio.shield(task)  # `_cancel_tasks` then cancels all calls at once
                    size = len(result.text.encode())
                    # A result above an equal share waits for the sizes of the rest, and later results wait behind it.
                    if index == len(self._results) and size <= remaining_bytes // (len(self._calls) - index):
                        self._results.append(self._recorder.record(result))
                        remaining_bytes -= size
        finally:
            await self._cancel_tasks()
            await self._record_remaining_results(remaining_bytes)
        return self._results

    async def _record_remaining_results(self, budget_bytes: int) -> None:
        results = [self._get_final_result(index) for index in range(len(self._results), len(self._calls))]
        max_bytes = compute_size_limit([len(result.text.encode()) for result in results], budget_bytes)
        if not results:
            return
        truncation = asyncio.gather(*(self._tools.truncate_result(result, max_bytes) for result in results))
        try:
            await asyncio.shield(truncation)
        finally:  # the calls have run, so their results are logged even if the turn is cancelled now
            self._results.extend(map(self._recorder.record, await truncation))

    def _group_calls(self) -> Iterator[list[ToolCall]]:
        read_only_calls: list[ToolCall] = []
        for call in self._calls:
            if self._tools.is_read_only(call):
                read_only_calls.append(call)
                continue
            if read_only_calls:
                yield read_only_calls
                read_only_calls = []
            yield [call]
        if read_only_calls:
            yield read_only_calls

    async def _execute_call(self, call: ToolCall, budget_bytes: int) -> ToolResult:
        def report_start() -> None:
            self._started_call_ids.add(call.id)
            self._recorder.publish(ToolStarted(call))

        def report_output(text: str) -> None:
            self._recorder.publish(ToolOutput(call.id, text))

        try:
            return await self._tools.execute_call(call, budget_bytes, report_start, report_output)
        except CommandInterruptedError as error:  # only `_cancel_tasks` cancels this task, and it collects the result
            return ToolResult(call_id=call.id, name=call.name, **asdict(error.outcome))

    async def _cancel_tasks(self) -> None:
        running_tasks = [task for task in self._tasks if not task.done()]
        for task in running_tasks:
            task.cancel()
        if running_tasks:
            await asyncio.wait(running_tasks)

    def _get_final_result(self, index: int) -> ToolResult:
        """Return the call's real result if it finished, and otherwise one that says whether it had started."""
        if index < len(self._tasks):
            task = self._tasks[index]
            if not task.cancelled() and task.exception() is None:
                return task.result()
        call = self._calls[index]
        if call.id in self._started_call_ids:
            return self._recorder.build_interrupted_result(call)
        return create_interrupted_result(call, NOT_STARTED_MESSAGE)
