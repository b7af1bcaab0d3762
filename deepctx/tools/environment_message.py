"""The facts about the project that open a conversation. In the system prompt they would defeat its cache."""

from contextlib import suppress
from datetime import date

from deepctx.tools.base import ToolEnvironment
from deepctx.tools.directory_listing import list_directory
from deepctx.util.errors import ToolError
from deepctx.util.text import pluralize, truncate_line
from deepctx.workspace.git_status import read_git_status

MAX_LISTED_NAMES = 40
_MAX_NAME_CHARS = 60


def format_date_line(today: date) -> str:
    """Return the first line of the message, which is sent again when the date changes."""
    return f"Date: {today.isoformat()}"


def build_environment_message(environment: ToolEnvironment, today: date) -> str:
    """Return the date, the state of the repository and the top-level names. Blocks."""
    lines = [format_date_line(today)]
    if status := read_git_status(environment.workspace.cwd):
        line = f"Git branch: {truncate_line(status.branch, _MAX_NAME_CHARS)}"
        if status.changed_count == 0:
            line += ", clean"
        elif status.changed_count:
            line += f", {pluralize(status.changed_count, 'uncommitted path')}"
        lines.append(line)
    with suppress(OSError, ToolError):
        names = list_directory(environment, environment.workspace.resolve_path("."))
        names.sort(key=lambda name: (name.startswith("."), not name.endswith("/")))
        shown_names = [truncate_line(name, _MAX_NAME_CHARS) for name in names[:MAX_LISTED_NAMES]]
        if len(names) > MAX_LISTED_NAMES:
            shown_names.append(f"and {len(names) - MAX_LISTED_NAMES:,} more")
        lines.append(f"Top level: {', '.join(shown_names) or 'empty'}")
    return "\n".join(lines)
