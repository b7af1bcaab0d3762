"""SIGKILL at random times in a session with parallel calls, sub-agents, hooks, snapshots, prunings and compactions.

KILLS=200 makes it a long run, and KILL_SEED selects other times.
"""

import json
import os
import random
import time
from collections import Counter
from contextlib import closing
from itertools import count, islice

import pytest

from deepctx.session.entries import (
    AssistantMessage,
    Compaction,
    SubagentStart,
    ToolResult,
    UserMessage,
    WorkspaceChange,
)
from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.session.subagents import open_subagent_session
from deepctx.util.clock import Clock
from deepctx.workspace.change_tracker import MAX_FOREGROUND_FILE_COUNT
from tests.support.cli import run_cli, start_cli
from tests.support.server import SUMMARY, Reply

KILL_COUNT = int(os.environ.get("KILLS", "8"))
PROVIDERS = ("openai-compatible", "anthropic", "deepseek", "openai")
WINDOW_TOKENS = 32_768
# The records of runs are outside the project, so that a rewind leaves them.
EXECUTED_COMMANDS = "../executed_commands"
HOOK_INPUTS = "../hook_inputs"
FORMAT_COMMAND = r"echo >> $(grep -o 'formatted[0-9]*\.py' | head -1)"
HOOKS = {
    "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": f'echo "$(cat)" >> {HOOK_INPUTS}'}]}],
    "PostToolUse": [{"hooks": [{"type": "command", "if": "Write(*.py)", "command": FORMAT_COMMAND}]}],
    "SessionStart": [{"hooks": [{"type": "command", "command": "echo Started."}]}],
}


def create_file_changing_calls(step):
    """Return a command that records its run and creates a file, and a write."""
    command = f"echo {step} >> {EXECUTED_COMMANDS}; echo {step} > generated{step}.txt; echo ran {step}"
    return [("bash", {"command": command}), ("write", {"path": f"written{step}.txt", "content": f"step {step}\n"})]


def create_endless_script():
    """Each step has parallel reads, file changes, and text that is never pruned. Some also start two sub-agents."""
    step_numbers = count(1)

    def reply_to(request):
        if request.purpose == "summary":
            return Reply(SUMMARY, delay=0.03)
        if request.purpose == "subagent":
            if any(message.role == "tool" for message in request.messages):
                return "The report."
            return Reply(calls=create_file_changing_calls(next(step_numbers)))
        if any(message.role == "user" and "Now stop" in message.text for message in request.messages[-3:]):
            return "Stopped."
        step = next(step_numbers)
        calls = [("read", {"path": "data.txt", "offset": step % 50 + start, "limit": 50}) for start in (1, 20, 40)]
        calls += create_file_changing_calls(step)
        calls += [("write", {"path": f"formatted{step}.py", "content": f"step = {step}"})]
        if step % 2 == 0:
            calls += [("task", {"prompt": f"Part {part} of step {step}.", "agent": "general"}) for part in (1, 2)]
        return Reply(f"Step {step}. " + "Some words. " * 600, calls=calls, reasoning="Thinking.", chunk_size=2000)

    return reply_to


def run_until_killed(arguments, environment, rng):
    """Return the events that the process printed before it was killed."""
    with start_cli(*arguments, "--allow-all", "--output-format", "json", env=environment) as process:
        lines = list(islice(process.stdout, rng.randint(1, 90)))
        time.sleep(rng.random() * 0.02)  # randomizes the time of the kill
        assert process.poll() is None, process.stderr.read()
        process.kill()
        lines += process.stdout
    return [json.loads(line) for line in lines if line.endswith("\n")]


def assert_events_are_logged(events, session):
    logged_texts = {entry.id: entry.text for entry in session.iter_entries(AssistantMessage, ToolResult)}
    logged_texts |= {entry.id: entry.summary for entry in session.iter_entries(Compaction)}
    for event in events:
        if event["type"] in ("assistant", "tool_result", "checkpoint"):
            assert logged_texts.get(event["id"]) == event.get("summary", event.get("text"))


def assert_checkpoint_files_exist(events, home):
    (session_directory,) = (home / "sessions").iterdir()
    for event in events:
        if event["type"] == "checkpoint":
            (path,) = session_directory.glob(f"checkpoints/{event['number']:03}-*.md")
            assert event["summary"].strip() in path.read_text()


