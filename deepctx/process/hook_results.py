"""The meaning of a hook's exit status and output, as Claude Code defines it."""

import re
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deepctx.process.hook_process import MAX_OUTPUT_BYTES, HookExit
from deepctx.settings.schema import Hook
from deepctx.util.text import sanitize_text, strip_ansi, truncate_line

BLOCKING_STATUS = 2
MAX_TEXT_CHARS = 10_000  # of a reason, or of text for the model

Decision = Literal["", "allow", "ask", "block"]

_DECISION_ORDER: tuple[Decision, ...] = ("", "allow", "ask", "block")
_DECISIONS: frozendict[str, Decision] = frozendict(
    allow="allow", approve="allow", ask="ask", deny="block", block="block"
)
_PLAIN_TEXT_EVENTS = ("SessionStart", "UserPromptSubmit", "PreCompact")  # their plain output goes to the model
_MISSING_SCRIPT = re.compile("no such file|can't open", re.IGNORECASE)  # Python and dash then exit with status 2
_MAX_MESSAGE_CHARS = 300


class HookResult(Struct, frozen=True):
    """What one or more hooks of an event ask for."""

    decision: Decision = ""
    reason: str = ""
    context: str = ""  # for the model
    updated_input: dict[str, Any] | None = None
    stop_reason: str | None = None  # set if the turn must end
    message: str = ""  # for the user
    failure: str = ""  # completes "The hook …"


class _SpecificOutput(Struct, rename="camel"):
    permission_decision: str | None = None
    permission_decision_reason: str | None = None
    additional_context: str | None = None
    updated_input: dict[str, Any] | None = None


class _Output(Struct, rename="camel"):
    should_continue: bool = msgspec.field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: str | None = None
    reason: str | None = None
    additional_context: str | None = None
    hook_specific_output: _SpecificOutput | None = None


def interpret_exit(hook: Hook, hook_exit: HookExit) -> HookResult:
    """Return the result of one hook. Status 2 blocks; any other failure only does with `onFailure: "block"`."""
    result = _interpret_output(hook, hook_exit)
    if hook_exit.status == BLOCKING_STATUS and not (hook.event == "Stop" and _MISSING_SCRIPT.search(hook_exit.stderr)):
        reason = result.reason or _clean_text(hook_exit.stderr) or "The hook gave no reason."
        return replace(result, decision="block", reason=reason, failure="")
    return create_failure(hook, result.failure) if result.failure else result


def create_failure(hook: Hook, failure: str) -> HookResult:
    """Return the result of a hook that gave no usable answer."""
    if hook.blocks_on_failure:
        return HookResult("block", f"The hook {failure}", failure=failure)
    return HookResult(failure=failure)


def merge_results(results: Iterable[HookResult]) -> HookResult:
    """Combine the results of one event. The most restrictive decision wins."""
    merged = HookResult()
    for result in results:
        decision = max(merged.decision, result.decision, key=_DECISION_ORDER.index)
        merged = HookResult(
            decision=decision,
            reason=_join_texts(part.reason for part in (merged, result) if part.decision == decision),
            context=_join_texts([merged.context, result.context]),
            updated_input=result.updated_input or merged.updated_input,
            stop_reason=merged.stop_reason or result.stop_reason,
        )
    return merged


def _interpret_output(hook: Hook, hook_exit: HookExit) -> HookResult:
    if hook_exit.status is None:
        return HookResult(failure=f"was stopped at its timeout of {hook.timeout:g} s.")
    if hook_exit.is_truncated:
        return HookResult(failure=f"printed more than {MAX_OUTPUT_BYTES >> 20} MB, so its output is ignored.")
    stdout = hook_exit.stdout.strip()
    if stdout.startswith("{") and stdout.endswith("}"):
        try:
            return _convert_output(msgspec.json.decode(stdout, type=_Output))
        except (msgspec.DecodeError, RecursionError) as error:
            return HookResult(failure=f"printed invalid JSON: {truncate_line(str(error), _MAX_MESSAGE_CHARS)}.")
    if hook_exit.status != 0:
        last_line = strip_ansi(hook_exit.stderr.strip() or stdout).rpartition("\n")[2]
        detail = truncate_line(last_line, _MAX_MESSAGE_CHARS) or "no output"
        return HookResult(failure=f"failed with status {hook_exit.status}: {detail}")
    return HookResult(context=_clean_text(stdout) if hook.event in _PLAIN_TEXT_EVENTS else "")


def _convert_output(output: _Output) -> HookResult:
    specific = output.hook_specific_output or _SpecificOutput()
    decision_name = (specific.permission_decision or output.decision or "").lower()
    if decision_name and decision_name not in _DECISIONS:
        return HookResult(failure=f"printed the unknown decision {truncate_line(decision_name, 40)}.")
    stop_reason = None
    if not output.should_continue:
        stop_reason = _clean_text(output.stop_reason) or "It gave no reason."
    return HookResult(
        decision=_DECISIONS.get(decision_name, ""),
        reason=_clean_text(specific.permission_decision_reason or output.reason),
        context=_clean_text(specific.additional_context or output.additional_context),
        updated_input=specific.updated_input,
        stop_reason=stop_reason,
        message=_clean_text(output.system_message),
    )


def _clean_text(text: str | None) -> str:
    cleaned = sanitize_text(strip_ansi(text or "")).strip()
    if len(cleaned) <= MAX_TEXT_CHARS:
        return cleaned
    kept_text = cleaned[:MAX_TEXT_CHARS].rsplit(maxsplit=1)[0]  # a secret that is cut in two would not be masked
    return f"{kept_text}\n[deepctx cut the hook's output at {MAX_TEXT_CHARS:,} characters]"


def _join_texts(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))
