"""What all MCP servers of one process share."""

from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from deepctx.permissions.questions import QuestionChannel
from deepctx.process.groups import Watchdog
from deepctx.util.redaction import Redactor


class LaunchContext(Struct, frozen=True):
    """It follows the current settings, so a server that is restarted gets the current values."""

    watchdog: Watchdog  # terminates stdio servers if deepctx is killed
    build_environment: Callable[[], dict[str, str]]  # for a stdio server, before its own `env` is added
    redactor: Redactor
    get_project_directory: Callable[[], Path]
    questions: QuestionChannel
    add_secrets: Callable[[Iterable[str]], None]  # makes `redactor` and every session mask OAuth tokens
