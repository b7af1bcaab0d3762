"""The terminal driver, the system clipboard, desktop notifications and hangup detection."""

import os
import re
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any
lazy import subprocess

from rich.cells import cell_len, set_cell_size
from textual.app import App

from deepctx.tui.input_parser import InputParser
from deepctx.tui.textual_compat import CompatDriver, write_to_terminal
from deepctx.util.text import truncate_line

_MAX_NOTIFICATION_CHARS = 120
_READ_BYTES = 65_536
_CLIPBOARD_TIMEOUT_SECONDS = 2
_EMOJI = r"[\u2000-\u33ff\U0001f000-\U0001faff]"
# A base character, then presentation selectors, keycaps, skin tones or joined emoji.
_EMOJI_SEQUENCE_PATTERN = rf"([#*0-9©®]|{_EMOJI})(?:[\ufe0f\u20e3\U0001f3fb-\U0001f3ff]|\u200d{_EMOJI})+"
_CLIPBOARD_COMMANDS = {  # by the environment variable that is set where the command applies
    "TMUX": ("tmux", "load-buffer", "-w", "-"),
    "WAYLAND_DISPLAY": ("wl-copy",),
    "DISPLAY": ("xclip", "-selection", "clipboard"),
    "TERM_SESSION_ID": ("pbcopy",),
}


def send_desktop_notification(app: App[Any], text: str) -> None:
    """Send OSC 9 for the terminals that support it, and a bell for tmux and the rest."""
    write_to_terminal(app, f"\x1b]9;deepctx: {truncate_line(text, _MAX_NOTIFICATION_CHARS)}\x07\x07")


def copy_with_clipboard_commands(text: str) -> None:
    """Supplement OSC 52, which macOS Terminal lacks and tmux ignores by default. This blocks."""
    for variable, command in _CLIPBOARD_COMMANDS.items():
        if not os.environ.get(variable):
            continue
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                command,
                input=text.encode(errors="replace"),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_CLIPBOARD_TIMEOUT_SECONDS,
            )


def simplify_emoji(output: str) -> str:
    """Replace each emoji sequence with its base character, padded to the width that the layout gave the sequence.

    Terminals disagree on the width of a sequence, and one wrong cell would shift the side panel on that row.
    """
    return re.sub(_EMOJI_SEQUENCE_PATTERN, lambda match: set_cell_size(match[1], cell_len(match[0])), output)


def watch_for_hangup(on_hangup: Callable[[], object]) -> None:
    """Call `on_hangup` from a thread when the terminal closes, which sends no SIGHUP under nohup."""

    def wait_for_hangup() -> None:
        poller = select.poll()
        poller.register(sys.stdin, 0)
        if any(event_mask & select.POLLHUP for _, event_mask in poller.poll()):
            on_hangup()

    threading.Thread(target=wait_for_hangup, name="hangup", daemon=True).start()


class TerminalDriver(CompatDriver):
    """Textual's driver, changed to read through InputParser and to survive a closed terminal."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.wrap_output(_TerminalWriter)

    def run_input_thread(self) -> None:
        """Turn the terminal's input into events until the app exits."""
        parser = InputParser()
        with suppress(OSError):  # the terminal is closed, which watch_for_hangup reports
            while not self.exit_event.is_set():
                readable, _, _ = select.select([self.fileno], [], [], parser.timeout_seconds)
                if not readable:
                    messages = parser.flush()
                elif data := os.read(self.fileno, _READ_BYTES):
                    messages = parser.feed(data)
                else:
                    return
                for message in messages:
                    self.process_message(message)


class _TerminalWriter:
    """Simplifies emoji, and ignores errors: if a hangup ended Textual's writer thread, the app would block forever."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(simplify_emoji(text))

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()
