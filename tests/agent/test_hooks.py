"""Hooks in Claude Code's format, run as real processes by the real engine."""

import json
import os
import shlex
import sys

import pytest

from deepctx.commands.registry import run_command
from deepctx.permissions.approval import ApprovalResponse
from deepctx.session.entries import ToolResult
from tests.support.agent import (
    ScriptedModel,
    get_entries,
    get_notices,
    get_request_text,
    make_agent,
    make_text,
    make_tool_call,
    make_tool_reply,
    run_turn,
)
from tests.support.polling import wait_until
from tests.support.subagents import DelegatingModel, make_task_reply

RECORD_INPUT = 'cat >> "$CLAUDE_PROJECT_DIR/../inputs.jsonl"'
FORMATTER = shlex.join(
    [
        sys.executable,
        "-c",
        "import json, pathlib, sys; path = pathlib.Path(json.load(sys.stdin)['tool_input']['file_path']); "
        "path.write_text(path.read_text().replace('=', ' = ').replace('  ', ' '))",
    ]
)


@pytest.fixture
async def create_agent(project, home):
    """A factory for agents. Each keyword is an event, with one handler or command; `matcher` applies to all."""
    agents = []

    def create(*replies, matcher="", options=None, **handlers):
        hooks = {
            event: [{"matcher": matcher, "hooks": [{"command": handler} if isinstance(handler, str) else handler]}]
            for event, handler in handlers.items()
        }
        (home / "settings.json").write_text(json.dumps({"hooks": hooks}))
        agents.append(make_agent(project, ScriptedModel(*replies), **options or {}))
        return agents[-1]

    yield create
    for agent in agents:
        await agent.close()


def call_tool(name, **arguments):
    return make_tool_reply(make_tool_call(name, **arguments))


def print_json(**document):
    return f"echo {shlex.quote(json.dumps(document))}"


def read_inputs(project):
    return [json.loads(line) for line in (project.parent / "inputs.jsonl").read_text().splitlines()]


def get_last_request(agent):
    return get_request_text(agent.provider.requests[-1])


async def test_status_2_blocks_a_command_and_the_model_gets_the_reason(create_agent, project):
    guard = """grep -q '"command":"touch' && { echo 'No touching.' >&2; exit 2; }; exit 0"""
    replies = [call_tool("bash", command="touch a"), call_tool("bash", command="mkdir b")]
    agent = create_agent(*replies, matcher="Bash", PreToolUse=guard)
    await run_turn(agent, "go")
    assert get_entries(agent, ToolResult)[0].is_refused
    assert "No touching." in get_last_request(agent)
    assert [(project / name).exists() for name in "ab"] == [False, True]


async def test_input_has_claude_code_names_and_user_text_only_as_json(create_agent, project):
    agent = create_agent(
        call_tool("write", path="a.py", content="x"), PostToolUse=RECORD_INPUT, UserPromptSubmit=RECORD_INPUT
    )
    prompt = "$(touch injected) `touch injected` '\""
    await run_turn(agent, prompt)
    submitted, written = read_inputs(project)
    assert (submitted["prompt"], submitted["session_id"], submitted["cwd"]) == (prompt, agent.session.id, str(project))
    assert (written["tool_name"], written["tool_input"]["content"]) == ("Write", "x")
    assert written["tool_input"]["file_path"] == written["tool_response"]["filePath"] == str(project / "a.py")
    assert not (project / "injected").exists()


async def test_formatter_changes_are_shown_allow_the_next_write_and_are_undone(create_agent, project):
    path = project / "a.py"
    path.write_text("a=1\nb=2\n")
    replies = [
        call_tool("read", path="a.py"),
        call_tool("edit", path="a.py", old_string="a=1", new_string="a=3"),
        call_tool("write", path="a.py", content="c=4\n"),
    ]
    agent = create_agent(*replies, matcher="Edit|Write", PostToolUse=f"{FORMATTER}; echo x > by_hook")
    await run_turn(agent, "go")
    results = get_entries(agent, ToolResult)
    assert not any(result.failed for result in results)
    assert "+b = 2" in results[1].text
    assert path.read_text() == "c = 4\n"
    await run_command("/undo --yes", agent)
    assert path.read_text() == "a=1\nb=2\n"
    assert not (project / "by_hook").exists()


