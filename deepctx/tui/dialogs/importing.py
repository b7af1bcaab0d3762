"""The picker of other agents' sessions, and the progress of an import."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from textual.app import ComposeResult

from deepctx.commands.importing import NO_SESSIONS_MESSAGE
from deepctx.importers.discovery import ForeignSession, find_sessions
from deepctx.tui.dialogs.base import Dialog
from deepctx.tui.dialogs.picker import Picker
from deepctx.tui.dialogs.widgets import Caption
from deepctx.tui.render.lines import Line, justify_line
from deepctx.util.formatting import format_age

_REDRAW_SECONDS = 0.1
_PERCENTAGE_COLUMNS = 5


class ImportPicker(Picker[ForeignSession, Path]):
    """Lists the sessions that Claude Code, Codex and pi have stored for `cwd`, newest first."""

    def __init__(self, cwd: Path, now: float) -> None:
        super().__init__("Import a session")
        self._cwd = cwd
        self._now = now

    def on_mount(self) -> None:
        """Search for the sessions in the background."""
        self.set_items([], empty_text="Searching…")
        self.start_loading(self._load_sessions())

    def get_hint_overrides(self) -> dict[str, str]:
        """Say what Enter does."""
        return {"select": "import a copy"}

    def render_item(self, item: ForeignSession, width: int) -> Line:
        """Render the agent and the first request, with the size and age at the right."""
        details = f"  {item.size / 1e6:.1f} MB  {format_age(item.updated, self._now):>10}"
        return justify_line([(f"{item.source:<13}", "accent"), (item.title, "")], [(details, "muted")], width)

    def get_search_text(self, item: ForeignSession) -> str:
        """Match the first request and the agent."""
        return f"{item.title} {item.source}"

    def select_item(self, item: ForeignSession) -> None:
        """Finish with the session's file."""
        self.finish(Path(item.path))

    async def _load_sessions(self) -> None:
        self.set_items(await asyncio.to_thread(find_sessions, self._cwd), empty_text=NO_SESSIONS_MESSAGE)


class ProgressDialog(Dialog[bool]):
    """A progress bar. Its owner finishes it with True when the work ends; Esc finishes it with None."""

    def __init__(self, title: str, get_fraction: Callable[[], float]) -> None:
        super().__init__(title)
        self._get_fraction = get_fraction
        self._bar = Caption(self._render_bar)

    def compose_body(self) -> ComposeResult:
        """Yield the bar."""
        yield self._bar

    def on_mount(self) -> None:
        """Poll the fraction, which another thread updates."""
        self.set_interval(_REDRAW_SECONDS, self._bar.redraw)

    def get_hint_overrides(self) -> dict[str, str]:
        """Show only Esc."""
        return {"move_up": "", "select": "", "back": "cancel"}

    def _render_bar(self, width: int) -> list[Line]:
        fraction = self._get_fraction()
        bar_width = max(width - _PERCENTAGE_COLUMNS, 0)
        filled_width = round(fraction * bar_width)
        percentage = f"{fraction:>{_PERCENTAGE_COLUMNS}.0%}"
        return [[], [("█" * filled_width, "accent"), ("░" * (bar_width - filled_width), "faint"), (percentage, "")], []]
