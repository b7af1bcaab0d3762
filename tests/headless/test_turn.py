"""One turn through a real `deepctx -p`."""

import json
import os
import subprocess
from contextlib import closing

import pytest

from deepctx.headless import stdin
from deepctx.session.entries import UserMessage
from deepctx.session.session import Session
from deepctx.util.clock import Clock
from tests.support.agent import make_tool_call, make_tool_reply
from tests.support.cli import parse_events, run_cli, start_cli
from tests.support.server import Reply

JSON_FLAGS = ("--output-format", "json")


@pytest.fixture(autouse=True)
def server_environment(project, server, monkeypatch):
    for name, value in server.build_environment().items():
        monkeypatch.setenv(name, value)


def test_only_the_answer_is_printed_and_continue_resumes_the_session(project, server):
    (project / "a.py").write_text("print(42)\n")
    server.queue_replies(Reply("Let me look.", [("read", {"path": "a.py"})]), "It prints 42.", "Yes.")
    process = run_cli("-p", "What does a.py do?")
    assert (process.returncode, process.stdout, process.stderr) == (0, "It prints 42.\n", "")
    assert run_cli("--continue", "-p", "Sure?").stdout == "Yes.\n"
    message_texts = [message.text for message in server.requests[-1].messages[1:]]  # after the environment
    assert message_texts == ["What does a.py do?", "Let me look.", "print(42)", "It prints 42.", "Sure?"]


def test_json_output_reports_each_step_and_ends_with_the_result(project, server, home):
    (project / "a.py").write_text("x = 1\n")
    server.queue_replies(Reply(calls=[("read", {"path": "a.py"})]), "Line\u2028separator")
    session, _, call, result, answer, final_event = events = parse_events(run_cli("-p", "Look", *JSON_FLAGS).stdout)
    expected_types = ["session", "assistant", "tool_call", "tool_result", "assistant", "result"]
    assert [event["type"] for event in events] == expected_types
    assert (home / "sessions" / session["id"] / "log.jsonl").exists()
    assert (call["name"], call["arguments"]) == ("read", {"path": "a.py"})
    assert (result["call_id"], result["text"], result["failed"]) == (call["call_id"], "x = 1", False)
    assert answer["text"] == final_event["text"] == "Line\u2028separator"
    assert (final_event["outcome"], final_event["session"], final_event["requests"]) == ("done", session["id"], 2)
    assert final_event["usage"]["input"] == sum(request.tokens for request in server.requests)


def test_session_event_precedes_the_results_of_calls_that_a_crash_left_open(project):
    with closing(Session.create(project, Clock())) as session:
        session.append(UserMessage(text="Go"))
        session.append(make_tool_reply(make_tool_call("bash", command="true")))
    events = parse_events(run_cli("--continue", "-p", "Go on", *JSON_FLAGS).stdout)
    assert [event["type"] for event in events] == ["session", "tool_result", "assistant", "result"]


def test_call_that_needs_approval_is_refused_unless_a_flag_allows_it(project, server):
    writes = [("write", {"path": name, "content": "new"}) for name in ("a.txt", "b.txt", "c.txt")]
    server.queue_replies(Reply(calls=writes), "I did what I could.")
    process = run_cli(
        "-p",
        "Write",
        "--allow-tool",
        "write(a.txt)",
        "--allow-tool",
        "write(b.txt)",
        "--deny-tool",
        "write(b.txt)",
        *JSON_FLAGS,
    )
    assert [event["failed"] for event in parse_events(process.stdout, "tool_result")] == [False, True, True]
    assert [path.name for path in project.glob("*.txt")] == ["a.txt"]
    assert (process.returncode, parse_events(process.stdout)[-1]["text"]) == (0, "I did what I could.")


def test_escape_sequences_in_the_answer_are_printed_as_text(server):
    server.queue_replies("\x1b]0;title\x07\x1b[2Jclean\x9b")
    assert run_cli("-p", "Hi").stdout == "␛]0;title␇␛[2Jclean\ufffd\n"


def test_piped_input_follows_the_prompt_and_attaches_no_file(project, server):
    (project / "mine.txt").write_text("my notes")
    (project / "other.txt").write_text("not asked for")
    process = run_cli("-p", "- compare with @mine.txt", input=b"\xef\xbb\xbfsee @other.txt \xff\x00", encoding=None)
    request_text = server.requests[0].messages[-1].text
    assert process.returncode == 0
    assert request_text.startswith("- compare with @mine.txt\n\nsee @other.txt \ufffd\ufffd")
    assert "my notes" in request_text
    assert "not asked for" not in request_text


