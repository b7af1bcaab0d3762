"""A project directory that moves while the agent is idle or waits for approval."""

import shutil

import pytest

from deepctx.agent.errors import DirectoryMissingError
from deepctx.commands.registry import run_command
from deepctx.permissions.approval import ApprovalResponse
from deepctx.session.entries import ToolResult
from deepctx.session.session import Session
from tests.support.agent import ScriptedModel, get_entries, get_notices, make_tool_call, make_tool_reply, run_turn


def make_write_reply(path="sub/new.txt"):
    return make_tool_reply(make_tool_call("write", path=path, content="new\n"))


async def test_rename_during_an_approval_does_not_recreate_the_old_path(start_agent, project):
    renamed = project.with_name("renamed")

    async def approve_request(request):
        if project.exists():
            project.rename(renamed)
        return ApprovalResponse("yes")

    agent = start_agent(ScriptedModel(make_write_reply(), make_write_reply()), approval_handler=approve_request)
    assert await run_turn(agent, "Go.") == "done"
    assert [result.failed for result in get_entries(agent, ToolResult)] == [True, False]
    assert (renamed / "sub/new.txt").exists()
    assert not project.exists()


async def test_file_read_before_a_rename_can_be_overwritten_after_it(start_agent, project):
    (project / "a.txt").write_text("old\n")
    model = ScriptedModel(make_tool_reply(make_tool_call("read", path="a.txt")), "Read.", make_write_reply("a.txt"))
    agent = start_agent(model)
    await run_turn(agent, "Read it.")
    renamed = project.rename(project.with_name("renamed"))
    await run_turn(agent, "Replace it.")
    assert (renamed / "a.txt").read_text() == "new\n"


async def test_new_session_and_shell_command_follow_a_rename(start_agent, project):
    agent = start_agent()
    renamed = project.rename(project.with_name("renamed"))
    await agent.open_session(Session.create(agent.cwd, agent.runtime.clock))
    agent.run_shell_command("touch created")
    assert await agent.wait_until_idle() == "done"
    assert (renamed / "created").exists()
    assert agent.session.cwd == renamed


async def test_turn_in_a_deleted_directory_sends_nothing_and_can_be_retried_once_it_is_restored(start_agent, project):
    agent = start_agent()
    shutil.rmtree(project)
    with pytest.raises(DirectoryMissingError):
        agent.mentions.load_attachments("See @a.txt")
    assert await run_turn(agent, "Go.") == "failed"
    assert f"{project} no longer exists" in get_notices(agent)[-1]
    assert not agent.provider.requests
    project.mkdir()
    agent.retry_turn()
    assert await agent.wait_until_idle() == "done"


async def test_rewind_restores_files_in_the_renamed_directory(start_agent, project):
    agent = start_agent(ScriptedModel(make_write_reply()))
    await run_turn(agent, "Go.")
    renamed = project.rename(project.with_name("renamed"))
    await run_command("/rewind 1 --files", agent)
    assert not (renamed / "sub/new.txt").exists()
    assert not project.exists()
