"""The interface between flows and the main screen."""

from collections.abc import Coroutine
from contextlib import AbstractContextManager
from typing import Any, Protocol

from textual.app import App

from deepctx.agent.agent import Agent
from deepctx.tui.chat.view import ChatView


class FlowHost(Protocol):
    """What a flow may use. A DeepctxError that escapes a flow is shown in the chat."""

    agent: Agent
    app: App[Any]
    chat: ChatView

    async def run_commands(self, *command_lines: str) -> None:
        """Run slash commands after all earlier submissions, stopping at one that fails or is interrupted."""

    async def run_in_order(self, label: str, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` like a slash command named `label`."""

    async def start_demo(self) -> None:
        """Replace the agent with the demo's. The flow must return afterward."""

    def report_errors(self) -> AbstractContextManager[None]:
        """Show a DeepctxError in the chat, and suppress it."""
