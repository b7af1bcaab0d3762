"""The output of `-p`: the answer or JSON events on standard output, diagnostics on standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TextIO

from deepctx.agent.events import EntryLogged, Event, ReplyProgress, SubagentEvent, TurnEnded, TurnOutcome
from deepctx.headless.json_events import JsonEvent, build_json_events, build_result_event
from deepctx.providers.base import RetryScheduled
from deepctx.session.call_summary import format_call_label
from deepctx.session.entries import AssistantMessage, AuxiliaryUsage, Compaction, Notice, TurnChanges
from deepctx.session.history import format_turn_changes
from deepctx.util.formatting import format_token_change
from deepctx.util.text import escape_control_characters, truncate_line
lazy from deepctx.commands.result import CommandResult

MAX_WARNING_CHARS = 2000
MAX_PROGRESS_CHARS = 100


def print_warning(text: str) -> None:
    """Print `text` to standard error as one line, prefixed with the program name."""
    _print_to_stderr(f"deepctx: {truncate_line(text, MAX_WARNING_CHARS)}")


def _print_to_stderr(line: str) -> None:
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:  # the terminal was closed
        _redirect_to_null(sys.stderr)


def _redirect_to_null(stream: TextIO) -> None:
    """Prevent a second failure when the interpreter flushes `stream` at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class OutputWriter:
    """Prints agent events and command results. `on_write_error` is called if standard output fails."""

    def __init__(self, as_json: bool, on_write_error: Callable[[OSError], None]) -> None:
        self._as_json = as_json
        self._on_write_error = on_write_error
        self._answer = ""
        self._error = ""
        self._last_notice = ""
        self._requests: list[AuxiliaryUsage] = []
        self._deferred_events: list[Event] | None = None

    @contextmanager
    def defer_events(self) -> Iterator[None]:
        """Hold back agent events until the end of the block."""
        events: list[Event] = []
        self._deferred_events = events
        try:
            yield
        finally:
            self._deferred_events = None
            for event in events:
                self.handle_event(event)

    def handle_event(self, event: Event) -> None:
        """Print what `event` shows at once, and keep what the final result needs."""
        if self._deferred_events is not None:
            self._deferred_events.append(event)
            return
        if self._as_json:
            for json_event in build_json_events(event):
                self.write_json_event(json_event)
        match event:
            case EntryLogged(AssistantMessage() as reply):
                self._handle_reply(reply)
            case EntryLogged(AuxiliaryUsage() as request):
                self._requests.append(request)
            case EntryLogged(Notice(text=text, level="error")) | TurnEnded(error=text) if text:
                self.report_error(text)
            case EntryLogged(Notice(text=text)):
                self._last_notice = text
                print_warning(text)
            case EntryLogged(Compaction() as compaction):
                self._handle_compaction(compaction)
            case EntryLogged(TurnChanges() as changes) if not self._as_json and sys.stderr.isatty():
                _print_to_stderr(format_turn_changes(changes))
            case ReplyProgress(RetryScheduled(reason, attempt, seconds)):
                print_warning(f"{reason} (retry {attempt} in {round(seconds, 1):g} s)")
            case SubagentEvent(status, EntryLogged(Notice(text=text, level="warning" | "error"))):
                print_warning(f"Sub-agent {status.name}: {text}")
            case SubagentEvent(status, EntryLogged(AssistantMessage() as reply)):
                self._print_calls(reply, f"  {status.name} ")

    def report_error(self, error: str) -> None:
        """Print `error`, unless it repeats the previous one, and keep it for the `result` event."""
        if error != self._error:
            self._error = error
            print_warning(error)

    def write_command_result(self, result: CommandResult) -> None:
        """Print a slash command's result, in color if standard output is a terminal."""
        if result.chunks:
            self._stream_command_text(result.chunks)
        elif self._as_json:
            self.write_json_event(result.data or {"type": "command", "text": result.text})
        elif result.colored and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
            self._write_line(result.colored)
        else:
            self._write_text(result.text)

    def write_turn_result(self, outcome: TurnOutcome, session_id: str | None) -> None:
        """Print the `result` event, or the answer if the turn succeeded."""
        error = ""
        if outcome == "failed":
            error = self._error or self._last_notice  # a failed compaction is only a warning
        if self._as_json:
            event = build_result_event(
                outcome=outcome, answer=self._answer, error=error, session_id=session_id, requests=self._requests
            )
            self.write_json_event(event)
        elif outcome == "done":
            self._write_text(self._answer)

    def write_json_event(self, event: JsonEvent) -> None:
        """Print `event` in JSON mode; do nothing in text mode."""
        if self._as_json:
            # ASCII only, so that no reader splits a line at U+2028 and no terminal interprets an escape sequence.
            self._write_line(json.dumps(event, ensure_ascii=True))

    def _handle_reply(self, reply: AssistantMessage) -> None:
        # Keep only the usage, so that a long run does not hold every reply in memory.
        self._requests.append(AuxiliaryUsage(purpose="turn", model=reply.model, usage=reply.usage, cost=reply.cost))
        if reply.text.strip():
            self._answer = reply.text
        self._print_calls(reply)

    def _print_calls(self, reply: AssistantMessage, prefix: str = "") -> None:
        if not self._as_json and sys.stderr.isatty():
            for call in reply.calls:
                _print_to_stderr(prefix + truncate_line(f"● {format_call_label(call)}", MAX_PROGRESS_CHARS))

    def _handle_compaction(self, compaction: Compaction) -> None:
        sizes = f"{format_token_change(compaction.before, compaction.after)} tokens"
        line = f"Checkpoint {compaction.number}: {compaction.title} ({sizes})"
        if compaction.cause == "manual":
            self._answer = line
        elif not self._as_json:
            print_warning(line)

    def _write_text(self, text: str) -> None:
        if text:
            self._write_line(escape_control_characters(text).removesuffix("\n"))

    def _stream_command_text(self, chunks: Iterable[str]) -> None:
        """Print the same output as for the joined text, holding one chunk at a time."""
        if not self._as_json:
            self._write_chunks(map(escape_control_characters, chunks))
            return
        string_parts = (json.dumps(chunk, ensure_ascii=True)[1:-1] for chunk in chunks)
        self._write_chunks(chain(['{"type": "command", "text": "'], string_parts, ['"}\n']))

    def _write_line(self, line: str) -> None:
        self._write_chunks([f"{line}\n"])

    def _write_chunks(self, chunks: Iterable[str]) -> None:
        try:
            for chunk in chunks:
                sys.stdout.buffer.write(chunk.encode())
            sys.stdout.buffer.flush()
        except OSError as error:
            _redirect_to_null(sys.stdout)
            self._on_write_error(error)
