"""The agent loop: deliver messages, request a reply, execute its tool calls, and repeat until the model answers."""

import asyncio
from collections.abc import Callable
from itertools import count

from deepctx.agent.compactor import Compactor
from deepctx.agent.errors import LimitReachedError, ReplyRefusedError
from deepctx.agent.lifecycle_hooks import LifecycleHooks
from deepctx.agent.loop_detector import LoopDetector
from deepctx.agent.message_queue import MessageQueue
from deepctx.agent.model_caller import ModelCaller
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.outdated_files import OutdatedFileReporter
from deepctx.agent.prefix_manager import PrefixManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.runtime import AgentRuntime
from deepctx.agent.scoped_instructions import ScopedInstructionSender
from deepctx.agent.tool_calls import ToolCallBatch
from deepctx.agent.toolset import Toolset
from deepctx.context.budget import Budget
from deepctx.session.entries import AssistantMessage

# A headless run needs exact token counts only from this fraction of the compaction threshold on.
TOKENIZER_LOAD_FRACTION = 0.9


class TurnLoop:
    """Runs the steps of a turn. `require_directory` raises if the project directory is gone."""

    def __init__(
        self,
        *,
        runtime: AgentRuntime,
        recorder: SessionRecorder,
        models: ModelManager,
        model_caller: ModelCaller,
        tools: Toolset,
        prefix: PrefixManager,
        compactor: Compactor,
        queue: MessageQueue,
        outdated_files: OutdatedFileReporter,
        hooks: LifecycleHooks,
        require_directory: Callable[[], None],
    ) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._models = models
        self._model_caller = model_caller
        self._tools = tools
        self._prefix = prefix
        self._compactor = compactor
        self._queue = queue
        self._hooks = hooks
        self._instruction_sender = ScopedInstructionSender(runtime, recorder, models, tools)
        self._outdated_files = outdated_files
        self._require_directory = require_directory
        self._tokenizer_task: asyncio.Task[None] | None = None

    async def run_turn(self) -> None:
        """Return when the model has answered and no message is queued."""
        if self._runtime.is_headless:
            await self._runtime.wait_for_mcp_servers()
        self._models.start_discovery()  # the server answers while the project is read
        is_continuing = not self._queue  # whether the next step has a purpose apart from the queued messages
        await self._hooks.start_turn()
        await self._prefix.update_environment()
        await self._prefix.reload_resources()
        await self._models.wait_until_ready()
        loop_detector = LoopDetector(self._recorder)
        for completed_steps in count():
            self._check_limits(completed_steps)
            await self._prepare_step(is_continuing)
            reply = await self._model_caller.request_reply(self._deliver_messages)
            budget = self._models.get_budget()
            self._start_tokenizer_if_needed(budget)
            self._check_reply(reply)
            if reply.calls:
                self._tools.set_context_window(budget.window)
                batch = ToolCallBatch(reply.calls, self._tools, self._recorder)
                results = await batch.run(budget.max_step_output_bytes, self._require_directory)
                loop_detector.check_step(reply.calls, results)
            is_continuing = bool(reply.calls) or (not self._queue and await self._hooks.should_continue(reply))
            if not (is_continuing or self._queue):
                return

    def close(self) -> None:
        """Cancel the tokenizer's background load."""
        if self._tokenizer_task:
            self._tokenizer_task.cancel()

    async def _prepare_step(self, is_continuing: bool) -> None:
        """Apply the changes that are only safe between steps."""
        self._compactor.apply_pending_summary()
        compaction = self._compactor.status
        if compaction and compaction.is_awaited:
            await self._compactor.wait_until_finished()
        self._require_directory()
        await self._hooks.prepare_step(is_continuing)
        self._prefix.refresh()
        self._deliver_messages()
        self._outdated_files.report_after_step()

    def _deliver_messages(self) -> bool:
        """Log the queued messages and the instructions for newly touched paths. Return whether the context grew."""
        item_count = len(self._recorder.context.items)
        self._queue.deliver()
        self._instruction_sender.send_pending_instructions()
        return len(self._recorder.context.items) > item_count

    def _check_limits(self, completed_steps: int) -> None:
        limits = self._runtime.limits
        if limits.max_steps is not None and completed_steps >= limits.max_steps:
            raise LimitReachedError(f"Stopped at the limit of --max-steps {limits.max_steps}.")
        if limits.max_cost is None or completed_steps == 0:
            return
        if self._models.info.prices is None and completed_steps == 1:
            self._recorder.record_notice("This model's prices are unknown, so --max-cost cannot stop it.", "warning")
        self._runtime.check_cost_limit()

    def _check_reply(self, reply: AssistantMessage) -> None:
        if reply.stop == "length":
            self._recorder.record_notice("The reply was cut off at the output limit.", "warning")
        elif reply.stop == "refused":
            message = f"The model refused to answer. {reply.stop_detail}".rstrip()
            if self._runtime.is_headless:
                # Some providers explain in the reply's text, which a failed run does not print.
                raise ReplyRefusedError(f"{message} {reply.text}".rstrip())
            self._recorder.record_notice(message, "warning")
        elif not reply.calls and not reply.text.strip():
            self._recorder.record_notice("The model's reply was empty.", "warning")

    def _start_tokenizer_if_needed(self, budget: Budget) -> None:
        if self._tokenizer_task:
            return
        if self._runtime.is_headless and budget.used_tokens <= TOKENIZER_LOAD_FRACTION * budget.compaction_threshold:
            return
        self._tokenizer_task = asyncio.create_task(self._load_tokenizer())

    async def _load_tokenizer(self) -> None:
        if await self._recorder.tokenizer.load(self._models.settings.offline):
            context = self._recorder.context
            context.estimator.clear_size_cache(context.items)
