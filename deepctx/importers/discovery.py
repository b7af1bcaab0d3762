"""Finds the sessions that other agents have stored for a directory."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from deepctx.importers.importer import create_reader
from deepctx.importers.source_file import SourceFile
from deepctx.session.entries import UserMessage
from deepctx.session.index import MAX_TITLE_CHARS
from deepctx.settings.paths import get_claude_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.text import truncate_line

MAX_LISTED_SESSIONS = 200
MAX_SEARCHED_ROLLOUTS = 2000
_MAX_PREVIEW_ROWS = 60


class ForeignSession(Struct, frozen=True):
    """A session file that can be imported."""

    path: str
    source: str  # the agent that wrote it
    title: str  # its first request
    updated: float
    size: int  # bytes


def find_sessions(cwd: Path, max_count: int = MAX_LISTED_SESSIONS) -> list[ForeignSession]:
    """Return the newest sessions of `cwd` that start with a request."""
    paths = [*_list_claude_code_files(cwd), *_list_codex_files(cwd), *_list_pi_files(cwd)]
    sessions = []
    for path in sorted(paths, key=_get_modification_time, reverse=True):
        if session := _describe_file(path):
            sessions.append(session)
        if len(sessions) == max_count:
            break
    return sessions


def _get_home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _list_claude_code_files(cwd: Path) -> Iterator[Path]:
    directory_name = re.sub(r"[^A-Za-z0-9]", "-", str(cwd))
    return (get_claude_directory() / "projects" / directory_name).glob("*.jsonl")


def _list_pi_files(cwd: Path) -> Iterator[Path]:
    directory_name = re.sub(r"[/\\:]", "-", str(cwd).removeprefix("/"))
    return (_get_home("PI_CODING_AGENT_DIR", ".pi/agent") / "sessions" / f"--{directory_name}--").glob("*.jsonl")


def _list_codex_files(cwd: Path) -> Iterator[Path]:
    """Codex files sessions by date, so only a file's first row names its directory."""
    rollouts = (_get_home("CODEX_HOME", ".codex") / "sessions").glob("*/*/*/rollout-*.jsonl*")
    for path in sorted(rollouts, reverse=True)[:MAX_SEARCHED_ROLLOUTS]:
        with suppress(DeepctxError):
            match next(SourceFile(path).iter_rows(), None):
                case {"payload": {"source": {"subagent": _}}}:
                    pass
                case {"payload": {"cwd": str(directory)}} if directory == str(cwd):
                    yield path


def _get_modification_time(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def _describe_file(path: Path) -> ForeignSession | None:
    with suppress(DeepctxError, OSError):
        reader = create_reader(SourceFile(path, _MAX_PREVIEW_ROWS))
        for event in reader.iter_events():
            if isinstance(event.content, UserMessage):
                title = truncate_line(event.content.text, MAX_TITLE_CHARS)
                return ForeignSession(str(path), reader.agent_name, title, path.stat().st_mtime, path.stat().st_size)
    return None
