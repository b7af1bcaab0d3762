"""The pipeline of every tool call: parse, hooks, prepare, authorize, execute, hooks, redact, truncate."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace

from deepctx.permissions.approval import ApprovalRequest, PermissionCheck
from deepctx.permissions.gate import PermissionGate
from deepctx.permissions.requests import PermissionDeniedError, WriteRequest
from deepctx.session.entries import REFUSED_BRIEF, Prefix, ToolCall, ToolResult, ToolSpec
from deepctx.tools.base import PreparedCall, Tool, ToolContext, ToolEnvironment, ToolOutcome
from deepctx.tools.change_tracking import execute_tracked
from deepctx.tools.registry import ToolRegistry
from deepctx.tools.truncation import truncate_to_preview
from deepctx.util.errors import DeepctxError, ToolError
from deepctx.util.redaction import SEARCH_MAX_AGE_SECONDS
from deepctx.util.text import sanitize_text, truncate_line
from deepctx.workspace.change_tracker import ChangeTracker
lazy from deepctx.process.hook_results import HookResult
lazy from deepctx.process.hooks import HookRunner
lazy from deepctx.tools.tool_hooks import ToolCallHooks

logger = logging.getLogger(__name__)


class ToolExecutor:
    """Runs tool calls. It has no state of its own, so it is replaced together with its environment."""

    def __init__(
        self,
        registry: ToolRegistry,
        gate: PermissionGate,
        environment: ToolEnvironment,
        change_tracker: ChangeTracker,
        hook_runner: HookRunner | None = None,
    ) -> None:
        """Run the tools of `registry` in `environment`, subject to `gate`."""
        self.registry = registry
        self.environment = environment
        self._gate = gate
        self._change_tracker = change_tracker
        self._hook_runner = hook_runner

    async def execute_call(
        self, call: ToolCall, budget_bytes: int, on_start: Callable[[], None], on_output: Callable[[str], None]
    ) -> ToolResult:
        """Run a call from the model. Every failure becomes a failed result; only cancellation propagates.

        The result text has at most `budget_bytes` bytes. `on_start` is called once the call is authorized.
        """
        tool = self.registry.find_tool(call.name)
        if tool is not None:
            call = replace(call, name=tool.name)  # the model may have used an alias
        context = replace(self._create_context(budget_bytes, on_output), call_id=call.id)
        outcome = await _capture_failure(self._run_tool(tool, call, context, on_start))
        limit_bytes = budget_bytes
        if tool is None or not tool.paginates_output:
            limit_bytes = min(budget_bytes, self.environment.settings.large_output_threshold_bytes)
        return await self._build_result(call, outcome, limit_bytes)

    async def approve_file_changes(self, calls: Sequence[ToolCall]) -> None:
        """Start a step: ask about all of its file changes in one dialog, each previewed on top of the earlier ones.

        Each call is still authorized when it runs, and asks again if its change then differs from the preview.
        """
        self._gate.clear_responses()
        tools = [(self.registry.find_tool(call.name), call) for call in calls if not call.parse_error]
        changes = [(tool, call) for tool, call in tools if tool and tool.changes_files]
        may_ask = self.environment.policy.mode == "ask" and not self.environment.settings.allow_all
        if not (changes and may_ask and self._gate.can_ask):
            return
        context = replace(self._create_context(0, lambda text: None), staged_contents={})
        checks: list[PermissionCheck] = []
        for tool, call in changes:
            with suppress(Exception):  # the call reports its own error when it runs
                prepared = await tool.prepare(tool.parse_arguments(call), context)
                checks += [check for check in prepared.permissions if isinstance(check.request, WriteRequest)]
        await self._gate.approve_together(checks)

    async def execute_user_action(
        self,
        call: ToolCall,
        action: Callable[[ToolContext], Awaitable[ToolOutcome]],
        budget_bytes: int,
        on_output: Callable[[str], None],
    ) -> ToolResult:
        """Run what the user typed, such as a `!` command. It needs no permission, but is redacted and truncated."""
        outcome = await _capture_failure(action(self._create_context(budget_bytes, on_output)))
        await asyncio.to_thread(self.environment.session.redactor.refresh)
        return await self._build_result(call, outcome, budget_bytes)

    async def truncate_result(self, result: ToolResult, max_bytes: int) -> ToolResult:
        """Return `result` with a text of at most `max_bytes` bytes, which says how to get the rest."""
        if len(result.text.encode()) <= max_bytes:
            return result
        tool = self.registry.find_tool(result.name)
        truncate = truncate_to_preview if tool is None else tool.truncate_result
        return await asyncio.to_thread(truncate, result, max_bytes, self.environment.session)

    def _create_context(self, budget_bytes: int, on_output: Callable[[str], None]) -> ToolContext:
        return ToolContext(
            **asdict(self.environment),
            budget_bytes=budget_bytes,
            on_output=on_output,
            authorize=self._authorize_check,
            record_edit=partial(self._change_tracker.record_edit, self.environment.session),
        )

    async def _authorize_check(self, check: PermissionCheck) -> None:
        await self._gate.authorize(check.request, check.preview)

    async def _run_tool(
        self, tool: Tool[Any] | None, call: ToolCall, context: ToolContext, on_start: Callable[[], None]
    ) -> ToolOutcome:
        if call.parse_error:
            raise ToolError(call.parse_error)
        if tool is None:
            names = [spec.name for spec in self._list_offered_specs() if not spec.name.startswith("mcp__")]
            raise ToolError(f"Unknown tool {truncate_line(call.name, 80)}. Available tools: {', '.join(names)}.")
        if self._hook_runner is None:
            prepared = await tool.prepare(tool.parse_arguments(call), context)
            await self._authorize_call(prepared)
            return await self._execute_prepared(tool, prepared, on_start)
        hooks = ToolCallHooks(self._hook_runner, self.environment, tool, call)
        hook_result = await hooks.run_before_call()
        prepared = await tool.prepare(hooks.arguments, context)
        if hook_result.decision:
            await self._apply_hook_decision(hook_result, call, prepared)
        else:
            await self._authorize_call(prepared)
        return await hooks.run_after_call(await self._execute_prepared(tool, prepared, on_start), self._change_tracker)

    def _list_offered_specs(self) -> tuple[ToolSpec, ...]:
        """The registry also holds tools that this model's requests omit, so the logged prefix decides."""
        prefixes = deque(self.environment.session.iter_entries(Prefix), maxlen=1)
        return prefixes[0].tools if prefixes else self.registry.list_specs()

    async def _authorize_call(self, prepared: PreparedCall) -> None:
        await self._raise_if_denied(prepared.permissions[1:])  # before the user is asked about an earlier request
        for check in prepared.permissions:
            await self._authorize_check(check)

    async def _apply_hook_decision(self, hook_result: HookResult, call: ToolCall, prepared: PreparedCall) -> None:
        """A hook can waive or demand the approval, but cannot override a deny rule or plan mode."""
        await self._raise_if_denied(prepared.permissions)
        if hook_result.decision == "ask":
            previews = [check.preview for check in prepared.permissions]
            for preview in previews or [ApprovalRequest(f"Call {call.name}?", call.arguments)]:
                await self._gate.confirm_call(
                    preview, f"A PreToolUse hook asks for approval. {hook_result.reason}".strip()
                )
            await self._raise_if_denied(prepared.permissions)  # the mode may have changed meanwhile

    async def _raise_if_denied(self, checks: Sequence[PermissionCheck]) -> None:
        for check in checks:
            decision = await asyncio.to_thread(self.environment.policy.check, check.request)
            decision.raise_if_denied()

    async def _execute_prepared(
        self, tool: Tool[Any], prepared: PreparedCall, on_start: Callable[[], None]
    ) -> ToolOutcome:
        session = self.environment.session
        on_start()
        # Secrets files can change at any time. A read-only tool redacts while it runs; another can itself create one.
        if tool.is_read_only:
            await asyncio.to_thread(session.redactor.refresh, SEARCH_MAX_AGE_SECONDS)
            return await prepared.execute()
        outcome = await execute_tracked(prepared, self._change_tracker, session.id)
        if outcome.file is None:  # a file tool writes only what the model already knows
            await asyncio.to_thread(session.redactor.refresh)
        return outcome

    async def _build_result(self, call: ToolCall, outcome: ToolOutcome, limit_bytes: int) -> ToolResult:
        text = self.environment.redact(sanitize_text(outcome.text))
        result = ToolResult(call_id=call.id, name=call.name, **asdict(replace(outcome, text=text)))
        return await self.truncate_result(result, limit_bytes)


async def _capture_failure(work: Awaitable[ToolOutcome]) -> ToolOutcome:
    try:
        return await work
    except PermissionDeniedError as error:
        return ToolOutcome(str(error), REFUSED_BRIEF, failed=True)
    except Exception as error:
        return ToolOutcome(_describe_error(error), "failed", failed=True)


def _describe_error(error: Exception) -> str:
    if isinstance(error, DeepctxError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    logger.debug("Unexpected error in a tool", exc_info=error)
    return f"The tool failed. {type(error).__name__}: {error}"
