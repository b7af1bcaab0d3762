"""Conversion of the terminal's bytes to Textual events.

Bracketed pastes are extracted before Textual's parser sees them. That parser reads one character at a time, and after
an escape sequence inside a paste, as in a colored log, it emits the rest as keys, including Enter.
"""

import codecs
from collections.abc import Iterator
lazy import unicodedata

from textual import events
from textual.message import Message

from deepctx.tui.prompt.draft import MAX_PASTE_CHARS
from deepctx.tui.textual_compat import KeyParser

_ESCAPE = "\x1b"
_PASTE_START = "\x1b[200~"
_PASTE_END = "\x1b[201~"
_ESCAPE_TIMEOUT_SECONDS = 0.05
_IDLE_TIMEOUT_SECONDS = 0.1
# Textual reads Alt as a prefix only before a letter, so Alt+Enter would send the draft and Alt+Left stop the turn.
_ALT_KEY_REPLACEMENTS = {
    "\x1b\r": "\x1b[13;3u",
    "\x1b\x7f": "\x1b[127;3u",
    "\x1b\x1b[C": "\x1b[1;3C",
    "\x1b\x1b[D": "\x1b[1;3D",
}
_UNPRINTABLE_TEXT_CATEGORIES = ("Zs", "Cf", "Cn")  # spaces, joiners, and characters newer than Python's tables


class _TextKey(events.Key):
    """A key that types a character that Textual would discard, such as an ideographic space or a Persian ZWNJ."""

    @property
    def is_printable(self) -> bool:
        return True


_TextKey.handler_name = events.Key.handler_name  # Textual derives it from the class name


class InputParser:
    """An incremental parser: `feed` it each read, and `flush` it after `timeout_seconds` without input."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._key_parser = KeyParser()
        self._partial_marker = ""  # the end of the input, if it may be the start of a paste marker
        self._paste_chunks: list[str] | None = None  # None outside a paste
        self._paste_capacity = 0

    @property
    def timeout_seconds(self) -> float:
        """How long to wait for input before `flush`. The pause distinguishes the Esc key from an escape sequence."""
        return _ESCAPE_TIMEOUT_SECONDS if self._partial_marker else _IDLE_TIMEOUT_SECONDS

    @property
    def _next_marker(self) -> str:
        return _PASTE_START if self._paste_chunks is None else _PASTE_END

    def feed(self, data: bytes) -> Iterator[Message]:
        """Yield the events that `data` completes."""
        text = self._partial_marker + self._decoder.decode(data)
        while self._next_marker in text:
            before_marker, _, text = text.partition(self._next_marker)
            yield from self._consume_text(before_marker)
            if self._paste_chunks is None:
                self._paste_chunks = []
                self._paste_capacity = MAX_PASTE_CHARS + 1  # enough for the prompt to detect an oversized paste
            else:
                yield events.Paste("".join(self._paste_chunks))
                self._paste_chunks = None
        self._partial_marker = _find_partial_marker(text, self._next_marker)
        yield from self._consume_text(text.removesuffix(self._partial_marker))

    def flush(self) -> Iterator[Message]:
        """Yield the events that were waiting for more input. An unfinished paste keeps waiting."""
        if self._paste_chunks is None:
            text = self._partial_marker
            self._partial_marker = ""
            if text == _ESCAPE:
                yield events.Key("escape", _ESCAPE)
            else:
                yield from self._consume_text(text)
        yield from self._key_parser.tick()

    def _consume_text(self, text: str) -> Iterator[Message]:
        if self._paste_chunks is not None:
            chunk = text[: self._paste_capacity]
            self._paste_chunks.append(chunk)
            self._paste_capacity -= len(chunk)
        elif text:  # Textual's parser treats an empty string as the end of the input
            for prefixed_key, sequence in _ALT_KEY_REPLACEMENTS.items():
                text = text.replace(prefixed_key, sequence)
            yield from map(_correct_key, self._key_parser.feed(text))


def _correct_key(message: Message) -> Message:
    match message:
        case events.Key(key=key, character=str(character), is_printable=False):
            if unicodedata.category(character[0]) in _UNPRINTABLE_TEXT_CATEGORIES:
                return _TextKey(key, character)
        case events.CursorPosition(y=0):  # never requested: it is F3 with Num Lock or Caps Lock, as kitty 0.26 sends it
            return events.Key("f3", None)
    return message


def _find_partial_marker(text: str, marker: str) -> str:
    for length in range(1, len(marker)):
        if text.endswith(marker[:length]):
            return marker[:length]
    return ""
