"""The requests that the server received, in terms that every wire format shares."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

SUMMARY_PROMPT_START = "Stop work for now and write the notes"


class RecordedCall(NamedTuple):
    id: str
    name: str
    arguments: dict


@dataclass
class RecordedMessage:
    role: str  # "user", "assistant" or "tool"
    text: str = ""
    calls: list[RecordedCall] = field(default_factory=list)
    call_id: str = ""
    image_count: int = 0
    reasoning: str = ""
    has_cache_breakpoint: bool = field(default=False, compare=False)

    @property
    def full_text(self):
        """The reasoning, text and calls: everything that counts as tokens."""
        calls = [call.name + json.dumps(call.arguments, ensure_ascii=False) for call in self.calls]
        return "\n".join(filter(None, [self.reasoning, self.text, *calls]))


@dataclass
class RecordedRequest:
    provider: str
    path: str
    headers: dict
    raw: bytes = field(repr=False)
    body: dict = field(default_factory=dict, repr=False)
    system: str = ""
    has_system_breakpoint: bool = False
    tools: list[str] = field(default_factory=list)
    messages: list[RecordedMessage] = field(default_factory=list)
    max_output_tokens: int | None = None
    tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    dropped_reasoning_ids: list[str] = field(default_factory=list)  # removed silently, after a prefix edit
    rejection: str = ""

    @property
    def model(self):
        return self.body["model"]

    @property
    def purpose(self):
        """The header's value, except that a sub-agent's request for a summary is "summary"."""
        header_value = self.headers.get("x-deepctx-purpose", "")
        if header_value == "subagent" and self.messages and SUMMARY_PROMPT_START in self.messages[-1].text:
            return "summary"
        return header_value

    @property
    def text(self):
        """The full text of all messages."""
        return "\n".join(message.full_text for message in self.messages)