@pytest.mark.parametrize("is_ignored", [False, True])
@pytest.mark.parametrize("max_foreground_file_count", [0, 1000])
async def test_formatted_edits_are_undone_whether_or_not_a_scan_sees_them(
    create_agent, project, monkeypatch, is_ignored, max_foreground_file_count
):
    monkeypatch.setattr("deepctx.workspace.change_tracker.MAX_FOREGROUND_FILE_COUNT", max_foreground_file_count)
    (project / ".gitignore").write_text("a.py" if is_ignored else "")
    path = project / "a.py"
    path.write_bytes(b"\xef\xbb\xbfa=1\r\nb=2\r\n")
    replies = [call_tool("edit", path="a.py", old_string=old, new_string=new) for old, new in ["1x", "2y"]]
    agent = create_agent(*replies, matcher="Edit", PostToolUse=f"{FORMATTER}; echo '# end' >> a.py")
    await run_turn(agent, "go")
    assert "\n-a=x\n-b=2\n+a = x\n" in get_entries(agent, ToolResult)[0].text
    assert "b = y" in path.read_text()
    await run_command("/undo --yes", agent)
    assert path.read_bytes() == b"\xef\xbb\xbfa=1\r\nb=2\r\n"


@pytest.mark.parametrize("is_ignored", [False, True])
@pytest.mark.parametrize("max_foreground_file_count", [0, 1000])
async def test_formatted_edits_of_a_subagent_are_undone(
    start_agent, project, home, monkeypatch, is_ignored, max_foreground_file_count
):
    monkeypatch.setattr("deepctx.workspace.change_tracker.MAX_FOREGROUND_FILE_COUNT", max_foreground_file_count)
    (home / "settings.json").write_text(
        json.dumps({"hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [{"command": FORMATTER}]}]}})
    )
    (project / ".gitignore").write_text("a.py" if is_ignored else "")
    path = project / "a.py"
    path.write_text("a=1\nb=2\n")
    edits = [call_tool("edit", path="a.py", old_string=old, new_string=new) for old, new in ["1x", "2y"]]
    agent = start_agent(DelegatingModel(make_task_reply("edit it", agent="general"), scripts={"edit it": edits}))
    await run_turn(agent, "go")
    assert path.read_text() == "a = x\nb = y\n"
    await run_command("/undo --yes", agent)
    assert path.read_text() == "a=1\nb=2\n"
    await run_command("/redo", agent)
    assert path.read_text() == "a = x\nb = y\n"


async def test_patch_is_checked_file_by_file(create_agent, project):
    patch = "*** Begin Patch\n*** Add File: a.txt\n+a\n*** Add File: b.lock\n+b\n*** End Patch"
    guard = {"command": "exit 2", "if": "Write(*.lock)"}
    replies = [call_tool("apply_patch", input=patch), call_tool("write", path="c.txt", content="c")]
    agent = create_agent(*replies, matcher="Edit|Write", PreToolUse=guard)
    await run_turn(agent, "go")
    assert [path.name for path in project.glob("[abc].*")] == ["c.txt"]


async def test_hooks_apply_to_the_calls_of_a_subagent(create_agent, project):
    replies = [call_tool("task", prompt="do it", agent="general"), call_tool("bash", command="touch a")]
    agent = create_agent(*replies, matcher="Bash", PreToolUse=f"{RECORD_INPUT}; exit 2", Stop=RECORD_INPUT)
    await run_turn(agent, "go")
    assert [fields["hook_event_name"] for fields in read_inputs(project)] == ["PreToolUse", "Stop"]
    assert not (project / "a").exists()


@pytest.mark.parametrize(
    ("decision", "denied_rules", "expected_dialog_count", "expected_files"),
    [("allow", [], 0, ["new"]), ("allow", ["shell(touch:*)"], 0, []), ("ask", [], 1, ["new"]), ("deny", [], 0, [])],
)
async def test_json_decisions(create_agent, project, decision, denied_rules, expected_dialog_count, expected_files):
    dialogs = []

    async def approve_request(request):
        dialogs.append(request)
        return ApprovalResponse("once")

    output = {"permissionDecision": decision, "updatedInput": {"command": "touch new", "timeout": 5000}}
    options = {
        "approval_handler": approve_request,
        "allowAll": decision == "ask",
        "permissions": {"deny": denied_rules},
    }
    hook = print_json(hookSpecificOutput=output)
    await run_turn(create_agent(call_tool("bash", command="touch old"), options=options, PreToolUse=hook), "go")
    assert len(dialogs) == expected_dialog_count
    assert [path.name for path in project.glob("[no]*")] == expected_files


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        ({"command": "sleep 60", "timeout": 0.05}, "was stopped at its timeout of 0.05 s."),
        ("echo noise >&2; echo broken >&2; exit 1", "failed with status 1: broken"),
        ("head -c 10000000 /dev/zero", "printed more than 1 MB, so its output is ignored."),
        ("echo '{oops}'", "printed invalid JSON"),
        ({"command": "./missing", "args": []}, "could not be started"),
    ],
)
async def test_broken_hook_costs_one_line(create_agent, handler, expected):
    agent = create_agent(call_tool("glob", pattern="a*"), call_tool("glob", pattern="b*"), PreToolUse=handler)
    assert await run_turn(agent, "go") == "done"
    (notice,) = get_notices(agent)
    assert expected in notice
    assert "\n" not in notice
    assert not any(result.failed for result in get_entries(agent, ToolResult))


