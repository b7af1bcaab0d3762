"""The editor's border, placeholder and usage hint, which show the state of the prompt."""

from typing import NamedTuple

from deepctx.tui.prompt.completion import CommandLister, get_usage_hint
from deepctx.tui.prompt.editor import PromptEditor
from deepctx.tui.prompt.history import HistoryCursor


class PromptStatus(NamedTuple):
    """The state outside the editor that its decorations depend on."""

    has_keyboard: bool  # false while the chat is in browse or search mode
    is_agent_busy: bool
    is_searching_history: bool
    history_cursor: HistoryCursor | None  # set while the editor shows an unedited history entry


def decorate_editor(editor: PromptEditor, status: PromptStatus, list_commands: CommandLister) -> None:
    """Bring the decorations up to date. Those that have not changed cause no repaint."""
    editor.set_cursor_visible(status.has_keyboard)
    editor.set_frame(_get_frame_color(editor, status), _get_title(editor, status), _get_subtitle(editor, status))
    editor.placeholder = _get_placeholder(status)
    editor.suggestion = get_usage_hint(editor.text, list_commands) if editor.cursor_at_end_of_text else ""


def _get_frame_color(editor: PromptEditor, status: PromptStatus) -> str:
    if not status.has_keyboard:
        return "faint"
    return "orange" if editor.is_shell_command else "accent"


def _get_title(editor: PromptEditor, status: PromptStatus) -> str:
    if status.is_searching_history:
        return "Search earlier messages"
    return "Shell command" if editor.is_shell_command else ""


def _get_subtitle(editor: PromptEditor, status: PromptStatus) -> str:
    notes = []
    if rows_above := editor.scroll_offset.y:
        notes.append(f"↑ {rows_above} more")
    rows_below = editor.hidden_row_count - rows_above
    if rows_below > 0:
        notes.append(f"↓ {rows_below} more")
    if cursor := status.history_cursor:
        notes.append(f"history {cursor.position} of {cursor.entry_count}")
    elif paste := editor.paste_before_cursor:
        notes.append("Tab to unfold" if paste.is_editable else "Ctrl+G to edit the paste")
    return " · ".join(notes)


def _get_placeholder(status: PromptStatus) -> str:
    if status.is_searching_history:
        return ""
    if status.is_agent_busy:
        return "Type to queue a message for the next step"
    return "Ask, or describe a change"
