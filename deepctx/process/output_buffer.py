"""Captures output of any size in constant memory. Large output goes to a file, and the model gets a preview."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from deepctx.process.output_preview import format_preview, resolve_carriage_returns
from deepctx.session.index import OUTPUTS_DIRECTORY
from deepctx.session.markers import OMITTED
from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError
from deepctx.util.files import PRIVATE_FILE_MODE, translate_write_errors, write_atomically
from deepctx.util.text import pluralize, sanitize_text, strip_ansi

MAX_FILE_HEAD_BYTES = 32 * 1024 * 1024
MAX_FILE_TAIL_BYTES = 1024 * 1024
MAX_SESSION_OUTPUT_BYTES = 1024 * 1024 * 1024  # beyond this, a new file's head is limited like its tail

_RETAINED_EDGE_BYTES = 512 * 1024  # of the head and of the tail, for the preview
_RECENT_OUTPUT_BYTES = 8000
_MOVE_TO_FIRST_COLUMN = re.compile(rb"\x1b\[[01]?G")  # Node.js programs redraw a line with this in place of CR
_INCOMPLETE_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,64}[ -/]?)?\Z")


def save_output(session: Session, text: str) -> Path:
    """Write all of `text`, with secrets masked, to a new file that the model may read without approval."""
    path = _create_output_path(session)
    write_atomically(path, session.redactor.redact(sanitize_text(text)).encode(), durable=False)
    return path


class OutputBuffer:
    """Accumulates output with escape sequences removed and secrets masked, also across chunk boundaries.

    Output beyond `limit_bytes` moves to a file in the session's directory. `on_output` gets each masked chunk.
    """

    def __init__(
        self, session: Session, limit_bytes: int, *, command: str = "", on_output: Callable[[bytes], None] | None = None
    ) -> None:
        self.byte_count = 0
        self._session = session
        self._limit_bytes = limit_bytes
        self._command = command
        self._on_output = on_output
        self._redaction = session.redactor.create_stream(command)
        self._incomplete_escape = b""
        self._newline_count = 0
        self._head = bytearray()  # all output, unless it exceeds `limit_bytes`
        self._tail = bytearray()  # the end of what follows the head
        self._file: _SpillFile | None = None
        self._is_closed = False

    @property
    def path(self) -> Path | None:
        """The file that holds the output, if there is one."""
        return self._file.path if self._file else None

    @property
    def line_count(self) -> int:
        """The number of lines so far, including a last one without a newline."""
        if self._head and not (self._tail or self._head).endswith(b"\n"):
            return self._newline_count + 1
        return self._newline_count

    def write(self, chunk: bytes) -> None:
        """Append `chunk`. Bytes that may be the start of a secret are held back until the next call or `close`."""
        data = self._incomplete_escape + chunk
        self._incomplete_escape = b""
        # Color codes go first, because they can split a secret, as in the output of `grep --color`.
        if b"\x1b" in data:
            if match := _INCOMPLETE_ESCAPE.search(data):
                self._incomplete_escape = match[0]
                data = data[: match.start()]
            data = _MOVE_TO_FIRST_COLUMN.sub(b"\r", data)
            data = strip_ansi(data.decode("latin-1")).encode("latin-1")
        self._append_bytes(self._redaction.feed(data))

    def get_tail(self) -> str:
        """Return the last few kilobytes of the output so far."""
        return _decode_output((self._head + self._tail)[-_RECENT_OUTPUT_BYTES:])

    def detach_listener(self) -> None:
        """Stop calling `on_output`."""
        self._on_output = None

    def spill_to_file(self) -> None:
        """Copy the output to a file, which from now on receives it as it arrives."""
        if self._file is not None:
            return
        self._file = _SpillFile(self._session)
        self._file.write(self._head)
        if self._is_closed:
            self._file.close()

    def close(self) -> None:
        """End the output, and complete the file if there is one."""
        self._append_bytes(self._redaction.flush())
        self._is_closed = True
        if self._file:
            self._file.close()

    def build_preview(self, max_bytes: int) -> str:
        """Return the output so far if it fits in `max_bytes` and the limit. Else save it and return parts. Blocks."""
        if self.byte_count > self._limit_bytes:
            self._mask_new_secrets()
        text = resolve_carriage_returns(_decode_output(self._head + self._tail), self._command)
        is_complete = self.byte_count == len(self._head) + len(self._tail)
        if is_complete and len(text.encode()) <= min(self._limit_bytes, max_bytes):
            return text
        if self._file is None:
            self.spill_to_file()
            self._mask_new_secrets()
        marker = self._format_marker()
        # Mask before cutting, because part of a secret is no longer recognized.
        text = self._session.redactor.redact(text)
        return format_preview(text, marker, min(max_bytes, self._limit_bytes // 2 + len(marker)))

    def _append_bytes(self, data: bytes) -> None:
        if not data:
            return
        self.byte_count += len(data)
        self._newline_count += data.count(b"\n")
        if self.byte_count > self._limit_bytes:
            self.spill_to_file()
        head_capacity = max(self._limit_bytes, _RETAINED_EDGE_BYTES) - len(self._head)
        self._head += data[:head_capacity]
        self._tail += data[head_capacity:]
        del self._tail[:-_RETAINED_EDGE_BYTES]
        if self._file:
            self._file.write(data)
        if self._on_output:
            self._on_output(data)

    def _mask_new_secrets(self) -> None:
        """Discover the secrets that the command itself created, and mask them in the finished file."""
        if self._is_closed and self.path:
            with suppress(OSError, DeepctxError):  # `read` and `grep` mask the file's content in any case
                self._redaction.redact_file(self.path)
        else:
            self._session.redactor.refresh()

    def _format_marker(self) -> str:
        assert self._file
        location = f"read or grep {self.path}"
        if self._file.error:
            location = f"it could not be saved: {self._file.error}"
        return f"{OMITTED} the middle of {self.byte_count:,} bytes, {pluralize(self.line_count, 'line')}; {location}]"


class _SpillFile:
    """A file of bounded size. The head is written as it arrives, the tail on `close`, and the middle is dropped.

    An I/O failure sets `error` instead of raising, so that the preview survives a full disk.
    """

    def __init__(self, session: Session) -> None:
        self.path: Path | None = None
        self.error = ""
        self._fd: int | None = None
        self._remaining_head_bytes = 0
        self._tail = bytearray()
        self._dropped_bytes = 0
        try:
            self._open_file(_create_output_path(session))
        except DeepctxError as error:
            self.error = str(error)

    def write(self, data: bytes | bytearray) -> None:
        data = data.replace(b"\0", "\ufffd".encode())  # a NUL would make the file binary to `read` and `grep`
        head = data[: self._remaining_head_bytes]
        self._write_all(head)
        self._remaining_head_bytes -= len(head)
        self._tail += data[len(head) :]
        if len(self._tail) > 2 * MAX_FILE_TAIL_BYTES:  # trimming at every write would copy the tail each time
            self._trim_tail()

    def close(self) -> None:
        if self._fd is None:
            return
        self._trim_tail()
        if self._dropped_bytes:
            self._write_all(f"\n{OMITTED} {self._dropped_bytes:,} bytes here: too many to keep]\n".encode())
        self._write_all(self._tail)
        self._tail.clear()
        os.close(self._fd)
        self._fd = None

    def _open_file(self, path: Path) -> None:
        with translate_write_errors(path):
            session_bytes = sum(entry.stat().st_size for entry in os.scandir(path.parent))
            self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE_FILE_MODE)
        self.path = path
        is_session_full = session_bytes >= MAX_SESSION_OUTPUT_BYTES
        self._remaining_head_bytes = MAX_FILE_TAIL_BYTES if is_session_full else MAX_FILE_HEAD_BYTES

    def _trim_tail(self) -> None:
        excess_bytes = max(len(self._tail) - MAX_FILE_TAIL_BYTES, 0)
        del self._tail[:excess_bytes]
        self._dropped_bytes += excess_bytes

    def _write_all(self, data: bytes | bytearray) -> None:
        if self._fd is None or self.error:
            return
        try:
            while data:
                data = data[os.write(self._fd, data) :]
        except OSError as error:
            self.error = error.strerror or str(error)


def _create_output_path(session: Session) -> Path:
    return session.ensure_subdirectory(OUTPUTS_DIRECTORY) / f"{os.urandom(5).hex()}.txt"


def _decode_output(data: bytes | bytearray) -> str:
    return sanitize_text(strip_ansi(data.decode(errors="replace")))
