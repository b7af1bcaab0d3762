"""The steps that the `auto` mode must leave alone, beyond those that every mode protects."""

import re
from typing import NamedTuple

from deepctx.context.items import Item
from deepctx.context.retention.records import CHECK_COMMAND, identify_call
from deepctx.session.entries import ToolCall, ToolResult

MAX_FAILURE_AGE_TURNS = 3
# A pipe to `tail` hides the exit status, so the output counts too.
_FAILURE_OUTPUT = re.compile(
    r"^\W*(?:FAIL|Traceback |not ok )|\b[1-9]\d* (?:failed|failing)\b|\berror(?: TS\d+|\[\w+\])?: ", re.MULTILINE
)


class _Failure(NamedTuple):
    is_check: bool  # a test, a build or a linter, which outranks any other command
    result_id: int
    turn: int


def find_pending_work_ids(items: list[Item]) -> set[int]:
    """Return the ids of the latest plan, and of the latest failure that may still be under repair."""
    plan_ids = set()
    turn = 0
    calls: dict[str, ToolCall] = {}
    failures: dict[str, _Failure] = {}  # by command
    for item in items:
        result = item.message
        if item.kind == "user":
            turn += 1
        elif item.calls:
            calls = {call.id: call for call in item.calls}
        elif isinstance(result, ToolResult) and result.plan is not None:
            plan_ids = {item.id}
        elif isinstance(result, ToolResult) and result.name == "bash":
            command = identify_call(calls[result.call_id])
            is_check = bool(CHECK_COMMAND.search(command))
            failures.pop(command, None)
            if result.failed or (is_check and _FAILURE_OUTPUT.search(result.text)):
                failures[command] = _Failure(is_check, item.id, turn)
    recent_failures = [failure for failure in failures.values() if turn - failure.turn < MAX_FAILURE_AGE_TURNS]
    if not recent_failures:
        return plan_ids
    return plan_ids | {max(recent_failures).result_id}
