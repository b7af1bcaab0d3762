"""Sub-agents under `-p`, against the strict server."""

import threading

import pytest

from tests.support.agent import make_text
from tests.support.cli import parse_events, run_cli, start_cli
from tests.support.polling import is_running, poll_until
from tests.support.server import Reply
from tests.support.subagents import create_server_script

JSON = ("--output-format", "json")


def list_subagent_requests(server):
    return [request for request in server.requests if request.purpose == "subagent"]


@pytest.mark.parametrize("provider", ["openai-compatible", "anthropic", "openai"])
def test_a_subagents_events_are_nested_and_its_usage_counts(project, server, provider):
    (project / "a.py").write_text("x = 1\n")
    server.script = create_server_script({"look": [Reply(calls=[("read", {"path": "a.py"})]), "The report."]})
    server.queue_replies(Reply(calls=[("task", {"prompt": "look"})]))
    environment = server.build_environment(provider)
    events = parse_events(run_cli("-p", "go", *JSON, env=environment).stdout)

    assert [request.purpose for request in server.requests] == ["turn", "subagent", "subagent", "turn"]
    assert server.rejections == []
    assert [event["text"] for event in events if event["type"] == "assistant"] == ["", "Done."]
    (call,) = (event for event in events if event["type"] == "tool_call")
    (start,) = (event for event in events if event["type"] == "subagent_start")
    subagent_id = start["subagent"]
    assert start == {"type": "subagent_start", "subagent": subagent_id, "call_id": call["call_id"], "agent": "explore"}
    nested = [(event["subagent"], event["event"]["type"]) for event in events if event["type"] == "subagent_event"]
    assert nested == [(subagent_id, kind) for kind in ("assistant", "tool_call", "tool_result", "assistant")]
    result = events[-1]
    assert (result["text"], result["requests"]) == ("Done.", 4)
    assert result["usage"]["input"] == sum(request.tokens for request in server.requests)


def test_a_subagents_summary_request_is_attributed_to_the_subagent(project, server, home):
    (home / "settings.json").write_text('{"contextPruning": {"mode": "off"}}')
    server.window = 16_000
    for index in range(8):
        (project / f"{index}.txt").write_text(make_text(2500))
    reads = [Reply(calls=[("read", {"path": f"{index}.txt"})]) for index in range(8)]
    server.script = create_server_script({"look": reads})
    server.queue_replies(Reply(calls=[("task", {"prompt": "look"})]))
    run_cli("-p", "go", env=server.build_environment())
    summary_requests = [request for request in server.requests if request.purpose == "summary"]
    assert {request.headers["x-deepctx-purpose"] for request in summary_requests} == {"subagent"}


def test_usage_export_and_undo_cover_a_subagent(project, server):
    (project / "old.txt").write_text("old\n")
    calls = [("write", {"path": "new.txt", "content": "new\n"}), ("bash", {"command": "rm old.txt"})]
    server.script = create_server_script({"change": [Reply(calls=calls), "The report."]})
    server.queue_replies(Reply(calls=[("task", {"prompt": "change", "agent": "general"})]))
    environment = server.build_environment("anthropic")

    def run_command(command):
        return run_cli("--continue", "-p", command, env=environment).stdout

    assert run_cli("-p", "go", "--allow-all", env=environment).stdout == "Done.\n"
    assert "2 of those requests" in run_command("/usage")
    exported = run_command("/export -")
    assert exported.index("Transcript of sub-agent") < exported.index("rm old.txt") < exported.index("Result of `task`")
    assert "+new" in run_command("/diff")
    run_command("/undo --yes")
    assert sorted(path.name for path in project.glob("*.txt")) == ["old.txt"]


def test_without_a_user_a_subagent_is_refused_what_its_parent_would_be(project, server):
    server.script = create_server_script({"change": [Reply(calls=[("write", {"path": "a", "content": ""})])]})
    server.queue_replies(Reply(calls=[("task", {"prompt": "change", "agent": "general"})]))
    run_cli("-p", "go", env=server.build_environment())
    assert "Refused" in list_subagent_requests(server)[-1].messages[-1].text
    assert not (project / "a").exists()


@pytest.mark.parametrize(
    ("model", "expected_models", "warning"),
    [
        ("inherit", ["claude-opus-5"], ""),
        ("opus", ["claude-opus-5"], ""),
        ("sonnet", ["claude-sonnet-5-6"], ""),
        ("Claude Sonnet 5.6 (copilot)", ["claude-sonnet-5-6"], ""),
        ("unlisted-model", ["unlisted-model"], ""),
        ("haiku", ["claude-opus-5"], "this provider does not offer haiku"),
        ("no-such-model", ["no-such-model", "claude-opus-5"], "no-such-model failed"),
    ],
)
def test_a_definition_selects_the_model_or_falls_back_to_the_parents(project, server, model, expected_models, warning):
    path = project / ".claude/agents/reviewer.md"
    path.parent.mkdir(parents=True)
    path.write_text(f"---\ndescription: Reviews code\ntools: Read, Grep\nmodel: {model}\n---\nBe strict.")
    server.queue_replies(Reply(calls=[("task", {"prompt": "look", "agent": "Reviewer"})]))
    environment = server.build_environment("anthropic") | {"DEEPCTX_MODEL": "claude-opus-5"}
    process = run_cli("-p", "go", env=environment)

    requests = list_subagent_requests(server)
    assert [request.model for request in requests] == expected_models
    assert requests[-1].tools == ["read", "grep", "recall"]
    assert "Be strict." in requests[-1].system
    assert b"reviewer: Reviews code" in server.requests[0].raw
    assert server.requests[-1].messages[-1].text.startswith("Done.")
    assert warning in process.stderr
    assert bool(process.stderr) == bool(warning)


def test_sigkill_leaves_no_process_and_a_session_that_reaches_the_transcripts(project, server):
    scripts = {
        "runs": [Reply(calls=[("bash", {"command": "echo $$ > command.pid; exec sleep 60"})])],
        "streams": [Reply("Half a rep", end_gate=threading.Event())],
        "finishes": ["A finished report."],
    }
    server.script = create_server_script(scripts)
    server.queue_replies(Reply(calls=[("task", {"prompt": prompt, "agent": "general"}) for prompt in scripts]))
    environment = server.build_environment("anthropic")
    pid_path = project / "command.pid"
    with start_cli("-p", "go", "--allow-all", *JSON, env=environment) as process:
        next(line for line in process.stdout if "A finished report." in line)
        pid = int(poll_until(lambda: pid_path.exists() and pid_path.read_text()))
    poll_until(lambda: not is_running(pid))

    def recall_last_transcript(request):
        server.script = None
        session_id = request.messages[-2].text.rpartition("session ")[2].rstrip("]")
        return Reply(calls=[("recall", {"session": session_id, "query": "finished report"})])

    server.script = recall_last_transcript
    assert run_cli("--continue", "-p", "continue", env=environment).stdout == "Done.\n"
    assert server.rejections == []
    assert "A finished report." in server.requests[-1].messages[-1].text
