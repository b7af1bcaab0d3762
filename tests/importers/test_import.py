"""Importing sessions of Claude Code, Codex and pi."""

import codecs
import json
import re
from compression import zstd
from datetime import datetime

import pytest

from deepctx.importers.discovery import find_sessions
from deepctx.importers.importer import import_session
from deepctx.session.entries import AssistantMessage, Compaction, ModeChange, ToolResult, UserMessage
from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.settings.schema import Settings
from tests.support.cli import run_cli
from tests.support.foreign_sessions import (
    SOURCE_TEXT,
    SUMMARY,
    TIMESTAMP,
    make_claude_code_rows,
    make_codex_rows,
    make_pi_rows,
    write_rows,
)
from tests.support.screen import open_screen

each_source = pytest.mark.parametrize("make_rows", [make_claude_code_rows, make_codex_rows, make_pi_rows])


def import_file(path, project):
    report = import_session(path, project, SessionStore(), Settings())
    return report, Session.open_read_only(report.session_id, SessionStore())


def write_claude_code_session(home, project, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "claude"))
    directory = home / "claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(project))
    return write_rows(directory / "a.jsonl", make_claude_code_rows())


@each_source
def test_requests_calls_results_and_compactions_are_imported(make_rows, tmp_path, project):
    path = write_rows(tmp_path / "source.jsonl", make_rows())
    original = path.read_bytes()
    report, session = import_file(path, project)
    assert (report.requests, report.calls, report.checkpoints) == (3, 2, 1)
    requests = list(session.iter_entries(UserMessage))
    assert [request.text for request in requests] == ["Find the total", "Delete it", "Round it"]
    assert requests[0].at == datetime.fromisoformat(TIMESTAMP).timestamp()
    reply = next(session.iter_entries(AssistantMessage))
    assert reply.text == "Looking."
    calls = [(call.name, json.loads(call.arguments)) for call in reply.calls]
    assert calls == [("read", {"path": "cart.py"}), ("bash", {"command": "make test"})]
    assert [result.text for result in session.iter_entries(ToolResult)] == [SOURCE_TEXT, "1 passed"]
    assert [compaction.summary for compaction in session.iter_entries(Compaction)] == [SUMMARY]
    assert path.read_bytes() == original


@each_source
def test_the_next_request_holds_the_summary_and_only_the_live_branch(make_rows, tmp_path, project, server):
    path = write_rows(tmp_path / "source.jsonl", make_rows())
    process = run_cli("--import", str(path), "-p", "Go on", env=server.build_environment())
    assert process.returncode == 0, process.stderr
    assert "3 requests, 2 calls, 1 checkpoint" in process.stderr
    text = server.requests[-1].text
    assert all(expected in text for expected in ("summed in cart.py", "Find the total", "Round it", "Rounded."))
    assert not any(absent in text for absent in ("Delete it", SOURCE_TEXT))


@pytest.mark.parametrize("provider", ["anthropic", "openai", "deepseek", "ollama"])
def test_a_large_broken_session_continues_on_a_small_window(provider, tmp_path, project, server):
    rows = make_pi_rows()[:2]
    for index in range(40):
        call = {"type": "toolCall", "id": f"call|{index % 7}", "name": "my.tool", "arguments": {"index": index}}
        rows.append({"type": "message", "message": {"role": "assistant", "content": [call]}})
        result = {"role": "toolResult", "toolCallId": call["id"], "content": "" if index % 9 == 1 else "word " * 1500}
        if index % 5:
            rows.append({"type": "message", "message": result})
    server.window = 32_768
    environment = server.build_environment(provider) | {"DEEPCTX_CONTEXT_WINDOW": "32768"}
    process = run_cli("--import", str(write_rows(tmp_path / "pi.jsonl", rows)), "-p", "Go on", env=environment)
    assert process.returncode == 0, process.stderr
    assert {request.rejection for request in server.requests} == {""}


