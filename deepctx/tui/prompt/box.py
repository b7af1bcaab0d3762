"""The prompt widget. It receives every key press on the main screen and routes it."""

import asyncio
from functools import cached_property
from typing import override

from textual import events
from textual.app import ComposeResult
from textual.message import Message
from textual.timer import Timer
from textual.widget import Widget

from deepctx.agent.agent import Agent
from deepctx.agent.events import EntryLogged, Event, SessionOpened, StateChanged, TurnEnded
from deepctx.tui.chat.view import ChatView
from deepctx.tui.prompt.completer import Completer
from deepctx.tui.prompt.decorations import PromptStatus, decorate_editor
from deepctx.tui.prompt.draft import MAX_PASTE_CHARS
from deepctx.tui.prompt.draft_controller import DraftController
from deepctx.tui.prompt.editor import KEY_ACTIONS, PromptEditor
from deepctx.tui.prompt.history import PromptHistory
from deepctx.tui.prompt.queue_panel import QueuePanel
from deepctx.util.errors import DeepctxError
lazy from deepctx.commands.registry import list_commands
lazy from deepctx.tui.editor import edit_in_external_editor
lazy from deepctx.tui.prompt.images import parse_dropped_images, save_clipboard_image

_AUTOSAVE_DELAY_SECONDS = 1.0


