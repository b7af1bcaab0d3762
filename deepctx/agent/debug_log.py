"""The `--debug` log: records of the standard `logging` module and agent events, in a file, with secrets masked."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import override

from deepctx import __version__
from deepctx.agent.agent import Agent
from deepctx.agent.events import EntryLogged, Event, ReplyProgress, ToolStarted, TurnEnded
from deepctx.providers.base import RetryScheduled
from deepctx.session.entries import AnyEntry, AssistantMessage, Compaction, Notice, Pruning, ToolResult
from deepctx.settings.paths import get_data_directory
from deepctx.util.files import PRIVATE_FILE_MODE, create_private_directory, translate_write_errors
from deepctx.util.text import escape_control_characters

_RECORD_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_URL_QUERY = re.compile(r"(https?://[^\s?]+)\?\S+")

logger = logging.getLogger(__name__)


class DebugLog:
    """Sends log records to a new file in the data directory, until the process exits.

    The file has the types, ids and sizes of messages, but not their text: that is in the session log.
    """

    def __init__(self) -> None:
        self._agents: list[Agent] = []
        self.path = _create_log_file()
        handler = logging.FileHandler(self.path, encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(_RedactingFormatter(self._redact_text))
        logging.getLogger().addHandler(handler)
        logging.getLogger("deepctx").setLevel(logging.DEBUG)
        logging.getLogger("httpx").setLevel(logging.INFO)  # one line for each request; DEBUG would add headers
        logging.raiseExceptions = False  # a full disk must not print tracebacks over the TUI
        logger.debug("deepctx %s, Python %s, %s", __version__, sys.version.split()[0], sys.platform)

    def attach_agent(self, agent: Agent) -> None:
        """Mask the secrets that `agent` knows, and log the events of its runtime."""
        self._agents.append(agent)
        agent.runtime.subscribe(_log_event)
        model = agent.model
        logger.debug("Session %s in %s, model %s/%s", agent.session.id, agent.cwd, model.provider, model.name)

    def _redact_text(self, text: str) -> str:
        for agent in self._agents:
            text = agent.session.redactor.redact(text)
        text = _URL_CREDENTIALS.sub("***@", text)
        return _URL_QUERY.sub(r"\1?***", text)


class _RedactingFormatter(logging.Formatter):
    """Redacts the formatted record, so that arguments and tracebacks are covered too."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__(_RECORD_FORMAT)
        self._redact = redact

    @override
    def format(self, record: logging.LogRecord) -> str:
        return escape_control_characters(self._redact(super().format(record)))


def _create_log_file() -> Path:
    path = get_data_directory() / "logs" / f"debug-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
    with translate_write_errors(path):
        create_private_directory(path.parent)
        path.touch(PRIVATE_FILE_MODE)
    return path


def _log_event(event: Event) -> None:
    match event:
        case EntryLogged(entry):
            description = f"Entry {entry.id} {type(entry).__name__} {_describe_entry(entry)}"
        case ToolStarted(call):
            description = f"Tool {call.name} started, call {call.id}"
        case ReplyProgress(RetryScheduled(reason, attempt, seconds)):
            description = f"Retry {attempt} in {seconds:.1f} s: {reason}"
        case TurnEnded(outcome, duration_seconds):
            description = f"Turn {outcome} after {duration_seconds:.2f} s"
        case _:
            return
    logger.debug("[%s] %s", event.agent_id, description.rstrip())


def _describe_entry(entry: AnyEntry) -> str:
    match entry:
        case AssistantMessage():
            return f"stop={entry.stop} calls={len(entry.calls)} {entry.usage}"
        case ToolResult():
            return f"call={entry.call_id} failed={entry.failed} chars={len(entry.text)}"
        case Pruning() | Compaction():
            return f"cause={entry.cause} tokens={entry.before}->{entry.after}"
        case Notice():
            return f"{entry.level}: {entry.text}"
        case _:
            return ""
