"""Golden test of every `-p --output-format json` event, through the command line only.

Scripts depend on these keys, so each expected event lists all of them. A type in place of a value accepts any value
of exactly that type: ids, timestamps, token counts and message wording may change.
"""

import json
import os
import subprocess
import sys

import pytest

from tests.support.server import Reply

USAGE = {"input": int, "output": int, "cache_read": int, "cache_write": int}
SESSION = {"type": "session", "id": str, "cwd": str}
SUMMARY_TEXT = (
    "# Parser work\n## Goals\n- Change the value of x in a.py.\n## Work done\n- Read a.py and set x to 2.\n"
    "## Technical details\n- One edit was enough.\n## Important files\n- a.py\n## Next steps\n- Run the tests."
)
CHECKPOINT_FIELDS = {
    "id": int,
    "number": 1,
    "title": "Parser work",
    "at": float,
    "cause": "manual",
    "method": str,
    "before": int,
    "after": int,
}
CHECKPOINT = {"type": "checkpoint", **CHECKPOINT_FIELDS, "summary": SUMMARY_TEXT}


class ListOf:
    """Matches a non-empty list whose every element matches `element`."""

    def __init__(self, element):
        self.element = element


class MapOf(ListOf):
    """Matches a non-empty object whose every value matches `element`."""


def assert_matches(actual, expected, location="event"):
    match expected:
        case type():
            assert type(actual) is expected, f"{location} is {actual!r}"
        case MapOf():
            assert actual, f"{location} is empty"
            assert_matches(actual, dict.fromkeys(actual, expected.element), location)
        case ListOf():
            assert actual, f"{location} is empty"
            assert_matches(actual, [expected.element] * len(actual), location)
        case dict():
            assert actual.keys() == expected.keys(), location
            for key, value in expected.items():
                assert_matches(actual[key], value, f"{location}.{key}")
        case list():
            assert type(actual) is list, location
            assert len(actual) == len(expected), f"{location} is {actual!r}"
            for index, value in enumerate(expected):
                assert_matches(actual[index], value, f"{location}[{index}]")
        case _:
            assert (actual, type(actual)) == (expected, type(expected)), location


def make_assistant_event(**fields):
    defaults = {"id": int, "text": "", "reasoning": "", "stop": "end", "model": str, "cost": float, "usage": USAGE}
    return {"type": "assistant"} | defaults | fields


def make_result_event(**fields):
    defaults = {"outcome": "done", "text": str, "error": "", "session": str, "requests": int, "cost": float}
    return {"type": "result", "usage": USAGE} | defaults | fields


