"""The Textual application: themes, stylesheet, start-up order and the filter for repeated Enter presses."""

import asyncio
import math
import os
from functools import partial
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.widget import AwaitMount

from deepctx.agent.agent import Agent
from deepctx.tui.dispatcher import DialogName
from deepctx.tui.main_screen import AgentFactory, MainScreen
from deepctx.tui.terminal import copy_with_clipboard_commands
from deepctx.tui.textual_compat import CompatApp
from deepctx.tui.theme import THEMES, get_theme_name
from deepctx.util.interpreter import resume_garbage_collection


class DeepctxApp(CompatApp, inherit_bindings=False):
    """Shows one MainScreen, with dialogs stacked on it. The caller closes `agent` after the app exits."""

    TITLE = "deepctx"
    CSS_PATH = "deepctx.tcss"
    ENABLE_COMMAND_PALETTE = False  # dialogs.palette replaces it, and is not imported at launch
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+q", "quit", priority=True)]
    REPEATED_ENTER_SECONDS: ClassVar[float] = 0.4

    def __init__(
        self,
        create_agent: AgentFactory,
        create_demo_agent: AgentFactory,
        *,
        first_dialog: DialogName | None = None,
        first_prompt: str = "",
    ) -> None:
        if os.environ.get("NO_COLOR") == "":  # empty means unset by convention, but Textual treats it as set
            del os.environ["NO_COLOR"]
        # Under NO_COLOR, Textual emits no color at all only in ANSI mode. Otherwise it converts colors to gray.
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        self.main_screen = MainScreen(create_agent, create_demo_agent)
        self._first_dialog = first_dialog
        self._first_prompt = first_prompt
        self._repeated_enter_deadline = -math.inf
        for theme in THEMES:
            self.register_theme(theme)
        self.theme = get_theme_name(self.agent.settings.theme)
        self.stylesheet.set_variables(self.get_css_variables())

    @property
    def agent(self) -> Agent:
        """The current agent. Starting the demo replaces it."""
        return self.main_screen.agent

    def get_default_screen(self) -> MainScreen:
        """Use the main screen as the bottom of the stack, which saves mounting an empty one."""
        return self.main_screen

    def refresh_css(self, animate: bool = True) -> None:
        """Skip the restyling that setting the theme triggers at launch, when nothing is styled yet."""
        if self.main_screen.is_mounted:
            super().refresh_css(animate)

    def copy_to_clipboard(self, text: str) -> None:
        """Copy through the terminal and through the system's clipboard commands."""
        super().copy_to_clipboard(text)
        if not self.is_headless:
            self.run_worker(partial(copy_with_clipboard_commands, text), thread=True)

    async def on_mount(self) -> None:
        """Hold back keys that were typed ahead until the prompt exists."""
        await AwaitMount(self.main_screen, [self.main_screen])

    def on_ready(self) -> None:
        """After the first paint, enable garbage collection and start the session."""
        resume_garbage_collection()
        # Textual starts tasks eagerly, but their owners store each task before it runs, as with `-p` and in tests.
        asyncio.get_running_loop().set_task_factory(None)
        self.run_worker(self.main_screen.start_session(self._first_prompt, first_dialog=self._first_dialog))

    async def on_event(self, event: events.Event) -> None:
        """Dispatch every event except an Enter that repeats the one that closed a dialog."""
        if isinstance(event, events.Key | events.Paste):
            self._restore_prompt_focus()
        if not self._is_repeated_enter(event):
            await super().on_event(event)

    def _restore_prompt_focus(self) -> None:
        """Textual clears the focus on a mouse event off the screen, and in an inactive window, as on a file drop."""
        if self.screen is self.main_screen and self.focused is None:
            self.main_screen.set_focus(self.main_screen.prompt.editor)

    def _is_repeated_enter(self, event: events.Event) -> bool:
        """Track input, and report whether a double press or key repeat in a dialog is about to send the draft."""
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            return False
        if not (isinstance(event, events.Key) and event.key == "enter"):
            self._repeated_enter_deadline = -math.inf
            return False
        is_for_dialog = self.screen is not self.main_screen
        is_repeated = not is_for_dialog and event.time < self._repeated_enter_deadline
        if is_for_dialog or is_repeated:
            self._repeated_enter_deadline = event.time + self.REPEATED_ENTER_SECONDS
        return is_repeated