def test_pi_keeps_the_messages_from_the_first_kept_entry(tmp_path, project):
    rows = make_pi_rows()
    rows[6]["firstKeptEntryId"] = "a1"
    _, session = import_file(write_rows(tmp_path / "pi.jsonl", rows), project)
    first_request = next(session.iter_entries(UserMessage))
    assert next(session.iter_entries(Compaction)).replaced == (first_request.id, first_request.id)


@each_source
def test_torn_lines_and_unknown_rows_are_counted(make_rows, tmp_path, project):
    path = write_rows(tmp_path / "source.jsonl", [*make_rows(), {"type": "hologram"}])
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n") + b'[1]\n\n{"type": "us')
    report, _ = import_file(path, project)
    assert report.requests == 3
    assert "2 unreadable lines" in report.text
    assert "1 unknown hologram row" in report.text


def test_text_that_was_cut_inside_an_emoji_is_kept(tmp_path, project):
    rows = make_pi_rows()
    rows[1]["message"]["content"] = "Half \ud83d"
    _, session = import_file(write_rows(tmp_path / "pi.jsonl", rows), project)
    assert next(session.iter_entries(UserMessage)).text == "Half \ufffd"


def test_a_file_that_is_no_session_is_refused_and_leaves_nothing(tmp_path, project):
    (tmp_path / "notes.txt").write_text("Buy tea\n")
    for name, expected in (("notes.txt", "is not a session of"), ("missing", "is not a file")):
        process = run_cli("--import", str(tmp_path / name))
        assert process.returncode == 2
        assert expected in process.stderr
    assert SessionStore().list_sessions(None) == []


@pytest.mark.parametrize("is_command", [False, True])
def test_imported_session_starts_in_the_default_mode(home, tmp_path, is_command):
    path = write_rows(tmp_path / "pi.jsonl", make_pi_rows())
    (home / "settings.json").write_text('{"permissions": {"defaultMode": "plan"}}')
    arguments = ["-p", f"/import {path}"] if is_command else ["--import", str(path), "-p", "/context"]
    run_cli(*arguments)
    [info] = SessionStore().list_sessions(None)
    changes = Session.open_read_only(info.id, SessionStore()).iter_entries(ModeChange)
    assert [change.mode for change in changes] == ["plan"]


def test_a_cancelled_import_leaves_nothing(tmp_path, project):
    def cancel_at_end(fraction):
        if fraction == 1:
            raise KeyboardInterrupt

    path = write_rows(tmp_path / "pi.jsonl", make_pi_rows())
    with pytest.raises(KeyboardInterrupt):
        import_session(path, project, SessionStore(), Settings(), cancel_at_end)
    assert SessionStore().list_sessions(None) == []


def test_only_this_directorys_sessions_are_found(home, project, monkeypatch):
    write_claude_code_session(home, project, monkeypatch)
    monkeypatch.setenv("CODEX_HOME", str(home / "codex"))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(home / "pi"))
    write_rows(home / f"pi/sessions/-{str(project).replace('/', '-')}--/a.jsonl", make_pi_rows())
    write_rows(home / "codex/sessions/2026/03/01/rollout-other.jsonl", make_codex_rows())
    rollout = write_rows(home / "rollout.jsonl", make_codex_rows(project))
    (home / "codex/sessions/2026/03/01/rollout-own.jsonl.zst").write_bytes(zstd.compress(rollout.read_bytes()))
    found = sorted((session.source, session.title) for session in find_sessions(project))
    assert found == [(source, "Find the total") for source in ("Claude Code", "Codex", "pi")]


async def test_the_first_run_offers_a_session_that_opens_without_a_key(home, project, monkeypatch):
    write_claude_code_session(home, project, monkeypatch)
    async with open_screen() as screen:
        await screen.wait_for_text("yours from Claude Code")
        await screen.press("4", "enter")
        await screen.wait_for_text("Find the total")
        await screen.press("enter")
        await screen.wait_for_text("Imported from Claude Code", "Rounded.")
        await screen.press("f3")
        await screen.wait_for_text("The total is summed")
