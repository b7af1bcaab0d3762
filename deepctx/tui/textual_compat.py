"""Every use of a private Textual API. Check this module when raising the pinned minor version.

tests/tui/test_textual_compat.py fails if one of these names disappears.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace
from typing import IO, Any

from rich.color import ColorSystem
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.events import Key
from textual.geometry import Size
from textual.screen import Screen
from textual.worker import WorkerFailed

_DEFAULT_TERMINAL_SIZE = (80, 24)
# Textual's kitty keyboard flags report every key as a sequence. It then types a long IME commit as garbage, and
# delivers Ctrl as a key press of its own. The replacement only disambiguates keys (1) and adds their alternates (4).
# xterm and tmux lack that protocol, and distinguish Shift+Enter from Enter only with modifyOtherKeys (`>4;1m`).
_KEYBOARD_MODE_REPLACEMENTS = {
    "\x1b[>25u": "\x1b[>5u\x1b[>4;1m",
    "\x1b[<u": "\x1b[>4;0m\x1b[<u",
}
_MODIFIED_KEY_PATTERN = r"\A\x1b\[27;(?P<modifiers>\d+);(?P<code>\d+)~"
_SHIFT_ONLY = "2"
_CONTROL_KEY_CODES = (9, 13, 27, 127)  # Tab, Enter, Esc and Backspace
_ALTERNATE_KEYS_PATTERN = r"\A\x1b\[(?P<code>\d+):\d*(?::(?P<base_layout_code>\d+))?"
_NON_LATIN_KEY_CODES = range(0x250, 0xE000)  # functional keys follow


class CompatApp(App[None], inherit_bindings=False):
    """An app that records its crash in `fatal_error` and prints nothing about it."""

    def __init__(self, *, ansi_color: bool) -> None:
        _import_themes_without_palette()
        super().__init__(ansi_color=ansi_color)
        # The themes turn gray in 16 colors. A bare TERM=xterm or screen, as Docker and tmux set it, supports 256.
        if self.console.color_system == "standard" and "color" not in os.environ.get("TERM", ""):
            self.console._color_system = ColorSystem.EIGHT_BIT
        self.fatal_error: BaseException | None = None
        # Textual's crash report shows local variables, which may hold a key. This does not depend on a private name.
        self.error_console.quiet = True
        # Otherwise every screen mounts widgets for both, which slows the launch and each dialog.
        self._disable_tooltips = True
        self._disable_notifications = True

    def _refresh_notifications(self) -> None:
        """Do nothing: notifications are disabled, and the base class would import their widgets."""

    def _handle_exception(self, error: Exception) -> None:
        if self.fatal_error is None:
            self.fatal_error = error.error if isinstance(error, WorkerFailed) else error
        super()._handle_exception(error)


class CompatScreen(Screen[None], inherit_bindings=False):
    """A screen that can react to the terminal's size before its layout."""

    def prepare_layout(self) -> None:
        """Adapt to a new terminal size. Unlike `on_resize`, this also runs while a dialog covers the screen."""

    def _screen_resized(self, size: Size) -> None:
        self.prepare_layout()
        super()._screen_resized(size)


class CompatDriver(LinuxDriver):
    """A driver with its own keyboard flags, whose output can be wrapped, and that asks the terminal for its size."""

    def write(self, data: str) -> None:
        """Queue `data` for the terminal, replacing Textual's sequences that set and reset the keyboard mode."""
        super().write(_KEYBOARD_MODE_REPLACEMENTS.get(data, data))

    def wrap_output(self, wrap: Callable[[IO[str]], object]) -> None:
        """Replace the file that the driver writes to with `wrap(file)`."""
        self._file = wrap(self._file)  # type: ignore[assignment, arg-type]

    def _get_terminal_size(self) -> tuple[int, int]:
        """The base class uses `shutil`, which loads three compression libraries and prefers a stale $COLUMNS."""
        with suppress(OSError):  # the terminal is closed
            columns, rows = os.get_terminal_size(self.fileno)
            if columns and rows:  # a serial line reports 0
                return columns, rows
        return _DEFAULT_TERMINAL_SIZE


class KeyParser(XTermParser):
    """Textual's parser from terminal input to events, extended to kitty's alternate keys and modifyOtherKeys."""

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[Key]:
        sequence = re.sub(_MODIFIED_KEY_PATTERN, _convert_modified_key, sequence)
        sequence = re.sub(_ALTERNATE_KEYS_PATTERN, _select_key_code, sequence)
        return super()._sequence_to_key_events(sequence, alt)


def _convert_modified_key(match: re.Match[str]) -> str:
    """Rewrite a modifyOtherKeys sequence in kitty's form. Textual types its code, which is right only for Shift."""
    if match["modifiers"] == _SHIFT_ONLY and int(match["code"]) not in _CONTROL_KEY_CODES:
        return match[0]
    return f"\x1b[{match['code']};{match['modifiers']}u"


def _select_key_code(match: re.Match[str]) -> str:
    """On a non-Latin layout, use the Latin letter of the same physical key, so that Ctrl+C works there."""
    if int(match["code"]) in _NON_LATIN_KEY_CODES and match["base_layout_code"]:
        return f"\x1b[{match['base_layout_code']}"
    return f"\x1b[{match['code']}"


def write_to_terminal(app: App[Any], text: str) -> None:
    """Write `text` unchanged, in order with the app's own output."""
    if app._driver is not None:
        app._driver.write(text)


def _import_themes_without_palette() -> None:
    """Import `textual.theme` without Textual's command palette and its widgets, which are 5% of the launch time.

    It needs only a base class from there, for the palette's theme picker, which deepctx does not use.
    """
    if "textual.command" in sys.modules:  # imports are not lazy
        return
    sys.modules["textual.command"] = SimpleNamespace(Provider=object)  # type: ignore[assignment]
    try:
        import_module("textual.theme")
    finally:
        del sys.modules["textual.command"]
