"""Accumulating a streamed reply into an AssistantMessage that is valid to send back, whatever the model produced."""

import json
import os
import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

import msgspec

from deepctx.providers.base import ReasoningDelta, StreamListener, TextDelta, ToolCallDelta
from deepctx.providers.errors import AttemptError
from deepctx.providers.inline_markup import ThinkTagSplitter, split_unopened_reasoning
from deepctx.providers.stop_reasons import classify_stop_reason
from deepctx.session.entries import AssistantMessage, StopReason, ToolCall, Usage
from deepctx.util.text import sanitize_text, truncate_line

MAX_REPLY_CHARS = 8_000_000
MAX_TOOL_CALLS = 1000
MAX_TOOL_NAME_CHARS = 64
MAX_STOP_DETAIL_CHARS = 1000
GENERATED_CALL_ID_CHARS = 9  # the only length that Mistral's templates accept
TRUNCATED_ARGUMENTS_ERROR = (
    "The reply reached its length limit before this call's arguments were complete. Send less in one call."
)
_PORTABLE_CALL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)  # accepted by every provider


@dataclass(eq=False, slots=True)
class PartialToolCall:
    """A tool call whose arguments are still arriving."""

    id: str = ""
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    is_complete: bool = False  # the server has sent the arguments in one piece


class ResponseBuilder:
    """The reply of one attempt. A stream parser appends to it, and each fragment is reported to `listener`."""

    def __init__(self, listener: StreamListener, *, parses_think_tags: bool = False) -> None:
        self.stop_reason: StopReason | None = None  # None until the server marks the reply as finished
        self.usage = Usage()
        self.billed_cost: float | None = None  # if the server reports it
        self.tool_calls: list[PartialToolCall] = []
        self._text_fragments: list[str] = []
        self._reasoning_fragments: list[str] = []
        self._listener = listener
        self._char_count = 0
        self._is_refused = False
        self._refusal_explanation = ""
        self._think_splitter = (
            ThinkTagSplitter(self._append_answer, self.append_reasoning) if parses_think_tags else None
        )

    @property
    def has_reasoning(self) -> bool:
        """Whether any reasoning has arrived."""
        return bool(self._reasoning_fragments)

    def append_text(self, text: str | None) -> None:
        """Append a fragment of the reply's text. Servers send null and empty fragments, which are ignored."""
        if not text:
            return
        if self._think_splitter:
            self._think_splitter.feed(text)
        else:
            self._append_answer(text)

    def append_reasoning(self, text: str | None) -> None:
        """Append a fragment of the reasoning."""
        if text:
            self._append_fragment(self._reasoning_fragments, text)
            self._listener(ReasoningDelta(sanitize_text(text)))

    def append_refusal(self, text: str | None) -> None:
        """Append a fragment of the model's own refusal, after which the server still reports a normal end."""
        if text:
            self._is_refused = True
            self.append_text(text)

    def start_reasoning_block(self) -> None:
        """Separate the reasoning that follows from any earlier block."""
        if self.has_reasoning:
            self.append_reasoning("\n\n")

    def start_tool_call(self, call_id: str | None = None, name: str | None = None) -> PartialToolCall:
        """Add a call. Its id and name may also be set later."""
        if len(self.tool_calls) == MAX_TOOL_CALLS:
            raise AttemptError(f"sent more than {MAX_TOOL_CALLS:,} calls in one reply", kind="permanent")
        call = PartialToolCall(str(call_id or ""), str(name or ""))
        self.tool_calls.append(call)
        return call

    def append_arguments(self, call: PartialToolCall, arguments: Any) -> None:
        """Append a fragment of JSON text to `call`. Some servers send the decoded object instead."""
        if not arguments:
            return
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        self._append_fragment(call.fragments, arguments)
        self._listener(ToolCallDelta(_sanitize_tool_name(call.name), sanitize_text(arguments)))

    def finish(self, reason: str, explanation: str | None = None) -> None:
        """Record the server's stop reason, and its explanation of a refusal. Raises AttemptError for a failure."""
        self.stop_reason = None  # a failure overrides an earlier reason
        self.stop_reason = classify_stop_reason(reason)
        if self.stop_reason == "refused":
            self._is_refused = True
            self._refusal_explanation = truncate_line(str(explanation or reason), MAX_STOP_DETAIL_CHARS)

    def build_message(self, used_call_ids: Container[str]) -> AssistantMessage:
        """Return the finished reply. Invalid call ids, and those in `used_call_ids`, are replaced."""
        stop_reason = self.stop_reason
        if stop_reason is None:
            raise AttemptError("ended the stream before the reply was complete")
        calls = self._build_tool_calls(used_call_ids)
        if self._is_refused:
            stop_reason = "refused"
            calls = ()  # they must not run, and a call without a result would invalidate the history
        elif calls and stop_reason == "end":
            stop_reason = "calls"
        if self._think_splitter:
            self._think_splitter.flush()
        text = _join_fragments(self._text_fragments)
        reasoning = _join_fragments(self._reasoning_fragments)
        if self._think_splitter and not reasoning:
            reasoning, text = split_unopened_reasoning(text)
        return AssistantMessage(
            text=text,
            reasoning=reasoning,
            calls=calls,
            stop=stop_reason,
            stop_detail=self._refusal_explanation,
            usage=self.usage,
        )

    def _append_answer(self, text: str) -> None:
        if text:
            self._append_fragment(self._text_fragments, text)
            self._listener(TextDelta(sanitize_text(text)))

    def _append_fragment(self, fragments: list[str], text: str) -> None:
        self._char_count += len(text)
        if self._char_count > MAX_REPLY_CHARS:
            raise AttemptError(f"sent a reply of more than {MAX_REPLY_CHARS:,} characters", kind="permanent")
        fragments.append(text)

    def _build_tool_calls(self, used_call_ids: Container[str]) -> tuple[ToolCall, ...]:
        calls: dict[str, ToolCall] = {}
        for partial_call in self.tool_calls:
            call_id = partial_call.id
            while not _PORTABLE_CALL_ID.fullmatch(call_id) or call_id in used_call_ids or call_id in calls:
                call_id = os.urandom(GENERATED_CALL_ID_CHARS).hex()[:GENERATED_CALL_ID_CHARS]
            is_truncated = self.stop_reason == "length" and partial_call is self.tool_calls[-1]
            calls[call_id] = _build_tool_call(call_id, partial_call, is_truncated)
        return tuple(calls.values())


