"""The main screen: layout, global keys, and the distribution of the agent's events to the widgets."""

import asyncio
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Spacing

from deepctx.agent.agent import Agent
from deepctx.agent.events import Event, SessionOpened, TurnEnded
from deepctx.permissions.approval import ApprovalHandler, ApprovalRequest, ApprovalResponse
from deepctx.session.entries import Mode
from deepctx.tui.chat.view import FLASH_SECONDS, ChatView
from deepctx.tui.dispatcher import DialogName, Dispatcher
from deepctx.tui.key_hints import build_key_hints
from deepctx.tui.panels.draft_size import DraftSize
from deepctx.tui.panels.footer import Footer
from deepctx.tui.panels.header import Header
from deepctx.tui.panels.sidebar import ContextMeter, Sidebar, compute_sidebar_width
from deepctx.tui.panels.status import StatusLine
from deepctx.tui.prompt.box import PromptBox
from deepctx.tui.render.lines import KeyHint
from deepctx.tui.terminal import send_desktop_notification
from deepctx.tui.textual_compat import CompatScreen
lazy from deepctx.commands.startup_warnings import summarize_startup_warnings
lazy from deepctx.demo import OPENING_PROMPT
lazy from deepctx.tui.dialogs.base import Dialog, show_dialog
lazy from deepctx.tui.dialogs.inline_choice import InlineChoiceDialog, InlineHost, Postponement, SideView
lazy from deepctx.tui.dialogs.interruption import DraftEditor
lazy from deepctx.tui.flows.first_run import run_startup_flow
lazy from deepctx.tui.flows.permissions import run_approval_flow, run_question_flow

type AgentFactory = Callable[[ApprovalHandler], Agent]

_NEXT_MODE: dict[Mode, Mode] = {"ask": "accept-edits", "accept-edits": "plan", "plan": "auto", "auto": "ask"}
_TURN_NOTIFICATIONS = {"done": "Finished", "failed": "The turn failed"}
_REFRESH_DELAY_SECONDS = 0.1
_AGENT_START_DELAY_SECONDS = 0.15  # the agent's first requests import a lot, which would delay keys typed ahead


