"""The commands that work on sessions, their history and their changes to files."""

import pytest

from deepctx.commands.registry import run_command
from deepctx.commands.result import ConfirmSessionDeletion, RestoreDraft
from deepctx.util.errors import DeepctxError, UsageError
from tests.support.agent import get_request_text, make_agent, make_text, make_tool_call, make_tool_reply, run_turn


@pytest.fixture
async def edited_files(project, agent, model):
    """Two requests. The second changes a.py and b.py, and creates docs/c.md."""
    for name in ("a.py", "b.py"):
        (project / name).write_text("x = 1\n")
    edits = [make_tool_call("edit", path=name, old_string="1", new_string="2") for name in ("a.py", "b.py")]
    model.replies.extend(
        ["Hi.", make_tool_reply(*edits, make_tool_call("write", path="docs/c.md", content="```\n")), "Changed."]
    )
    await run_turn(agent, "First request")
    await run_turn(agent, "Second request")


async def test_new_then_resume_by_name(agent, model, execute):
    await run_turn(agent, "About apples")
    await execute('/session rename "Fruit talk"')
    first = agent.session.id
    await execute("/clear")
    await run_turn(agent, "About cars")
    assert "apples" not in get_request_text(model.get_requests()[-1])
    assert [line.split(maxsplit=4)[-1] for line in (await execute("/resume")).split("\n")[1:]] == [
        "About cars",
        "Fruit talk",
    ]
    await execute("/resume fruit talk")
    assert agent.session.id == first and "Fruit talk" in await execute("/session")


async def test_a_session_of_another_directory_is_not_opened_with_this_projects_permissions(tmp_path, agent, execute):
    other = make_agent(tmp_path)
    await run_turn(other, "Elsewhere")
    await other.close()
    with pytest.raises(UsageError, match=f"cd {tmp_path} && deepctx --resume {other.session.id}"):
        await execute(f"/resume {other.session.id}")
    assert not agent.session.is_persisted


async def test_a_fork_diverges_from_its_parent(agent, model, execute):
    await run_turn(agent, "Shared start")
    original = agent.session.id
    await execute("/fork Other way")
    await run_turn(agent, "Only in the fork")
    assert agent.context.name == "Other way" and "Shared start" in get_request_text(model.get_requests()[-1])
    await execute(f"/resume {original}")
    assert [request.text for request in agent.context.requests] == ["Shared start"]


async def test_delete_needs_a_yes(project, agent, execute):
    await run_turn(agent, "Hello")
    deleted_session = agent.session
    preview = await run_command("/session delete", agent)
    assert (preview.action, deleted_session.directory.exists()) == (ConfirmSessionDeletion(deleted_session.id), True)
    await execute(f"/session delete {deleted_session.id} --yes")
    assert not deleted_session.directory.exists() and not agent.session.store.list_sessions(project)
    assert await run_turn(agent, "Still here") == "done"


async def test_session_lists_files_and_the_plan(agent, model, edited_files, execute):
    items = [{"text": "Look", "status": "done"}, {"text": "Mend", "status": "active"}]
    model.replies.append(make_tool_reply(make_tool_call("plan", items=items)))
    await run_turn(agent, "Plan")
    assert await execute("/session files") == "changed  a.py\nchanged  b.py\nchanged  docs/c.md"
    assert await execute("/session plan") == "[x] Look\n[>] Mend"


async def test_diff_shows_all_changes_or_those_under_a_path(edited_files, execute):
    full_diff = await execute("/diff")
    assert full_diff.startswith("3 files changed, +3 −2\n\n````diff\n") and "-x = 1\n+x = 2" in full_diff
    assert (await execute("/diff ./docs")).startswith("1 file changed, +1 −0")
    assert "nothing" in await execute("/diff doc")


async def test_rewind_previews_before_it_restores_and_skips_what_someone_else_changed(
    project, agent, edited_files, execute
):
    (project / "b.py").write_text("mine\n")
    assert "2.  " in await execute("/rewind")
    preview = await execute("/rewind 2")
    assert "  restore a.py\n  skip b.py (changed since by someone else)\n  delete docs/c.md" in preview
    assert len(agent.context.requests) == 2 and (project / "a.py").read_text() == "x = 2\n"
    result = await run_command("/rewind 2 --files", agent)
    assert (result.action, len(agent.context.requests)) == (RestoreDraft("Second request"), 1)
    assert [(project / name).read_text() for name in ("a.py", "b.py")] == ["x = 1\n", "mine\n"]
    assert not (project / "docs/c.md").exists() and "skipped b.py" in result.text


async def test_rewind_with_yes_alone_leaves_the_files(project, agent, edited_files, execute):
    await execute("/rewind 2 --yes")
    assert (project / "a.py").read_text() == "x = 2\n"
    assert await execute("/copy") == "Hi."
    assert "user rewound" in await execute("/search second request")


async def test_search_finds_what_was_compacted_and_says_so(agent, model, execute):
    model.replies.append(f"The port is 8123. {make_text(30_000)}")
    for text in ("Talk", "More", "And more"):
        await run_turn(agent, text)
    await execute("/compact")
    heading, line = (await execute('/search "PORT is"')).split("\n")
    assert heading.startswith("1 message with") and "assistant compacted  The port is 8123." in line
    assert "Nothing" in await execute("/search absent")


async def test_export_never_replaces_a_file(project, agent, edited_files, execute):
    await execute("/export")
    await execute("/export")
    names = sorted(path.name for path in project.glob("deepctx-*.md"))
    assert names == [f"deepctx-{agent.session.id}-2.md", f"deepctx-{agent.session.id}.md"]
    assert (project / names[0]).read_text() == await execute("/export -") and "Second request" in await execute(
        "/export -"
    )
    with pytest.raises(UsageError, match="exists already"):
        await execute("/export a.py")
    with pytest.raises(DeepctxError, match="No such file or directory"):
        await execute("/export missing/notes.md")
    assert (project / "a.py").read_text() == "x = 2\n"