def test_piped_input_is_never_parsed_as_a_slash_command(server):
    assert run_cli("-p", input="/session delete --yes").stdout == "Done.\n"
    assert server.requests[0].messages[-1].text == "/session delete --yes"


def test_piped_input_over_the_limit_is_rejected(server):
    process = run_cli("-p", "Sum up", input="x" * (stdin.MAX_INPUT_MEGABYTES * 1024**2 + 1))
    assert (process.returncode, server.requests) == (2, [])
    assert "larger than 10 MB" in process.stderr


def test_idle_stdin_pipe_times_out():
    with start_cli("-p", "Hi", stdin=subprocess.PIPE) as process:
        assert (process.stdout.read(), process.wait()) == ("Done.\n", 0)
        assert "Nothing was piped in" in process.stderr.read()


@pytest.mark.skipif(not os.access("/proc/self/fd", os.R_OK), reason="the writer is found through /proc")
def test_slow_pipeline_writer_is_awaited(monkeypatch):
    with subprocess.Popen(["sh", "-c", "sleep 0.3; echo late"], stdout=subprocess.PIPE, text=True) as writer:
        monkeypatch.setattr("sys.stdin", writer.stdout)
        monkeypatch.setattr(stdin, "INPUT_TIMEOUT_SECONDS", 0)
        assert stdin.read_piped_input(required=False) == "late\n"


def test_max_steps_stops_the_turn(server):
    server.script = lambda request: Reply(calls=[("glob", {"pattern": f"{len(server.requests)}*"})])
    process = run_cli("-p", "Go", "--max-steps", "3")
    assert (process.returncode, process.stdout, len(server.requests)) == (1, "", 3)
    assert process.stderr == "deepctx: Stopped at the limit of --max-steps 3.\n"


def test_max_cost_stops_the_turn(server):
    server.script = lambda request: Reply(calls=[("glob", {"pattern": f"{len(server.requests)}*"})])
    process = run_cli("-p", "Go", "--max-cost", "0.000001", *JSON_FLAGS, env=server.build_environment("anthropic"))
    final_event = parse_events(process.stdout)[-1]
    assert (process.returncode, final_event["outcome"], len(server.requests)) == (1, "failed", 1)
    assert "--max-cost" in final_event["error"]
    assert final_event["cost"] > 0.000001


def test_compaction_that_outlasts_the_turn_finishes_before_exit(project, server, home):
    server.summaries.append(Reply("# Early work\nThe files were listed twice.\n## Next steps\nGo on.", delay=0.3))
    server.queue_replies(
        Reply("word " * 6000, [("glob", {"pattern": "*"})]), Reply("more " * 3000, [("glob", {"pattern": "a*"})])
    )
    process = run_cli("-p", "Go", env={"DEEPCTX_AUTO_COMPACT_WINDOW": "10000"})
    assert (process.returncode, process.stdout) == (0, "Done.\n")
    assert "Checkpoint 1: Early work" in process.stderr
    assert [path.name for path in home.glob("sessions/*/checkpoints/*")] == ["001-early-work.md"]


def test_resumed_session_uses_its_own_directory_and_settings(project, server, tmp_path):
    (project / "a.txt").write_text("kept back")
    (project / ".deepctx").mkdir()
    (project / ".deepctx/settings.json").write_text(json.dumps({"permissions": {"deny": ["read(a.txt)"]}}))
    session = parse_events(run_cli("-p", "Hi", *JSON_FLAGS).stdout)[0]["id"]
    server.queue_replies(Reply(calls=[("read", {"path": "a.txt"})]))
    process = run_cli("--resume", session[:6], "-p", "Read", "--allow-all", cwd=tmp_path)
    assert (process.returncode, process.stderr) == (0, f"deepctx: This session works in {project}.\n")
    assert "kept back" not in server.requests[-1].text


def test_untrusted_project_settings_are_ignored_with_a_warning(project, server, monkeypatch):
    monkeypatch.delenv("DEEPCTX_MODEL")
    (project / ".deepctx").mkdir()
    (project / ".deepctx/settings.json").write_text(json.dumps({"model": "the-projects-choice"}))
    assert "--trust" in run_cli("-p", "Hi").stderr
    assert run_cli("-p", "Hi", "--trust").stderr == ""
    assert [request.body["model"] for request in server.requests] == ["test-model", "the-projects-choice"]
