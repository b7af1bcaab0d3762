"""The replies that a test tells the server to send."""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple

SUMMARY = "# Scripted checkpoint\n" + "".join(
    f"\n## {section}\n- {section}: as planned.\n"
    for section in ("Goals", "Work done", "Technical details", "Important files", "Next steps")
)


@dataclass
class Reply:
    """One response, in terms that every wire format shares."""

    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments); arguments given as a string are sent verbatim
    reasoning: str = ""
    stop: str = ""  # "length" or "refused"; any other reason is sent verbatim
    explanation: str | None = None  # of a refusal, in the formats that have a field for one
    status: int = 200  # with any other status, `text` is the error message
    code: str | None = None  # the error code
    headers: dict = field(default_factory=dict)
    usage: str = "inside"  # Chat's cached tokens are "inside" or "outside" `prompt_tokens`; "none" omits all counts
    prompt_tokens: int | None = None  # reported instead of the real count
    error_event: str = ""  # the message of an error that replaces the end of the stream, after HTTP 200
    truncate_stream: bool = False  # omit the events that end the stream
    disconnect: bool = False  # close the connection without a response
    start_gate: threading.Event | None = None  # send nothing until this is set
    end_gate: threading.Event | None = None  # withhold the end of the stream until this is set
    delay: float = 0.0  # seconds before the response
    event_interval: float = 0.0  # seconds between events
    chunk_size: int = 24  # characters in each delta
    defers_encrypted_content: bool = False  # to `response.completed`, as Azure may
    raw: bytes | None = None  # the whole response body, verbatim


class ScriptedCall(NamedTuple):
    id: str
    name: str
    arguments: str


@dataclass
class Completion:
    """A Reply with its call ids and token counts, ready to be encoded in a wire format."""

    reply: Reply
    calls: list[ScriptedCall]
    input_tokens: int
    output_tokens: int

    def get_stop_reason(self, reason_names, default):
        """Translate the reply's stop reason into a wire format's name for it."""
        return reason_names.get(self.reply.stop, self.reply.stop or default)

    def split_text(self, text):
        size = self.reply.chunk_size
        return [text[start : start + size] for start in range(0, len(text), size)]


class EventStream(NamedTuple):
    content: list
    terminal: list  # the stop reason and usage, which a Reply can withhold or replace
