"""The PreToolUse and PostToolUse hooks of one tool call."""

import asyncio
import json
from contextlib import nullcontext
from typing import Any

from msgspec.structs import replace

from deepctx.permissions.requests import PermissionDeniedError
from deepctx.process.hook_results import HookResult, merge_results
from deepctx.process.hooks import HookRunner, select_hooks
from deepctx.session.entries import ToolCall
from deepctx.settings.schema import Hook, HookEvent
from deepctx.tools.base import Tool, ToolEnvironment, ToolOutcome
from deepctx.tools.hook_edits import adopt_hook_edits, read_written_files
from deepctx.tools.hook_inputs import (
    HookCall,
    build_tool_response,
    convert_updated_input,
    describe_call,
    matches_condition,
)
from deepctx.workspace.change_tracker import ChangeTracker


class ToolCallHooks:
    """Holds the call's parsed `arguments`, which a PreToolUse hook may replace."""

    def __init__(self, runner: HookRunner, environment: ToolEnvironment, tool: Tool[Any], call: ToolCall) -> None:
        self.arguments = tool.parse_arguments(call)
        self._runner = runner
        self._environment = environment
        self._tool = tool
        self._call = call
        self._context_text = ""

    async def run_before_call(self) -> HookResult:
        """Run the PreToolUse hooks. Raise PermissionDeniedError if one blocks the call."""
        hook_calls = self._describe_call()
        results = [
            await self._run_hooks(self._select_hooks("PreToolUse", hook_call), hook_call) for hook_call in hook_calls
        ]
        result = merge_results(results)
        if result.decision == "block" or result.stop_reason:
            reason = result.reason or "It gave no reason."
            raise PermissionDeniedError(f"A PreToolUse hook blocked this call: {reason}")
        self._context_text = result.context
        if result.updated_input and result.updated_input != hook_calls[0].tool_input:
            arguments = convert_updated_input(self._tool.name, hook_calls[0], result.updated_input)
            self.arguments = self._tool.parse_arguments(replace(self._call, arguments=json.dumps(arguments)))
        if result.decision == "allow" and not all(part.decision for part in results):  # only some files of a patch
            return replace(result, decision="")
        return result

    async def run_after_call(self, outcome: ToolOutcome, tracker: ChangeTracker) -> ToolOutcome:
        """Run the PostToolUse hooks of a successful call, and add their feedback and their edits to `outcome`."""
        hook_calls = [] if outcome.failed else self._describe_call()
        matches = [(hooks, call) for call in hook_calls if (hooks := self._select_hooks("PostToolUse", call))]
        results = []
        if matches:
            redacted_outcome = replace(outcome, text=self._environment.redact(outcome.text))
            contents = await asyncio.to_thread(read_written_files, outcome, self._environment)
            async with nullcontext() if self._tool.is_read_only else tracker.track("PostToolUse hook"):
                for hooks, hook_call in matches:
                    response = build_tool_response(hook_call, redacted_outcome)
                    results.append(await self._run_hooks(hooks, hook_call, tool_response=response))
            accesses = (outcome.file, *outcome.files)
            outcome = await asyncio.to_thread(adopt_hook_edits, outcome, contents, self._environment)
            for access, adopted_access in zip(accesses, (outcome.file, *outcome.files), strict=True):
                if access and adopted_access:
                    tracker.record_hook_edit(self._environment.session, access, adopted_access.after)
        result = merge_results(results)
        feedback = [self._context_text, result.reason if result.decision == "block" else "", result.context]
        if not any(feedback):
            return outcome
        suffix = "\n".join(["\n[deepctx: the user's hook says]", *filter(None, feedback)])
        output = outcome.output and replace(outcome.output, trailer=outcome.output.trailer + suffix)
        return replace(outcome, text=outcome.text + suffix, output=output)

    def _describe_call(self) -> list[HookCall]:
        return describe_call(self._tool.name, self.arguments, self._environment.workspace)

    def _select_hooks(self, event: HookEvent, hook_call: HookCall) -> list[Hook]:
        hooks = select_hooks(self._environment.settings, event, hook_call.tool_name, *hook_call.other_names)
        return [hook for hook in hooks if matches_condition(hook.condition, hook_call, self._environment.workspace)]

    async def _run_hooks(self, hooks: list[Hook], hook_call: HookCall, **fields: object) -> HookResult:
        fields |= {"tool_name": hook_call.tool_name, "tool_input": hook_call.tool_input, "tool_use_id": self._call.id}
        return await self._runner.run_hooks(hooks, fields, self._environment.settings, self._environment.policy.mode)
