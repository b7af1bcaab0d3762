"""Copies another agent's session into a new deepctx session."""

import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from deepctx.importers.claude_code import ClaudeCodeReader
from deepctx.importers.codex import CodexReader
from deepctx.importers.events import Reader
from deepctx.importers.pi import PiReader
from deepctx.importers.source_file import ProgressCallback, SourceFile
from deepctx.importers.writer import SessionWriter, SourceClock
from deepctx.session.entries import ModeChange, Notice
from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.settings.schema import Settings
from deepctx.util.clock import Clock
from deepctx.util.errors import UsageError
from deepctx.util.text import pluralize

_READER_TYPES: tuple[type[Reader], ...] = (ClaudeCodeReader, CodexReader, PiReader)
_MAX_DETECTION_ROWS = 1000
_MAX_REPORTED_REASONS = 8


class ImportReport(Struct, frozen=True):
    """The outcome of an import."""

    session_id: str
    source: str  # the agent that wrote the file
    requests: int
    calls: int
    checkpoints: int
    skipped: dict[str, int]  # rows that were not imported, by reason
    text: str


def create_reader(source: SourceFile) -> Reader:
    """Return the reader for the format of `source`, which its content decides."""
    for row in SourceFile(source.path, _MAX_DETECTION_ROWS).iter_rows():
        for reader_type in _READER_TYPES:
            if row is not None and reader_type.recognizes(row):
                return reader_type(source)
    raise UsageError(f"{source.label} is not a session of Claude Code, Codex or pi: it holds none of their messages.")


def import_session(
    path: Path, cwd: Path, store: SessionStore, settings: Settings, on_progress: ProgressCallback | None = None
) -> ImportReport:
    """Store a copy of the session at `path` for the project `cwd`, in the default mode of `settings`.

    Any exception, including one that `on_progress` raises to cancel, leaves no partial session behind.
    """
    reader = create_reader(SourceFile(path))
    clock = SourceClock()
    session = Session.create(cwd, clock, store)
    session.redactor.add_values(settings.secrets)
    try:
        with closing(session):
            writer = SessionWriter(session, clock, reader.source.skipped_counts)
            for event in reader.iter_events(on_progress):
                writer.write_event(event)
            writer.finish_step()
            if not session.is_persisted:
                raise UsageError(f"{reader.source.label} holds no conversation to import.{_describe_skipped(reader)}")
            report = _build_report(session.id, reader, writer.counts)
            clock.set_time(Clock().now())
            session.append(Notice(text=report.text))
            if settings.permissions.default_mode != "ask":  # a stored session keeps its mode when it is opened
                session.append(ModeChange(mode=settings.permissions.default_mode))
    except BaseException:
        shutil.rmtree(session.directory, ignore_errors=True)  # after `close`, which would restore a deleted log
        raise
    return report


def _build_report(session_id: str, reader: Reader, counts: Counter[str]) -> ImportReport:
    totals = ", ".join(pluralize(counts[noun], noun) for noun in ("request", "call", "checkpoint"))
    return ImportReport(
        session_id,
        reader.agent_name,
        counts["request"],
        counts["call"],
        counts["checkpoint"],
        dict(reader.source.skipped_counts),
        f"Imported from {reader.agent_name}: {totals}.{_describe_skipped(reader)}",
    )


def _describe_skipped(reader: Reader) -> str:
    counts = reader.source.skipped_counts.most_common()
    parts = [pluralize(count, reason) for reason, count in counts[:_MAX_REPORTED_REASONS]]
    if other_count := sum(count for _, count in counts[_MAX_REPORTED_REASONS:]):
        parts.append(pluralize(other_count, "other row"))
    return f" Skipped: {', '.join(parts)}." if parts else ""
