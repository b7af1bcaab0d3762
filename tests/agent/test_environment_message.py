"""The first message of a request, and the tools that a request offers."""

import json
import shlex
import shutil
import subprocess

import pytest

from deepctx.session.entries import ToolResult, ToolSpec
from deepctx.tools.offering import select_offered_specs
from deepctx.workspace.git_listing import list_directory
from deepctx.workspace.git_status import GitStatus, read_git_status
from tests.support.agent import ScriptedModel, get_entries, get_request_text, make_tool_call, make_tool_reply, run_turn


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"]
    subprocess.run(["git", *identity, *arguments], cwd=directory, check=True, capture_output=True)


@pytest.fixture
def repository(project, monkeypatch):
    monkeypatch.setattr("deepctx.workspace.git_status.TIMEOUT_SECONDS", 60)
    run_git(project, "init")
    run_git(project, "switch", "-c", "topic")
    (project / "src").mkdir()
    (project / "src/a.py").write_text("one\n")
    run_git(project, "add", ".")
    run_git(project, "commit", "-m", "First")
    return project


async def test_environment_opens_the_conversation_and_a_new_date_is_appended_once(start_agent, repository):
    model = ScriptedModel()
    agent = start_agent(model)
    await run_turn(agent, "One.")
    (repository / "new.txt").touch()
    await run_turn(agent, "Two.")
    first, second = model.requests
    assert "Git branch: topic, clean\nTop level: src/\n" in first.messages[0].text
    assert "topic" not in first.system
    assert second.messages[:2] == first.messages

    agent.runtime.clock.advance(86_400)
    await run_turn(agent, "Three.")
    await run_turn(agent, "Four.")
    assert model.requests[-1].messages[:2] == first.messages
    assert get_request_text(model.requests[-1]).count("Date: ") == 2


@pytest.fixture
def old_git(tmp_path, monkeypatch):
    """Put a git on PATH that ignores GIT_CONFIG_COUNT, as those before 2.31 do."""
    wrapper = tmp_path / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nunset GIT_CONFIG_COUNT\nexec {shlex.quote(shutil.which("git"))} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")


@pytest.mark.parametrize(("filter_name", "expected_count"), [("a", 1), ("a=b", None)])
def test_repository_configuration_runs_no_program(repository, tmp_path, old_git, filter_name, expected_count):
    marker = tmp_path / "ran"
    (repository / ".git/info").mkdir(exist_ok=True)
    (repository / ".git/info/attributes").write_text(f"* filter={filter_name}\n")
    for key in ("core.fsmonitor", f"filter.{filter_name}.clean", f"filter.{filter_name}.process"):
        run_git(repository, "config", key, f"touch {marker}")
    run_git(repository, "config", f"filter.{filter_name}.required", "true")
    (repository / "src/a.py").write_text("two\n")  # the same size, so git compares the content
    assert read_git_status(repository) == GitStatus("topic", expected_count)
    assert list_directory(repository, tmp_path / "empty.git").paths == [b"src/a.py"]
    assert not marker.exists()


@pytest.mark.parametrize(
    ("model_name", "is_offline", "expected"),
    [
        ("gpt-5.2-codex", False, ["apply_patch", "fetch"]),
        ("openai/gpt-4.1", True, ["apply_patch"]),
        ("gpt-4o", False, ["edit", "fetch"]),
        ("claude-sonnet-4-5", True, ["edit"]),
    ],
)
def test_one_editing_tool_is_offered_and_fetch_only_online(model_name, is_offline, expected):
    specs = tuple(ToolSpec(name, "", {}) for name in ("edit", "apply_patch", "fetch"))
    assert [spec.name for spec in select_offered_specs(specs, model_name, is_offline=is_offline)] == expected


@pytest.mark.parametrize("model_name", ["claude-sonnet-4-5", "gpt-5"])
async def test_system_prompt_and_all_built_in_tools_fit_in_6000_bytes(start_agent, project, model_name):
    (project / ".agents/skills/a").mkdir(parents=True)
    (project / ".agents/skills/a/SKILL.md").write_text("---\nname: a\ndescription: b\n---\nc")
    # No turn runs, since online it would download the tokenizer. With an approval handler, `ask` is offered.
    agent = start_agent(ScriptedModel(name=model_name), offline=False, approval_handler=print)
    prefix = agent.context.prefix
    assert {"ask", "fetch", "skill", "task"} <= {tool.name for tool in prefix.tools}
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in prefix.tools
    ]
    tools = json.dumps([{"type": "function", "function": function} for function in functions], separators=",:")
    assert len(prefix.system.replace(str(project), "/home/user/src/project").encode()) + len(tools) <= 6000


async def test_the_error_for_an_unknown_tool_names_only_the_offered_tools(start_agent):
    model = ScriptedModel(make_tool_reply(make_tool_call("cat")))
    agent = start_agent(model)
    await run_turn(agent, "go")
    offered_names = [tool.name for tool in model.requests[0].tools]
    assert not {"apply_patch", "fetch"} & set(offered_names)
    assert get_entries(agent, ToolResult)[0].text.endswith(f"Available tools: {', '.join(offered_names)}.")
