"""Converts a session file of Claude Code, Codex or pi into the turns that the replay plays."""

import json
import tempfile
from pathlib import Path

from deepctx.importers.importer import import_session
from deepctx.importers.source_file import SourceFile
from deepctx.session.entries import AssistantMessage, ToolResult, UserMessage
from deepctx.session.history import build_rewound_predicate
from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.settings.schema import Settings
from tests.benchmarks.recording import RecordedCall, RecordedStep, RecordedTurn, load_recording


def load_turns(path):
    """Load a recording or a session file. Raise DeepctxError if `path` is neither."""
    match next(SourceFile(path).iter_rows(), None):
        case {"t": _, "role": _}:
            return load_recording(path)
    with tempfile.TemporaryDirectory() as directory:
        store = SessionStore(Path(directory, "sessions"))
        report = import_session(path, Path(directory), store, Settings())
        return convert_session(Session.open_read_only(report.session_id, store))


def convert_session(session):
    is_rewound = build_rewound_predicate(session)
    result_texts = {result.call_id: result.text for result in session.iter_entries(ToolResult)}
    messages = [entry for entry in session.iter_entries(UserMessage, AssistantMessage) if not is_rewound(entry.id)]
    turns = []
    for message in messages:
        seconds = message.at - messages[0].at
        if isinstance(message, UserMessage):
            turns.append(RecordedTurn(seconds, message.text or "Go on."))
        elif turns:
            calls = [
                RecordedCall(call.name, json.loads(call.arguments), result_texts[call.id]) for call in message.calls
            ]
            turns[-1].steps.append(RecordedStep(seconds, message.text, calls))
    return turns
