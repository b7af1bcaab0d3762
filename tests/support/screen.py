"""Drivers for the real screen: in this process through Textual's pilot, or as a subprocess in a pseudo-terminal."""

import asyncio
import codecs
import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import asynccontextmanager, suppress
from functools import partial

import pyte
from textual import events
from textual.keys import _character_to_key, key_to_character

from deepctx import cli
from deepctx.flags import parse_arguments
from deepctx.tui.app import DeepctxApp

TIMEOUT_SECONDS = 30


def create_agent_factory(*arguments):
    """Return a factory that creates the agent as the command line would with these flags."""
    return partial(cli.create_agent, parse_arguments(arguments))


@asynccontextmanager
async def open_screen(agent=None, *, size=(120, 40), **options):
    """Yield a ScreenDriver. `agent` is an Agent, an agent factory, or None to configure it from the environment."""

    def create_agent(approval_handler):
        if agent is None:
            return create_agent_factory()(approval_handler)
        return agent(approval_handler) if callable(agent) else agent

    app = DeepctxApp(create_agent, create_agent_factory("--demo"), **options)
    try:
        async with app.run_test(size=size) as pilot:
            screen = ScreenDriver(app, pilot)
            await screen.wait_until(lambda: app.main_screen.is_mounted)
            yield screen
    finally:
        await app.agent.close()


class ScreenDriver:
    """Sends input to an app in this process, and reads what it renders."""

    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot
        self._last_frame = []

    @property
    def agent(self):
        return self.app.agent

    @property
    def draft(self):
        return self.app.main_screen.prompt.text

    @property
    def dialog_name(self):
        return None if self.app.screen is self.app.main_screen else type(self.app.screen).__name__

    @property
    def strips(self):
        """The current frame. As in a terminal, the previous one stays while widgets are being replaced."""
        compositor = self.app.screen._compositor
        if not self.app._batch_count and all(widget.is_attached for widget in compositor.visible_widgets):
            update = compositor.render_update(full=True, screen_stack=self.app._background_screens)
            self._last_frame = [[segment for strip in line for segment in strip] for line in update.strips]
        return self._last_frame

    @property
    def lines(self):
        return ["".join(segment.text for segment in line) for line in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    def find_line(self, text):
        return next(line for line in self.lines if text in line)

    async def press(self, *keys):
        """Send keys as fast as a terminal does. The pilot's own `press` waits for an idle CPU after each."""
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(events.Key(name, key if len(key) == 1 else key_to_character(key)))
            if len(key) > 1:
                await self.flush_events()
        await self.flush_events()

    async def type_text(self, text):
        await self.press(*text)

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.flush_events()

    async def submit_text(self, text):
        await self.paste(text)
        await self.press("enter")

    async def flush_events(self):
        for _ in range(2):
            if self.app.is_running and not self.app._exit:
                await self.pilot._wait_for_screen()
        await asyncio.sleep(0)

    async def wait_until(self, condition, description="the condition"):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if self.app.fatal_error:
                raise self.app.fatal_error
            assert time.monotonic() < deadline, f"Timed out waiting for {description}:\n{self.text}"
            await asyncio.sleep(0.02)

    async def wait_for_text(self, *texts):
        await self.wait_until(lambda: all(map(self.text.__contains__, texts)), texts)

    async def wait_until_hidden(self, text):
        await self.wait_until(lambda: text not in self.text, f"{text!r} to disappear")

    async def wait_for_dialog(self, dialog):
        """Wait for the dialog whose class has that name, or for the main screen if `dialog` is None."""
        await self.wait_until(lambda: self.dialog_name == dialog and self.app.screen.is_mounted, dialog)
        await self.flush_events()

    async def run_turn(self, text):
        """Send a message and wait for the end of its turn."""
        request_count = len(self.agent.context.requests)
        await self.submit_text(text)
        await self.wait_until(
            lambda: len(self.agent.context.requests) > request_count and not self.agent.is_busy, "the turn"
        )


class TerminalProcess:
    """deepctx as a subprocess whose controlling terminal is a pseudo-terminal."""

    def __init__(self, *arguments, env=None, size=(100, 30), program=("-m", "deepctx")):
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.modes_at_start = termios.tcgetattr(self.slave)
        self.display = pyte.Screen(*size)
        self.output = ""
        self._stream = pyte.Stream(self.display)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        excluded_variables = ("TMUX", "DISPLAY", "WAYLAND_DISPLAY", "TERM_SESSION_ID", "COLUMNS", "LINES")
        inherited = {name: value for name, value in os.environ.items() if name not in excluded_variables}
        self.process = subprocess.Popen(
            [sys.executable, *program, *arguments],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=inherited | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | (env or {}),
            start_new_session=True,
            preexec_fn=partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    @property
    def text(self):
        rows = (self.display.buffer[y] for y in range(self.display.lines))
        return "\n".join("".join(row[x].data for x in range(self.display.columns)) for row in rows)

    @property
    def is_restored(self):
        """Whether the terminal is as the shell left it: its modes, the main screen, the cursor and the keyboard."""
        switches = (
            ("\x1b[?1049h", "\x1b[?1049l"),
            ("\x1b[?25l", "\x1b[?25h"),
            ("\x1b[?1000h", "\x1b[?1000l"),
            ("\x1b[>5u", "\x1b[<u"),
            ("\x1b[>4;1m", "\x1b[>4;0m"),
        )
        is_undone = all(self.output.rfind(on) < self.output.rfind(off) for on, off in switches)
        return is_undone and termios.tcgetattr(self.master) == self.modes_at_start

    def type_text(self, text):
        os.write(self.master, text.encode())

    def hang_up(self):
        for descriptor in filter(None, (self.master, self.slave)):
            os.close(descriptor)
        self.master = None
        self.slave = None

    def read_output(self, seconds=0.02):
        if self.master is None:
            time.sleep(seconds)
        elif select.select([self.master], [], [], seconds)[0]:
            with suppress(OSError):
                text = self._decoder.decode(os.read(self.master, 1 << 16))
                self.output += text
                self._stream.feed(re.sub(r"\x1b\[(<u|>4;\dm)", "", text))  # pyte misreads these keyboard modes
                return True
        return False

    def wait_until(self, condition, description="the condition"):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, f"Timed out waiting for {description}:\n{self.text}"
            self.read_output()

    def wait_for_text(self, *texts):
        self.wait_until(lambda: all(map(self.text.__contains__, texts)), texts)

    def wait_for_exit(self):
        self.wait_until(lambda: self.process.poll() is not None, "the exit")
        while self.read_output(0):
            pass
        return self.process.returncode
