"""Execution of submitted lines, in order: messages, shell commands, slash commands and the flows that those open."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from deepctx.agent.agent import Agent, InterruptTarget
from deepctx.agent.errors import AgentBusyError
from deepctx.session.entries import SubagentStart
from deepctx.tui.chat.items import CommandOutputItem
from deepctx.tui.chat.view import ChatView
from deepctx.tui.panels.gauge import GaugeRenderer
from deepctx.tui.panels.status import StatusLine
from deepctx.tui.prompt.box import PromptBox
from deepctx.tui.theme import get_theme_name
from deepctx.util.errors import DeepctxError
from deepctx.util.text import truncate_line
lazy from deepctx.agent.plan_approval import find_finished_plan
lazy from deepctx.commands import result as actions
lazy from deepctx.commands.registry import find_command, is_command, run_command
lazy from deepctx.tui.flows.changes import run_review_flow, run_undo_flow
lazy from deepctx.tui.flows.command_list import run_help_flow, run_palette_flow
lazy from deepctx.tui.flows.context import run_checkpoints_flow, run_inspector_flow
lazy from deepctx.tui.flows.first_run import run_model_flow
lazy from deepctx.tui.flows.handoff import run_handoff_flow
lazy from deepctx.tui.flows.importing import run_import_flow
lazy from deepctx.tui.flows.permissions import QuestionHost, run_permissions_flow, run_plan_flow
lazy from deepctx.tui.flows.sessions import run_deletion_flow, run_rewind_flow, run_sessions_flow
lazy from deepctx.tui.flows.subagents import run_subagent_flow
lazy from deepctx.tui.flows.trust import run_server_trust_flow

type DialogName = Literal["help", "palette", "inspector", "checkpoints", "sessions", "models", "permissions", "import"]

_INTERRUPT_HINTS: frozendict[InterruptTarget, str] = frozendict(
    {"user_command": "stop your command", "compaction": "cancel compaction", "turn": "stop"}
)
_MAX_GAUGE_COLUMNS = 52
_GAUGE_MARGIN_COLUMNS = 8
_MAX_LABEL_CHARS = 60


class Dispatcher:
    """Runs what the user submits for one agent, and shows the results. It is the flows' `FlowHost`.

    Tasks start eagerly, so a dialog opened by a key or a command is on the screen before the next key is read.
    """

    def __init__(
        self,
        agent: Agent,
        chat: ChatView,
        prompt: PromptBox,
        status_line: StatusLine,
        schedule_refresh: Callable[[], None],
        start_demo: Callable[[], Awaitable[None]],
    ) -> None:
        self.agent = agent
        self.app = chat.app
        self.chat = chat
        self.pending_submissions: list[str] = []  # taken from the prompt, and not yet passed to the agent
        self._prompt = prompt
        self._status_line = status_line
        self._schedule_refresh = schedule_refresh
        self._start_demo = start_demo
        self._order_lock = asyncio.Lock()
        self._command_wait: asyncio.Future[Any] | None = None
        self._is_agent_started = False

    @property
    def interrupt_hint(self) -> str | None:
        """The footer's description of `interrupt`, or None if there is nothing to interrupt."""
        if self._interrupts_command_wait:
            return "stop waiting"
        target = self.agent.interrupt_target
        return _INTERRUPT_HINTS[target] if target else None

    @property
    def _interrupts_command_wait(self) -> bool:
        """A slow command ranks after the turn and an awaited compaction, and before a background one."""
        compaction = self.agent.compaction_status
        is_waiting_for_agent = self.agent.is_busy or (compaction is not None and compaction.is_awaited)
        return self._command_wait is not None and not is_waiting_for_agent

    def interrupt(self) -> None:
        """Cancel the wait for a slow command, or else the agent's `interrupt_target`."""
        if self._command_wait and self._interrupts_command_wait:
            self._command_wait.cancel()
        else:
            self.agent.interrupt()

    def start_agent(self) -> None:
        """Start the agent's background work, unless it has started."""
        if not self._is_agent_started:
            self._is_agent_started = True
            self.agent.start()

    def submit_text(self, text: str) -> None:
        """Handle `text` after all earlier submissions. A message that cannot be sent returns to the prompt."""
        self.start_agent()
        self.pending_submissions.append(text)
        self._start_task(self._handle_submission(text))

    def open_dialog(self, name: DialogName) -> None:
        """Start the flow of the dialog `name`. Its modules are imported on first use."""
        match name:
            case "help":
                self._start_task(run_help_flow(self))
            case "palette":
                self._start_task(run_palette_flow(self))
            case "inspector":
                self._start_task(run_inspector_flow(self))
            case "checkpoints":
                self._start_task(run_checkpoints_flow(self))
            case "sessions":
                self._start_task(run_sessions_flow(self))
            case "models":
                self._start_task(run_model_flow(self))
            case "import":
                self._start_task(run_import_flow(self))
            case "permissions":
                self._start_task(run_permissions_flow(self))

    def open_subagent(self, start: SubagentStart) -> None:
        """Show the transcript of the sub-agent `start`."""
        self._start_task(run_subagent_flow(self, start))

    def offer_plan(self, questions: QuestionHost) -> None:
        """If the turn ended with a plan, ask whether to start on it."""
        if self.agent.context.mode == "plan" and (plan_text := find_finished_plan(self.agent)):
            self._start_task(run_plan_flow(self, questions, plan_text))

    async def run_commands(self, *command_lines: str) -> None:
        """Run slash commands after all earlier submissions, stopping at one that fails or is interrupted."""
        async with self._order_lock:
            for command_line in command_lines:
                if not await self._run_command(command_line):
                    return

    async def run_in_order(self, label: str, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` like a slash command named `label`."""
        async with self._order_lock:
            await self._wait_for_command(label, work)

    async def start_demo(self) -> None:
        """Replace the agent with the demo's, which also replaces this dispatcher."""
        await self._start_demo()

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Show a DeepctxError in the chat, and suppress it."""
        try:
            yield
        except AgentBusyError as error:
            self.chat.show_notice(f"{error} Esc stops it now.", level="error")
        except DeepctxError as error:
            self.chat.show_notice(str(error), level="error")

    def _start_task(self, work: Coroutine[Any, Any, object]) -> None:
        async def run_and_report() -> None:
            with self.report_errors():
                await work
            self._schedule_refresh()

        # The worker reports a crash and is cancelled at exit. It belongs to the screen, which outlives the chat.
        self.chat.screen.run_worker(asyncio.create_task(run_and_report(), eager_start=True))

    async def _handle_submission(self, text: str) -> None:
        async with self._order_lock:
            self.pending_submissions.remove(text)
            if text.startswith("/") and is_command(text, self.agent):  # the first test saves importing the commands
                await self._run_command(text)
                return
            try:
                await self._send_message(text)
            except Exception:
                self._prompt.restore_text(text)
                raise

    async def _send_message(self, text: str) -> None:
        shell_command = text.removeprefix("!").strip()
        if text.startswith("!") and shell_command:
            self.agent.run_shell_command(shell_command)
        elif self.agent.provider is None:
            self._prompt.restore_text(text)
            self.open_dialog("models")
        elif message := await self._wait_for_command("the MCP resources", self.agent.mentions.load_message(text)):
            self.agent.send_message(text, message.attachments, message.images)
            self.agent.mentions.report_unresolved(text)
        else:
            self._prompt.restore_text(text)

    async def _run_command(self, command_line: str) -> bool:
        """Run one slash command and show its result. Return False if Esc ended the wait."""
        only_sends_message = find_command(command_line, self.agent).build_message is not None
        work = run_command(command_line, self.agent)
        result = await self._wait_for_command(command_line, work, is_cancellable=only_sends_message)
        if result is None:
            return False
        self._apply_result(command_line, result)
        return True

    async def _wait_for_command[Value](
        self, label: str, work: Coroutine[Any, Any, Value], *, is_cancellable: bool = False
    ) -> Value | None:
        """Return the result of `work`, or None after Esc.

        Unless `is_cancellable`, the work continues after Esc: half a model switch would be worse.
        """
        task = asyncio.create_task(work, eager_start=True)
        if task.done():
            return task.result()
        command_wait = task if is_cancellable else asyncio.shield(task)
        self._command_wait = command_wait
        self._schedule_refresh()  # most commands end before the refresh, so the status line never shows them
        try:
            with self._status_line.show_command(label):
                await asyncio.wait([command_wait])
        finally:
            self._command_wait = None
        if command_wait.cancelled():
            self.chat.show_notice(f"Stopped waiting for {truncate_line(label, _MAX_LABEL_CHARS)}")
            return None
        return command_wait.result()

    def _apply_result(self, command_line: str, result: actions.CommandResult) -> None:
        match result.action:
            case None:
                self._show_output(command_line, result)
            case actions.RestoreDraft(text):
                self._show_output(command_line, result)
                self._prompt.restore_text(text)
            case actions.OfferTrust():
                self._show_output(command_line, result)
                self._start_task(run_server_trust_flow(self, self._prompt))
            case actions.ShowGauge():
                width = min(self.chat.size.width - _GAUGE_MARGIN_COLUMNS, _MAX_GAUGE_COLUMNS)
                gauge = GaugeRenderer(self.agent.get_context_usage(), width, no_color=self.app.no_color)
                lines = gauge.render_gauge(self.chat.size.height - 1)
                self.chat.transcript.add_item(CommandOutputItem(command_line, result.text, lines=lines))
            case actions.CopyToClipboard():
                self.chat.copy_text(result.text, "the last answer")
            case actions.ApplyTheme(name):
                self.app.theme = get_theme_name(name)
            case actions.ImportSession(path):
                self._start_task(run_import_flow(self, path))
            case actions.ExitApp():
                self.app.exit()
            case actions.OpenDialog(name):
                self.open_dialog(name)
            case actions.OpenCheckpoints(number):
                self._start_task(run_checkpoints_flow(self, number))
            case actions.OpenRewind(request_id):
                self._start_task(run_rewind_flow(self, request_id))
            case actions.OpenReview(path, is_turn_only):
                self._start_task(run_review_flow(self, path, is_turn_only=is_turn_only))
            case actions.ConfirmUndo(request, steps):
                self._start_task(run_undo_flow(self, request, steps))
            case actions.ReviewHandoff(goal):
                self._start_task(run_handoff_flow(self, goal))
            case actions.OpenSubagent(start):
                self.open_subagent(start)
            case actions.ConfirmSessionDeletion(session_id):
                self._start_task(run_deletion_flow(self, session_id))

    def _show_output(self, command_line: str, result: actions.CommandResult) -> None:
        if result.text:
            self.chat.transcript.add_item(CommandOutputItem(command_line, result.text, markdown=result.markdown))