def _build_tool_call(call_id: str, partial_call: PartialToolCall, is_truncated: bool) -> ToolCall:
    """Build a call whose arguments are a JSON object. Unusable ones become `{}`, with the error for the model."""
    name = _sanitize_tool_name(partial_call.name)
    arguments = _join_fragments(partial_call.fragments)
    if not arguments.strip() and not is_truncated:
        return ToolCall(call_id, name, "{}")
    try:
        arguments = _normalize_json(arguments)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        if is_truncated:
            return ToolCall(call_id, name, "{}", TRUNCATED_ARGUMENTS_ERROR)
        return ToolCall(call_id, name, "{}", f"The arguments were not valid JSON ({error}). Send the call again.")
    if not arguments.lstrip().startswith("{"):
        return ToolCall(call_id, name, "{}", "The arguments must be a JSON object.")
    return ToolCall(call_id, name, arguments)


def _normalize_json(text: str) -> str:
    """Return `text` as strict JSON, tolerating raw newlines and lone surrogates in strings."""
    try:
        msgspec.json.decode(text)
    except msgspec.DecodeError:
        text = sanitize_text(json.dumps(json.loads(text, strict=False), ensure_ascii=False, allow_nan=False))
        msgspec.json.decode(text)
    return text


def _join_fragments(fragments: list[str]) -> str:
    text = "".join(fragments)
    if not text.isascii():
        # A server may split a surrogate pair across two fragments.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return sanitize_text(text)


def _sanitize_tool_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name.strip()[:MAX_TOOL_NAME_CHARS], flags=re.ASCII) or "unnamed"
