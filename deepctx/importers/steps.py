"""Assembly of a reply and its results, which a source may spread over many rows in any order."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from deepctx.context.history import create_interrupted_result
from deepctx.importers.events import ReplyPart
from deepctx.session.entries import AssistantMessage, ToolCall, ToolResult
from deepctx.util.text import pluralize


class StepBuilder:
    """Collects one step. `used_call_ids` is shared by all steps, since providers reject a repeated id."""

    def __init__(self, reply_key: str, used_call_ids: set[str]) -> None:
        self._reply_key = reply_key
        self._used_call_ids = used_call_ids
        self._parts: list[AssistantMessage] = []
        self._calls: dict[str, ToolCall] = {}  # by the source's call id
        self._results: dict[str, ToolResult] = {}

    @property
    def has_open_calls(self) -> bool:
        """Whether a call still lacks its result."""
        return len(self._results) < len(self._calls)

    def accepts(self, part: ReplyPart) -> bool:
        """Return whether `part` continues this reply. Once all results are in, it starts the next."""
        return part.reply_key == self._reply_key and (self.has_open_calls or not self._results)

    def add_part(self, message: AssistantMessage) -> None:
        """Add text, reasoning and calls to the reply."""
        self._parts.append(message)
        for call in message.calls:
            if call.id not in self._calls:
                is_unique = bool(call.id) and call.id not in self._used_call_ids
                self._calls[call.id] = call if is_unique else replace(call, id=f"imported_{os.urandom(8).hex()}")
                self._used_call_ids.add(call.id)

    def add_result(self, result: ToolResult) -> bool:
        """Return False if no call of this step is waiting for `result`."""
        call = self._calls.get(result.call_id)
        if call is None or result.call_id in self._results:
            return False
        brief = "failed" if result.failed else pluralize(len(result.text.splitlines()), "line")
        self._results[result.call_id] = replace(result, call_id=call.id, name=call.name, brief=brief)
        return True

    def build_entries(self) -> Iterator[AssistantMessage | ToolResult]:
        """Yield the reply, then one result for each call. Nothing is yielded for an empty reply."""
        text = "\n\n".join(part.text.strip() for part in self._parts if part.text.strip())
        reasoning = "\n\n".join(part.reasoning for part in self._parts if part.reasoning)
        if text or self._calls:
            stop = "calls" if self._calls else self._parts[-1].stop
            yield AssistantMessage(text=text, reasoning=reasoning, calls=tuple(self._calls.values()), stop=stop)
        for source_id, call in self._calls.items():
            yield self._results.get(source_id) or create_interrupted_result(call)