@pytest.fixture
def run_json(project, server):
    """Returns a function that runs `deepctx -p PROMPT --output-format json` and parses its events."""

    def run_prompt(prompt, *flags):
        process = subprocess.run(
            [sys.executable, "-m", "deepctx", "-p", prompt, "--output-format", "json", *flags],
            env=os.environ | server.build_environment("deepseek"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="ascii",
            timeout=90,
        )
        return [json.loads(line) for line in process.stdout.splitlines()]

    return run_prompt


@pytest.fixture
def edited_project(project, server, run_json):
    """A project whose latest session has a plan, a read and an edit."""
    (project / "a.py").write_text("x = 1\n")
    plan = {"items": [{"text": "Change x", "status": "done"}]}
    edit = {"path": "a.py", "old_string": "x = 1", "new_string": "x = 2"}
    server.queue_replies(
        Reply(calls=[("plan", plan), ("read", {"path": "a.py"})]), Reply("word " * 2000, [("edit", edit)])
    )
    run_json("Change the needle", "--allow-all")
    return project


def test_turn_events(project, server, run_json):
    (project / "a.py").write_text("x = 1\n")
    server.queue_replies(
        Reply("Overloaded", status=503, headers={"Retry-After": "0"}),
        Reply("Reading.", [("read", {"path": "a.py"})], reasoning="Look first."),
        Reply("It sets \u2028x", stop="length"),
    )
    expected = [
        SESSION | {"cwd": str(project)},
        {"type": "retry", "reason": str, "attempt": 1, "seconds": float},
        make_assistant_event(text="Reading.", reasoning="Look first.", stop="calls"),
        {"type": "tool_call", "call_id": str, "name": "read", "arguments": {"path": "a.py"}},
        {"type": "tool_result", "id": int, "call_id": str, "name": "read", "text": str, "failed": False},
        make_assistant_event(text="It sets \u2028x", stop="length"),
        {"type": "notice", "level": "warning", "text": str},
        make_result_event(text="It sets \u2028x", requests=2),
    ]
    assert_matches(run_json("Explain a.py"), expected)


def test_failure_events(server, run_json):
    server.queue_replies(Reply("Bad key", status=401))
    failure = make_result_event(outcome="failed", text="", error=str, requests=0, cost=None)
    assert_matches(run_json("Hi"), [SESSION, {"type": "notice", "level": "error", "text": str}, failure])
    assert_matches(run_json("/session rename"), [failure | {"session": None}])


def test_pruning_and_checkpoint_events(edited_project, server, run_json):
    (inventory,) = run_json("/inspect", "--continue")
    row = {
        "id": int,
        "kind": str,
        "label": str,
        "group": str,
        "tokens": int,
        "pinned": False,
        "pruned": False,
        "droppable": bool,
        "category": str,
        "path": str,
    }
    assert_matches(inventory, {"type": "inventory", "items": ListOf(row)})

    item = next(item for item in inventory["items"] if item["droppable"] and item["kind"] == "result")
    pruning = {"type": "pruning", "id": int, "cause": str, "before": int, "after": int}
    command = {"type": "command", "text": str}
    assert_matches(run_json(f"/inspect drop {item['id']}", "--continue"), [pruning, command])

    server.summaries.append(SUMMARY_TEXT)
    assert_matches(run_json("/compact", "--continue"), [CHECKPOINT, make_result_event(requests=1)])
    assert_matches(run_json("/session checkpoints 1", "--continue"), [CHECKPOINT])
    listing = {"type": "checkpoints", "checkpoints": [CHECKPOINT_FIELDS]}
    assert_matches(run_json("/session checkpoints", "--continue"), [listing])


def test_session_command_events(edited_project, run_json):
    model_usage = {"requests": 3, "summaries": 0, "heartbeats": 0, "subagent_requests": 0, "cost": float} | USAGE
    session_row = {
        "id": str,
        "name": "",
        "title": "Change the needle",
        "requests": 1,
        "checkpoints": 0,
        "created": float,
        "updated": float,
    }
    change = {"path": "a.py", "diff": str, "added": 1, "removed": 1, "created": False, "note": "", "deleted": False}
    search_match = {"id": int, "label": str, "snippet": str, "count": 1, "rewound": False, "state": "present"}
    expected_by_command = {
        "/usage": {
            "type": "usage",
            "models": MapOf(model_usage),
            "cost": float,
            "subagent_cost": None,
            "cache_hit_rate": float,
            "last_miss": str,
            "pruning_saved": 0,
            "refetches": 0,
        },
        "/session": {
            "type": "session_info",
            "id": str,
            "name": "",
            "cwd": str(edited_project),
            "folder": str,
            "model": str,
            "mode": "ask",
            "requests": 1,
            "checkpoints": 0,
            "pins": 0,
        },
        "/session files": {"type": "files", "files": {"a.py": "changed"}},
        "/session plan": {"type": "plan", "items": [{"text": "Change x", "status": "done"}]},
        "/resume": {"type": "sessions", "sessions": [session_row]},
        "/diff": {"type": "diff", "files": [change]},
        "/search needle": {"type": "search", "matches": [search_match]},
        "/export out.md": {"type": "export", "path": str(edited_project / "out.md")},
        "/fork": {"type": "fork", "id": str, "forked_from": str},
    }
    for command, expected in expected_by_command.items():
        assert_matches(run_json(command, "--continue"), [expected], command)


def test_project_command_events(project, home, run_json):
    skill_path = project / ".deepctx/skills/release/SKILL.md"
    skill_path.parent.mkdir(parents=True)
    skill_path.write_text("---\nname: release\ndescription: Cut a release.\n---\nRun make.\n")
    (home / "settings.json").write_text(json.dumps({"mcpServers": {"broken": {"command": "no-such-program"}}}))
    categories = ("system_prompt", "instructions", "system_tools", "mcp_tools", "messages", "free", "buffer")
    message_categories = ("user", "assistant", "files", "commands", "other_tools", "summary")
    mcp_server = {"name": "broken", "state": "failed", "tools": 0, "tokens": 0, "error": str}
    mcp_server |= {"prompts": 0, "resources": 0}
    expected_by_command = {
        "/context": {
            "type": "context",
            "model": str,
            "window": int,
            "used": int,
            "estimated": True,
            "threshold": int,
            "categories": dict.fromkeys(categories, int),
            "message_categories": dict.fromkeys(message_categories, int),
        },
        "/model list": {"type": "models", "models": ListOf(str)},
        "/settings": {"type": "settings", "settings": MapOf({"value": str, "source": str})},
        "/mcp": {"type": "mcp", "on_demand": False, "servers": [mcp_server]},
        "/skills": {"type": "skills", "skills": [{"name": "release", "description": "Cut a release.", "path": str}]},
        "/help": {"type": "command", "text": str},
    }
    for command, expected in expected_by_command.items():
        assert_matches(run_json(command)[-1], expected, command)
