"""The entry point of the screen. However the app ends, it closes the agent and prints how to resume."""

import asyncio
import os
import signal
import sys
from contextlib import suppress

from deepctx.util.text import escape_control_characters
lazy from deepctx.commands.crash_report import write_crash_report
lazy from deepctx.commands.usage import format_usage_summary
lazy from deepctx.tui.app import DeepctxApp
lazy from deepctx.tui.dispatcher import DialogName
lazy from deepctx.tui.main_screen import AgentFactory
lazy from deepctx.tui.terminal import TerminalDriver, watch_for_hangup

_SIGNAL_EXIT_BASE = 128  # shells report death by signal N as this plus N


def run_tui(
    make_agent: AgentFactory, *, make_demo: AgentFactory, first_dialog: DialogName | None, first_prompt: str = ""
) -> int:
    """Run the app until it exits, and return the process's exit status."""

    async def run_app() -> DeepctxApp:
        app = DeepctxApp(make_agent, make_demo, first_dialog=first_dialog, first_prompt=first_prompt)
        app.driver_class = TerminalDriver
        _install_exit_handlers(app)
        try:
            await app.run_async()
        finally:
            await app.agent.close()
        return app

    stdout = sys.stdout
    stderr = sys.stderr
    app = asyncio.run(run_app())
    # Textual leaves its own streams installed if the app exits while an external editor is open.
    sys.stdout = stdout
    sys.stderr = stderr
    _print_exit_report(app)
    return app.return_code or 0


def _install_exit_handlers(app: DeepctxApp) -> None:
    loop = asyncio.get_running_loop()

    def exit_app(signal_number: int) -> None:
        app.exit(return_code=_SIGNAL_EXIT_BASE + signal_number)

    def handle_hangup() -> None:
        with suppress(RuntimeError):  # the loop has already closed
            loop.call_soon_threadsafe(exit_app, signal.SIGHUP)

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(signal_number, exit_app, signal_number)
    watch_for_hangup(handle_hangup)


def _print_exit_report(app: DeepctxApp) -> None:
    try:
        for line in _build_exit_summary(app):
            print(escape_control_characters(line), flush=True)
        if app.fatal_error:
            print(f"deepctx: {write_crash_report(app.fatal_error, app.agent.settings.secrets)}", file=sys.stderr)
        sys.stderr.flush()
    except OSError:
        # The terminal is closed. Python's final flush would fail too, and change the exit status.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _build_exit_summary(app: DeepctxApp) -> list[str]:
    lines = []
    if app.main_screen.unsent_text:
        lines.append(f"Not sent:\n{app.main_screen.unsent_text}\n")
    session = app.agent.session
    if session.is_persisted:
        lines += [format_usage_summary(app.agent), f"To resume: {session.store.resume_command} {session.id}"]
    return lines