class MainScreen(CompatScreen, inherit_bindings=False):
    """Owns the agent and the widgets that show it. It is the dialogs' `DialogHost` and `InlineHost`."""

    LONG_TURN_SECONDS: ClassVar[float] = 15.0
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "interrupt"),
        Binding("ctrl+c", "interrupt_or_quit"),
        Binding("f5", "retry_turn"),
        Binding("ctrl+d", "quit_if_empty"),
        Binding("shift+tab", "cycle_mode", priority=True),
        Binding("f1", "open_dialog('help')", "help", priority=True),
        Binding("f2", "open_dialog('inspector')", "inspect", priority=True),
        Binding("f3", "open_dialog('checkpoints')", "checkpoints", priority=True),
        Binding("f4", "open_dialog('sessions')", "sessions", priority=True),
        Binding("ctrl+p", "open_dialog('palette')", "commands", priority=True),
        Binding("ctrl+b", "toggle_sidebar", priority=True),
    ]

    def __init__(self, create_agent: AgentFactory, create_demo_agent: AgentFactory) -> None:
        super().__init__(id="_default")
        self.agent = create_agent(self.request_approval)
        self.unsent_text = ""  # what was still queued or in the prompt at exit
        self._create_demo_agent = create_demo_agent
        self._is_composed = False
        self._is_sidebar_expanded: bool | None = None  # None until Ctrl+B: the terminal's size decides
        self._is_refresh_scheduled = False
        self._pending_approval_count = 0
        self._has_requested_approval = False
        self._screen_resumed = asyncio.Event()
        self._quit_deadline = 0.0

    @property
    def has_pending_approval(self) -> bool:
        """Whether an approval request is waiting for the open dialogs to close."""
        return self._pending_approval_count > 0

    @property
    def panel_margin(self) -> Spacing:
        """The cells on each side that the header, the gauge and the footer occupy."""
        sidebar_width = compute_sidebar_width(self.app.size, self._is_sidebar_expanded)
        return Spacing(top=1, right=sidebar_width, bottom=1 if sidebar_width else 2, left=0)

    def compose(self) -> ComposeResult:
        """Create the widgets and the dispatcher for the current agent."""
        self.header = Header(self.agent)
        self.footer = Footer(self.agent, self._build_footer_hints)
        self.draft_size = DraftSize(self.agent, self, self.schedule_refresh)
        self.sidebar = Sidebar(self.agent, self.draft_size)
        self.chat = ChatView(self.agent)
        self.status_line = StatusLine(self.agent)
        self.prompt = PromptBox(self.agent)
        self.meter = ContextMeter(self.agent, self.draft_size)
        self.dispatcher = Dispatcher(
            self.agent, self.chat, self.prompt, self.status_line, self.schedule_refresh, self._start_demo
        )
        self._is_composed = True
        self.prepare_layout()
        yield from (self.header, self.footer, self.sidebar, self.chat, self.status_line, self.prompt, self.meter)

    def prepare_layout(self) -> None:
        """Show the gauge as the side panel or as the one-line meter."""
        if self._is_composed:
            width = compute_sidebar_width(self.app.size, self._is_sidebar_expanded)
            self.sidebar.styles.width = width
            self.sidebar.display = width > 0
            self.meter.display = width == 0

    async def start_session(self, first_prompt: str = "", *, first_dialog: DialogName | None = None) -> None:
        """Ask what must be settled before any work, then send `first_prompt` or open `first_dialog`."""
        agent = self.agent
        # A stored session can be read without a model, so the set-up waits until a message is sent.
        needs_setup = agent.provider is None and not (agent.context.requests or first_dialog)
        if not agent.is_demo and (agent.runtime.loaded_settings.untrusted or needs_setup):
            await run_startup_flow(self.dispatcher, self.prompt, needs_setup=needs_setup)
        if self.agent is not agent:  # the user chose the demo, which has started its own session
            return
        self._show_warnings(summarize_startup_warnings(agent))
        if first_dialog:
            self.prompt.restore_text(first_prompt)
            self.dispatcher.open_dialog(first_dialog)
        elif first_prompt:
            self.dispatcher.submit_text(first_prompt)
        elif agent.is_demo and not agent.context.requests:
            self.dispatcher.submit_text(OPENING_PROMPT)
        self.refresh_panels()
        self.set_timer(_AGENT_START_DELAY_SECONDS, self.dispatcher.start_agent)

    async def request_approval(self, request: ApprovalRequest) -> ApprovalResponse:
        """Ask the user whether a tool call may run."""
        is_first = not self._has_requested_approval
        self._has_requested_approval = True
        return await run_approval_flow(self.dispatcher, self, request, is_first=is_first)

    async def show_question[Value](
        self, create_dialog: Callable[[DraftEditor, InlineHost], InlineChoiceDialog[Value]]
    ) -> Value | None:
        """Show a question once every other dialog has closed, so that keys meant for those cannot answer it."""
        dialog = create_dialog(self.prompt, self)
        self._notify_if_away(f"Needs an answer: {dialog.question_title}", self.status_line.turn_seconds)
        with self.status_line.show_approval_wait():
            while True:
                try:
                    await self._wait_until_uncovered()
                    result = await show_dialog(self.app, dialog)
                finally:
                    self.reserve_bottom_rows(0)
                    self.schedule_refresh()
                if not isinstance(result, Postponement):
                    return result
                await self._open_side_view(result.view)
                dialog = create_dialog(self.prompt, self)

    def reserve_bottom_rows(self, row_count: int) -> None:
        """Keep the end of the chat above a dialog that is `row_count` rows high."""
        max_row_count = self.app.size.height - self.panel_margin.height - 1  # the chat's height cannot be 0
        covered_chat_rows = max(min(row_count, max_row_count) - self.prompt.size.height - 1, 0)
        self.status_line.styles.margin = (covered_chat_rows, 0, 0, 0)

    def scroll_chat(self, key: str) -> None:
        """Scroll the chat as `key` does."""
        self.chat.process_key(key)

    def stop_turn(self) -> None:
        """Interrupt the turn, even if Esc would cancel something else first."""
        self.agent.stop_turn()
        self.refresh_panels()

    def send_notification(self, text: str) -> None:
        """Ring the bell and show a desktop notification."""
        send_desktop_notification(self.app, text)

    def schedule_refresh(self) -> None:
        """Refresh the panels soon, once for any number of calls."""
        if not self._is_refresh_scheduled:
            self._is_refresh_scheduled = True
            self.set_timer(_REFRESH_DELAY_SECONDS, self.refresh_panels)

    def refresh_panels(self) -> None:
        """Bring the panels and the open dialogs up to date."""
        self._is_refresh_scheduled = False
        self.draft_size.set_draft(self.prompt.text, self.prompt.token_count)
        for panel in (self.header, self.sidebar, self.meter, self.status_line, self.footer):
            panel.redraw()
        for dialog in self._list_dialogs():
            dialog.refresh_content()

    def refresh_footer(self) -> None:
        """Redraw the footer, which shows the top dialog's action for Esc."""
        self.footer.redraw()

    def on_mount(self) -> None:
        """Show the session, and repaint it when the stopped process is continued, which Textual does not."""
        self._attach_agent()
        self.app.app_resume_signal.subscribe(self, lambda _: self.app.refresh(layout=True))

    def on_unmount(self) -> None:
        """Save the text that never reached the model, for the exit summary."""
        texts = [message.text for message in self.agent.take_queued_messages()]
        texts += [*self.dispatcher.pending_submissions, self.prompt.text]
        self.unsent_text = "\n\n".join(text for text in texts if text.strip())

    def on_screen_suspend(self) -> None:
        """Update the footer for the dialog that has opened."""
        self.schedule_refresh()

    def on_screen_resume(self) -> None:
        """Wake the pending approvals, and show what the dialog changed."""
        self._screen_resumed.set()
        self.refresh_panels()

    def on_prompt_box_edited(self) -> None:
        """Update the draft's token count and the footer."""
        self.schedule_refresh()

    def on_prompt_box_submitted(self, message: PromptBox.Submitted) -> None:
        """Send the message or run the command."""
        self.dispatcher.submit_text(message.text)
        self.refresh_panels()

    def on_chat_view_subagent_selected(self, message: ChatView.SubagentSelected) -> None:
        """Open the sub-agent's transcript."""
        self.dispatcher.open_subagent(message.start)

    def action_open_dialog(self, name: DialogName) -> None:
        """Open the dialog `name`."""
        self.dispatcher.open_dialog(name)

    def action_interrupt(self) -> None:
        """Do what the footer shows for Esc."""
        self.dispatcher.interrupt()
        self.refresh_panels()

    def action_interrupt_or_quit(self) -> None:
        """Handle Ctrl+C when there is no selection to copy and no draft to clear. Quitting takes two presses."""
        if self.dispatcher.interrupt_hint:
            self.action_interrupt()
        elif monotonic() < self._quit_deadline:
            self.app.exit()
        else:
            self._quit_deadline = monotonic() + FLASH_SECONDS
            self.chat.flash_message("Press Ctrl+C again to quit", "warning")

    def action_retry_turn(self) -> None:
        """Request the missing reply again."""
        if self.agent.can_retry:
            self.agent.retry_turn()
            self.refresh_panels()

    def action_quit_if_empty(self) -> None:
        """Quit, unless there is a draft."""
        if not self.prompt.text:
            self.app.exit()

    def action_cycle_mode(self) -> None:
        """Switch to the next permission mode, skipping auto if there is no sandbox."""
        self.call_next(self._cycle_mode)  # unlike a worker, this keeps later keys waiting for the self-test

    async def _cycle_mode(self) -> None:
        mode = _NEXT_MODE[self.agent.context.mode]
        if mode == "auto" and await self.agent.runtime.sandbox.find_problem():
            mode = _NEXT_MODE[mode]
        with self.dispatcher.report_errors():
            self.agent.set_mode(mode)
        self.refresh_panels()

    def action_toggle_sidebar(self) -> None:
        """Switch between the side panel and the one-line meter."""
        self._is_sidebar_expanded = not self.sidebar.display
        self.prepare_layout()

    def _attach_agent(self) -> None:
        self.agent.subscribe(self._handle_agent_event)
        self.agent.runtime.questions.connect(lambda question: run_question_flow(self, question))
        self.chat.load_session()
        self.set_focus(self.prompt.editor)

    async def _start_demo(self) -> None:
        """Replace the agent with the demo's and rebuild the widgets, keeping the draft."""
        demo_agent = self._create_demo_agent(self.request_approval)
        await self.agent.close()
        self.agent = demo_agent
        draft = self.prompt.text
        await self.recompose()
        self._attach_agent()
        self.prompt.text = draft
        await self.start_session()

    def _handle_agent_event(self, event: Event) -> None:
        if not (self.is_running and self.app.is_running):  # in this order: a removed screen has no app
            return
        if isinstance(event, SessionOpened):
            self.chat.load_session()
            self._show_warnings(self.agent.session.warnings)
        else:
            self.chat.handle_agent_event(event)
        if isinstance(event, TurnEnded):
            self._handle_turn_end(event)
        self.prompt.handle_agent_event(event)
        self.status_line.handle_agent_event(event)
        self.schedule_refresh()

    def _handle_turn_end(self, event: TurnEnded) -> None:
        self.header.reload_branch_name()
        self.draft_size.mark_stale()
        if event.outcome != "done":
            self.prompt.restore_queued_messages()
        else:
            self.dispatcher.offer_plan(self)
        if event.outcome in _TURN_NOTIFICATIONS:
            self._notify_if_away(_TURN_NOTIFICATIONS[event.outcome], event.duration_seconds)

    def _show_warnings(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            self.chat.show_notice(warning, level="warning")

    def _notify_if_away(self, text: str, turn_seconds: float) -> None:
        if turn_seconds >= self.LONG_TURN_SECONDS or not self.app.app_focus:
            self.send_notification(text)

    async def _open_side_view(self, view: SideView) -> None:
        """Open the dialog `view`, or let the user browse the chat until they leave that mode."""
        if view != "chat":
            self.dispatcher.open_dialog(view)
            return
        mode_changed = asyncio.Event()
        self.chat.start_browsing()
        self.chat.mode_changed_signal.subscribe(self, lambda _: mode_changed.set())
        try:
            while self.chat.mode:
                await mode_changed.wait()
                mode_changed.clear()
        finally:
            self.chat.mode_changed_signal.unsubscribe(self)

    async def _wait_until_uncovered(self) -> None:
        self._pending_approval_count += 1
        try:
            while self.app.screen is not self:
                self.schedule_refresh()
                self._screen_resumed.clear()
                await self._screen_resumed.wait()
        finally:
            self._pending_approval_count -= 1

    def _list_dialogs(self) -> list[Dialog[Any]]:
        return [screen for screen in self.app.screen_stack[1:] if isinstance(screen, Dialog) and screen.is_mounted]

    def _build_footer_hints(self) -> list[KeyHint]:
        if dialogs := self._list_dialogs():
            return [("Esc", dialogs[-1].escape_hint)]
        hints = build_key_hints(type(self))
        if escape_hint := self.prompt.escape_hint or self.dispatcher.interrupt_hint:
            hints.insert(0, ("Esc", escape_hint))
        return hints