class PromptBox(Widget):
    """Combines the editor, the completion menu, the history and the queued messages.

    A key press goes to the first of these that takes it: the chat, the completion menu, the prompt's own keys, the
    editor, and the main screen's bindings. The focus stays on `editor` throughout, so fast typing cannot be reordered.
    """

    ALLOW_SELECT = False
    DEFAULT_CSS = "PromptBox { height: auto; }"

    class Submitted(Message):
        """The user pressed Enter. The editor has already been cleared."""

        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    class Edited(Message):
        """`text` or `escape_hint` may have changed."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.editor = PromptEditor(agent.metrics.estimate_text_tokens)
        self._agent = agent
        self._list_commands = lambda: list_commands(agent)
        self._completer = Completer(
            self.editor, self, agent.cwd, self._list_commands, agent.runtime.mcp.list_resource_names
        )
        history = PromptHistory(agent.cwd, lambda text: agent.session.redactor.redact(text))
        self._draft = DraftController(self.editor, self._completer, history, self._notify_edited)
        self._queue_panel = QueuePanel(agent)
        self._typed_characters: list[str] = []  # not yet in the editor
        self._autosave_timer: Timer | None = None
        self._is_redraw_scheduled = False

    @override
    def compose(self) -> ComposeResult:
        self._decorate_editor()
        yield self._queue_panel
        yield self.editor

    @cached_property
    def _chat(self) -> ChatView:
        return self.screen.query_one(ChatView)

    @property
    def text(self) -> str:
        """The draft. Setting it adds the previous draft to the history."""
        return self._draft.text

    @text.setter
    def text(self, text: str) -> None:
        self._draft.set_text(text)

    @property
    def token_count(self) -> int:
        """The estimated size of the draft."""
        return self._draft.token_count

    @property
    def escape_hint(self) -> str | None:
        """The footer's description of Esc, if the chat or the prompt would take that key."""
        if self._chat.mode:
            return self._chat.mode.escape_hint
        if self._completer.is_open:
            return "close the list"
        return None

    def restore_text(self, text: str) -> None:
        """Put the unsent message `text` before whatever has been typed since."""
        if text:
            self._draft.prepend_text(text)

    def restore_queued_messages(self) -> None:
        """Move the agent's queued messages back into the draft."""
        self.restore_text("\n\n".join(message.text for message in self._agent.take_queued_messages()))

    def paste_text(self, text: str) -> None:
        """Insert `text` at the cursor, or show an error if it exceeds `MAX_PASTE_CHARS`."""
        if len(text) > MAX_PASTE_CHARS:
            self._chat.show_notice(
                f"Nothing was pasted: a paste can hold {MAX_PASTE_CHARS:,} characters. "
                "Save it in a file, and ask the agent to read that.",
                level="error",
            )
            return
        self._draft.paste_text(text)

    def delete_left(self) -> None:
        """Apply a Backspace that a dialog received on the prompt's behalf."""
        self._draft.delete_left()

    def handle_agent_event(self, event: Event) -> None:
        """Refresh the queue and the placeholder. The agent may also have created files."""
        if isinstance(event, EntryLogged | StateChanged | TurnEnded | SessionOpened):
            self._completer.file_index.mark_stale()
            self._schedule_redraw()

    def on_mount(self) -> None:
        """Follow the state that the editor's border depends on."""
        self._chat.mode_changed_signal.subscribe(self, lambda _: self._notify_edited(), immediate=True)
        self.app.theme_changed_signal.subscribe(self, lambda _: self._schedule_redraw(), immediate=True)

    def on_unmount(self) -> None:
        """Keep the unsent draft in the history."""
        self._completer.cancel_file_search()
        self._draft.archive_text()

    def on_resize(self) -> None:
        """Keep the cursor visible after the editor has been rewrapped."""
        self._schedule_redraw()

    async def on_key(self, event: events.Key) -> None:
        """Route a key press. One that nothing here takes bubbles on to the main screen."""
        character = _get_typed_character(event)
        if not character:
            self._flush_typed_characters()
        if self._chat.process_key(event.key, character):
            self._notify_edited()
        elif character:
            self._buffer_character(character)
        elif await self._process_shortcut(event.key):
            self._completer.update_candidates()
            self._notify_edited()
        else:
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        """Route a paste. The paths of dropped images become mentions."""
        event.stop()
        self._flush_typed_characters()
        if self._chat.process_paste(event.text):
            return
        if not self.editor.is_shell_command and (paths := parse_dropped_images(event.text)):
            self._draft.insert_mentions(paths)
        else:
            self.paste_text(event.text)

    def on_option_list_option_selected(self, event: Message) -> None:
        """Accept the candidate that was clicked."""
        event.stop()
        self._draft.accept_candidate()
        self._completer.update_candidates()
        self._notify_edited()

    def on_mouse_up(self) -> None:
        """Return the keyboard to the prompt when it is clicked. The click may have moved the cursor."""
        self._chat.exit_mode()
        self._completer.update_candidates()
        self._notify_edited()

    def _buffer_character(self, character: str) -> None:
        """Insert a burst of characters as one edit, because each edit rewraps the whole line."""
        self._typed_characters.append(character)
        if self.message_queue_size == 0:
            self._flush_typed_characters()
        elif len(self._typed_characters) == 1:
            self.call_later(self._flush_typed_characters)

    def _flush_typed_characters(self) -> None:
        if self._typed_characters:
            self.editor.type_text("".join(self._typed_characters))
            self._typed_characters.clear()
            self._completer.update_candidates()
            self._notify_edited()

    async def _process_shortcut(self, key: str) -> bool:
        if self._chat.mode:
            return False
        return self._process_menu_key(key) or await self._process_prompt_key(key)

    def _process_menu_key(self, key: str) -> bool:
        completer = self._completer
        if not completer.is_open:
            return False
        if key in ("up", "down", "ctrl+r", "ctrl+n"):
            completer.move_highlight(up=key == "up")
        elif key == "escape" or (key == "ctrl+c" and completer.history_search):
            completer.close_menu()
        else:
            return False
        return True

    async def _process_prompt_key(self, key: str) -> bool:
        editor = self.editor
        match key:
            case "enter":
                await self._accept_or_submit()
            case "tab":
                await self._accept_or_unfold()
            case "up":
                self._move_up()
            case "down":
                self._move_down()
            case "ctrl+c" | "super+c" if editor.selected_text:
                self._chat.copy_text(editor.codec.decode_text(editor.selected_text))
                editor.move_cursor(editor.cursor_location)
            case "ctrl+c" if editor.text:
                self.text = ""
            case "ctrl+r":
                self._draft.start_history_search()
            case "ctrl+g":
                self._completer.close_menu()
                self.run_worker(self._edit_externally())
            case "ctrl+v":
                self.run_worker(self._paste_clipboard_image())
            case "end" if not editor.text:
                self._chat.follow_end()
            case "ctrl+d" if not editor.text:
                return False  # the main screen quits
            case _ if key in KEY_ACTIONS:
                await editor.run_action(KEY_ACTIONS[key])
            case _:
                return False
        return True

    async def _accept_or_submit(self) -> None:
        completer = self._completer
        await completer.wait_for_candidates()
        candidate = completer.highlighted_candidate
        if candidate and candidate.is_fuzzy and not completer.has_moved:
            completer.close_menu()
        elif completer.is_open:
            self._draft.accept_candidate()
            if not (candidate and candidate.submits_draft):
                return
        self._submit_draft()

    async def _accept_or_unfold(self) -> None:
        await self._completer.wait_for_candidates()
        if self._completer.is_open:
            self._draft.accept_candidate()
        else:
            self.editor.unfold_paste()

    def _submit_draft(self) -> None:
        text = self.text.rstrip().lstrip("\n")
        if not text:
            return
        self._draft.archive_text()
        self.editor.reset_draft()
        self._chat.follow_end()
        self.post_message(self.Submitted(text))

    def _move_up(self) -> None:
        editor = self.editor
        if not (editor.navigator.is_first_wrapped_line(editor.cursor_location) or self._draft.active_history_cursor):
            editor.action_cursor_up()
        elif self._agent.queued_messages:
            self.restore_queued_messages()
        else:
            self._draft.show_older_entry()

    def _move_down(self) -> None:
        editor = self.editor
        if not editor.navigator.is_last_wrapped_line(editor.cursor_location):
            editor.action_cursor_down()
        else:
            self._draft.show_newer_entry()

    async def _edit_externally(self) -> None:
        original = self.text
        self._draft.autosave_text()
        try:
            edited = await edit_in_external_editor(self.app, original)
        except DeepctxError as error:
            self._chat.show_notice(str(error), level="error")
            return
        if edited is not None and edited != original:
            restored_text = self.text.removesuffix(original)  # a turn may have failed and returned its queue
            self._draft.overwrite_text(restored_text + edited)

    async def _paste_clipboard_image(self) -> None:
        try:
            path = await asyncio.to_thread(save_clipboard_image)
        except DeepctxError as error:
            self._chat.show_notice(str(error), level="warning")
        else:
            self._draft.insert_mentions([str(path)])

    def _notify_edited(self) -> None:
        if self._autosave_timer is None:
            self._autosave_timer = self.set_timer(_AUTOSAVE_DELAY_SECONDS, self._autosave_draft)
        self._schedule_redraw()
        self.post_message(self.Edited())

    def _autosave_draft(self) -> None:
        self._autosave_timer = None
        self._draft.autosave_text()

    def _schedule_redraw(self) -> None:
        """Redraw once, after the key presses that are already queued."""
        if not self._is_redraw_scheduled:
            self._is_redraw_scheduled = True
            self.call_later(self._redraw)

    def _redraw(self) -> None:
        self._is_redraw_scheduled = False
        self._queue_panel.redraw()
        self.editor.scroll_cursor_visible()
        self._decorate_editor()

    def _decorate_editor(self) -> None:
        status = PromptStatus(
            has_keyboard=self._chat.mode is None,
            is_agent_busy=self._agent.is_busy,
            is_searching_history=self._completer.history_search is not None,
            history_cursor=self._draft.active_history_cursor,
        )
        decorate_editor(self.editor, status, self._list_commands)


def _get_typed_character(event: events.Key) -> str:
    """Return the text that the key press types, or "" for a shortcut."""
    if not (event.is_printable and event.character):
        return ""
    # Alt+B is a shortcut, but Option+L types "@" on some keyboard layouts.
    if event.key in (f"alt+{event.character}", f"super+{event.character}"):
        return ""
    return event.character
