"""Decoding server-sent events and JSON lines into JSON objects."""

import codecs
import json
from collections.abc import Iterator
from contextlib import suppress

from deepctx.providers.errors import AttemptError
from deepctx.providers.json_values import JsonObject
from deepctx.util.text import truncate_line

MAX_EVENT_BYTES = 16 * 2**20
MAX_QUOTED_CHARS = 2000
DONE_EVENT: JsonObject = {"type": "[DONE]"}  # compare by identity
_KEEP_ALIVE_PAYLOADS = (b"", b"ping", b"keep-alive")


class EventDecoder:
    """An incremental decoder for chunks that may end anywhere.

    It splits bytes rather than text, because `str.splitlines` also splits at U+2028, which JSON may contain unescaped.
    """

    def __init__(self) -> None:
        self._line = bytearray()
        self._payload = bytearray()
        self._ended_with_cr = False

    def feed(self, chunk: bytes) -> Iterator[JsonObject]:
        """Yield the events that `chunk` completes."""
        if self._ended_with_cr:
            chunk = chunk.removeprefix(b"\n")
        self._ended_with_cr = chunk.endswith(b"\r")
        for fragment in chunk.splitlines(keepends=True):
            self._line += fragment
            if len(self._line) + len(self._payload) > MAX_EVENT_BYTES:
                raise AttemptError(f"sent an event of more than {MAX_EVENT_BYTES >> 20} MB", kind="permanent")
            if fragment.endswith((b"\n", b"\r")):
                yield from self._end_line()

    def flush(self) -> Iterator[JsonObject]:
        """Yield the last event, if the server omitted the blank line after it."""
        return self.feed(b"\n\n\n")

    def _end_line(self) -> Iterator[JsonObject]:
        line = self._line.strip().removeprefix(codecs.BOM_UTF8)
        self._line = bytearray()
        if line.startswith(b"data:"):
            self._payload += line.removeprefix(b"data:") + b"\n"
        elif line.startswith(b"{"):
            yield parse_json_object(line)
        elif not line:
            payload = self._payload.strip()
            self._payload = bytearray()
            if payload == b"[DONE]":
                yield DONE_EVENT
            elif payload not in _KEEP_ALIVE_PAYLOADS:
                yield parse_json_object(payload)


def parse_json_object(data: bytes | bytearray) -> JsonObject:
    """Parse `data` as a JSON object. Raises AttemptError for anything else."""
    text = data.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        value = json.loads(text)  # msgspec would reject the lone surrogates that models do send
        if isinstance(value, dict):
            return value
    raise AttemptError(f"sent data that is not a JSON object: {truncate_line(text, MAX_QUOTED_CHARS)}")