def assert_subagent_events_are_logged(events, session):
    starts = {start.session: start for start in session.iter_entries(SubagentStart)}
    subagent_ids = [event["subagent"] for event in events if event["type"] == "subagent_start"]
    assert subagent_ids
    for subagent_id in subagent_ids:
        own_events = [event["event"] for event in events if event.get("subagent") == subagent_id and "event" in event]
        if own_events:
            with closing(open_subagent_session(session, starts[subagent_id])) as subagent_session:
                assert_events_are_logged(own_events, subagent_session)


def assert_nothing_ran_twice(project):
    executed_steps = (project / EXECUTED_COMMANDS).read_text().split()
    assert set(Counter(executed_steps).values()) == {1}
    hook_inputs = [json.loads(line) for line in (project / HOOK_INPUTS).read_text().splitlines() if line]
    hooked_steps = Counter(hook_input["tool_input"]["command"].split()[1] for hook_input in hook_inputs)
    assert set(hooked_steps.values()) == {1}
    assert set(executed_steps) <= set(hooked_steps)


def assert_rewind_removes_created_files(events, project, environment):
    """Every write is reverted, and so is every command or hook whose result is in `events`."""
    all_events = [event.get("event", event) for event in events]
    arguments = {event["call_id"]: event["arguments"] for event in all_events if event["type"] == "tool_call"}
    finished_calls = " ".join(
        str(arguments[event["call_id"]])
        for event in all_events
        if event["type"] == "tool_result" and not event["failed"]
    )
    assert any(path.read_text().endswith("\n") for path in project.glob("formatted*.py"))
    assert run_cli("--continue", "-p", "/rewind 1 --files", env=environment).returncode == 0
    assert list(project.glob("written*")) == []
    remaining_paths = [*project.glob("generated*"), *project.glob("formatted*")]
    assert [path.name for path in remaining_paths if path.name in finished_calls] == []


@pytest.mark.timeout(120 + 15 * KILL_COUNT)
def test_no_printed_event_is_lost_and_no_call_runs_twice(project, home, server):
    (project / "data.txt").write_text("".join(f"line {number} {'of data ' * 8}\n" for number in range(120)))
    (home / "settings.json").write_text(json.dumps({"hooks": HOOKS}))
    rng = random.Random(os.environ.get("KILL_SEED", "1"))
    server.script = create_endless_script()
    server.window = WINDOW_TOKENS
    prompts = [f"Request {index}." for index in range(KILL_COUNT)]
    events = []
    small_project_events = []  # in a larger project, a result is printed before the command's changes are logged
    for index, prompt in enumerate(prompts):
        environment = server.build_environment(PROVIDERS[index // 10 % len(PROVIDERS)])
        environment["DEEPCTX_CONTEXT_WINDOW"] = str(WINDOW_TOKENS)
        resume_flags = ["--continue"] if index else []
        events += run_until_killed([*resume_flags, "-p", prompt], environment, rng)
        assert_checkpoint_files_exist(events, home)
        if len(list(project.iterdir())) <= MAX_FOREGROUND_FILE_COUNT:
            small_project_events = events.copy()
    assert any(event["type"] == "checkpoint" for event in events)

    process = run_cli("--continue", "-p", "Now stop.", env=environment)
    assert (process.returncode, process.stdout) == (0, "Stopped.\n")
    for request in server.requests:
        is_complete = len(request.raw) == int(request.headers.get("content-length", -1))
        assert not (is_complete and request.rejection)

    with closing(Session.open(SessionStore().find_latest_session(project), Clock())) as session:
        assert [message.text for message in session.iter_entries(UserMessage)] == [*prompts, "Now stop."]
        assert_events_are_logged(events, session)
        assert_subagent_events_are_logged(events, session)
        call_ids = [call.id for reply in session.iter_entries(AssistantMessage) for call in reply.calls]
        assert Counter(result.call_id for result in session.iter_entries(ToolResult)) == Counter(call_ids)
        assert {change.problem for change in session.iter_entries(WorkspaceChange)} == {""}
    assert_nothing_ran_twice(project)
    assert_rewind_removes_created_files(small_project_events, project, environment)
