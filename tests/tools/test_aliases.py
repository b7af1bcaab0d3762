import json

import pytest

from deepctx.session.entries import PlanItem

TODOS = [{"content": "Test", "status": "in_progress", "activeForm": "Testing"}, {"step": "Ship", "status": "completed"}]


@pytest.mark.parametrize(
    ("tool_name", "arguments", "expected_name", "expected_text"),
    [
        ("Read", {"file_path": "a.txt", "limit": 1}, "read", "one\n[lines 1-1 of 3]"),
        ("read_file", {"filePath": "a.txt", "start_line": 2, "end_line": 2}, "read", "two\n[lines 2-2 of 3]"),
        ("Glob", {"pattern": "*.txt"}, "glob", "a.txt"),
        ("Grep", {"pattern": "ONE", "-i": True, "-A": 1, "output_mode": "content"}, "grep", "a.txt\n1:one\n2-two"),
        ("Bash", {"command": "echo hi", "description": "Greet", "run_in_background": False}, "bash", "hi"),
        ("shell", {"command": ["bash", "-lc", "echo hi"], "timeout_ms": 9000}, "bash", "hi"),
        ("str_replace", {"path": "a.txt", "old_str": "two", "newString": "2"}, "edit", "Edited at line 2."),
    ],
)
async def test_names_of_other_agents_work(harness, project, tool_name, arguments, expected_name, expected_text):
    (project / "a.txt").write_text("one\ntwo\nthree\n")
    result = await harness.call_tool(tool_name, **arguments)
    assert (result.name, result.text) == (expected_name, expected_text)


@pytest.mark.parametrize("todos", [TODOS, json.dumps(TODOS)])
async def test_plan_accepts_another_agents_list_also_as_a_string(harness, todos):
    result = await harness.call_tool("TodoWrite", todos=todos)
    assert result.plan == (PlanItem("Test", "active"), PlanItem("Ship", "done"))


@pytest.mark.parametrize("extra", [{"file_path": "b"}, {"append": True}])
async def test_conflicting_or_unknown_argument_is_not_ignored(harness, project, extra):
    result = await harness.call_tool("write", path="a", content="x", **extra)
    assert f"unknown field `{next(iter(extra))}`" in result.text
    assert not (project / "a").exists()
