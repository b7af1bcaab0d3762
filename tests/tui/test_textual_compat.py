"""The private Textual APIs that deepctx depends on, and what a crash prints."""

import inspect
import re
from pathlib import Path

import pytest
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.screen import Screen

import deepctx.tui
from tests.support.screen import TerminalProcess

# The secret is assembled at run time, so that only a dump of local variables can show it.
CRASHING_PROGRAM = """
from deepctx import cli
from deepctx.tui.main_screen import MainScreen
from deepctx.tui.textual_compat import CompatApp

def crash(*_):
    local_secret = "hunter" + str(2 * 21)
    raise ValueError("broken")

async def crash_in_worker():
    crash()

{setup}
cli.main()
"""


@pytest.mark.parametrize(
    ("textual_class", "usage"),
    [
        (App, "self._disable_tooltips ="),
        (App, "self._disable_notifications ="),
        (App, "def _refresh_notifications(self)"),
        (App, "self._driver.write("),
        (App, "self._handle_exception(error)"),
        (App, "screen._screen_resized(self.size)"),
        (Screen, "def _screen_resized(self, size: Size)"),
        (LinuxDriver, "terminal_size = self._get_terminal_size()"),
        (XTermParser, "self._sequence_to_key_events"),
        (LinuxDriver, "WriterThread(self._file)"),
    ],
)
def test_textual_still_uses_the_private_name(textual_class, usage):
    assert usage in Path(inspect.getfile(textual_class)).read_text()


def test_no_other_module_imports_a_private_textual_name():
    private_import = re.compile(r"from textual\S*(\._| import .*\b_)")
    paths = Path(deepctx.tui.__file__).parent.rglob("*.py")
    assert [path.name for path in paths if private_import.search(path.read_text())] == ["textual_compat.py"]


@pytest.mark.parametrize(
    "setup",
    [
        "MainScreen.action_toggle_sidebar = crash",
        "MainScreen.action_toggle_sidebar = lambda screen: screen.run_worker(crash_in_worker())",
        "MainScreen.action_toggle_sidebar = crash; del CompatApp._handle_exception",
    ],
    ids=["in an action", "in a worker", "with the private hook renamed"],
)
def test_a_crash_prints_no_local_variables(model, home, setup):
    with TerminalProcess(program=("-c", CRASHING_PROGRAM.format(setup=setup))) as terminal:
        terminal.wait_for_text("Free space")
        terminal.type_text("\x02")
        assert terminal.wait_for_exit() == 1
        assert terminal.is_restored
    saved_text = "".join(path.read_text() for path in home.rglob("crash*"))
    assert ("ValueError" in terminal.output) == ("del" not in setup)
    for text in (terminal.output, saved_text):
        assert "hunter42" not in text
        assert model.key not in text
