"""`--import FILE`, which runs before either front end starts."""

import sys
from pathlib import Path

from deepctx.importers.importer import import_session
from deepctx.session.index import SessionStore
from deepctx.settings.load import load_settings

_ERASE_LINE = "\r\x1b[K"


def import_with_progress(path: Path, *, trust: bool, reports_result: bool) -> str:
    """Import `path` into the current directory's project, and return the new session's id.

    Progress is shown on standard error if that is a terminal. The screen shows the result itself, in the chat.
    """
    cwd = Path.cwd()
    settings = load_settings(cwd, trust=trust).settings
    progress_line = _ProgressLine()
    try:
        report = import_session(path, cwd, SessionStore(), settings, progress_line.show_fraction)
    finally:
        progress_line.set_text("")
    if reports_result:
        print(f"deepctx: {report.text}", file=sys.stderr)
    return report.session_id


class _ProgressLine:
    """One line of a terminal's standard error. Progress is reported for each row, so it is redrawn only on a change."""

    def __init__(self) -> None:
        self._text = ""

    def show_fraction(self, fraction: float) -> None:
        self.set_text(f"Importing: {fraction:.0%}")

    def set_text(self, text: str) -> None:
        if text != self._text and sys.stderr.isatty():
            print(_ERASE_LINE + text, end="", file=sys.stderr, flush=True)
        self._text = text