async def test_matcher_that_fits_no_tool_is_reported(create_agent):
    agent = create_agent(matcher="Bash(git commit*)", PreToolUse="exit 2")
    assert agent.list_warnings() == ["The PreToolUse hook for Bash(git commit*) never runs: its matcher fits no tool."]


async def test_interrupt_terminates_the_hook_and_keeps_the_message(create_agent, project):
    agent = create_agent(UserPromptSubmit="echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 60")
    agent.send_message("go")
    await wait_until((project / "pid").exists)
    agent.interrupt()
    assert await agent.wait_until_idle() == "interrupted"
    assert [message.text for message in agent.queued_messages] == ["go"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((project / "pid").read_text()), 0)


async def test_blocked_prompt_is_never_logged_or_sent(create_agent):
    hook = "grep -q forbidden && { echo 'Not that.' >&2; exit 2; }; echo 'Sprint 12'"
    agent = create_agent(UserPromptSubmit=hook, SessionStart="echo 'Started once'")
    assert await run_turn(agent, "forbidden word") == "failed"
    assert (agent.provider.requests, agent.context.requests) == ([], [])
    assert get_notices(agent) == ["A UserPromptSubmit hook blocked the message: Not that."]
    await run_turn(agent, "hello")
    request = get_last_request(agent)
    assert [request.count(text) for text in ("Sprint 12", "Started once", "forbidden")] == [1, 1, 0]


async def test_stop_hook_continues_the_turn_until_it_is_active(create_agent):
    hook = f"""grep -q '"stop_hook_active":true' || {print_json(decision="block", reason="Run the tests.")}"""
    agent = create_agent(Stop=hook)
    await run_turn(agent, "go")
    assert len(agent.provider.requests) == 2
    assert "Run the tests." in get_last_request(agent)


async def test_stop_hook_cannot_continue_forever(create_agent):
    agent = create_agent(Stop="exit 2")
    assert await run_turn(agent, "go") == "done"
    assert len(agent.provider.requests) == 9


async def test_continue_false_ends_the_turn(create_agent):
    agent = create_agent(
        call_tool("glob", pattern="*"), PostToolUse=print_json(**{"continue": False}, stopReason="Red")
    )
    assert await run_turn(agent, "go") == "failed"
    assert (len(agent.provider.requests), get_notices(agent)) == (1, ["A hook ended the turn: Red"])


async def test_compaction_hooks(create_agent, project):
    hooks = {"PreCompact": "echo 'Keep the ports.'", "PostCompact": RECORD_INPUT, "SessionStart": "echo Reminder"}
    agent = create_agent(make_text(9000), make_text(9000), matcher="manual|compact", **hooks)
    await run_turn(agent, "one")
    await run_turn(agent, "two")
    assert "Reminder" not in get_last_request(agent)
    agent.start_compaction()
    await agent.wait_until_idle()
    assert "Keep the ports." in get_last_request(agent)
    await run_turn(agent, "three")
    assert "Reminder" in get_last_request(agent)
    assert "Ship it." in read_inputs(project)[0]["compact_summary"]
