"""Detection of a model that repeats a tool call without making progress."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from deepctx.agent.errors import LimitReachedError
from deepctx.agent.recorder import SessionRecorder
from deepctx.session.entries import Note, ToolCall, ToolResult

WARNING_REPEAT_COUNT = 5
MAX_REPEAT_COUNT = 10


class _CallSignature(NamedTuple):
    name: str
    arguments: str
    result_text: str


class LoopDetector:
    """Counts the consecutive steps of one turn that contain the same call with the same result."""

    def __init__(self, recorder: SessionRecorder) -> None:
        self._recorder = recorder
        self._repeat_counts: dict[_CallSignature, int] = {}

    def check_step(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> None:
        """Warn the model at `WARNING_REPEAT_COUNT`, and raise `LimitReachedError` at `MAX_REPEAT_COUNT`."""
        signatures = [self._build_signature(call, result) for call, result in zip(calls, results, strict=True)]
        self._repeat_counts = {signature: self._repeat_counts.get(signature, 0) + 1 for signature in signatures}
        signature, count = max(self._repeat_counts.items(), key=lambda item: item[1])
        repetition = f"the same {signature.name} call {count} times, with the same result"
        if count >= MAX_REPEAT_COUNT:
            raise LimitReachedError(f"Stopped: the model made {repetition}.")
        if count == WARNING_REPEAT_COUNT:
            warning = (
                f"Warning: you have repeated {repetition}. Try something else, or tell the user what blocks you. "
                f"At {MAX_REPEAT_COUNT} the turn is stopped."
            )
            self._recorder.record(Note(text=warning, kind="warning"))

    def _build_signature(self, call: ToolCall, result: ToolResult) -> _CallSignature:
        # Saved output gets a new file name on each call, so its path must not count as a difference.
        saved_output_pattern = re.escape(self._recorder.session.id) + r"\S*"
        return _CallSignature(call.name, call.arguments, re.sub(saved_output_pattern, "", result.text))
