"""The note that tells the model about files that have changed on disk."""

import pytest

from deepctx.agent.outdated_files import OUTDATED_NOTE
from deepctx.session.entries import Note, Pruning, ToolResult
from tests.support.agent import (
    ScriptedModel,
    get_entries,
    get_request_text,
    make_tool_call,
    make_tool_reply,
    run_turn,
    serialize_request,
)


@pytest.fixture(autouse=True)
def source_files(project):
    (project / "a.py").write_text("name = 'old'\nsize = 1\n")
    (project / "b.py").write_text("other = 1\n")


def read_file(path):
    return make_tool_reply(make_tool_call("read", path=path))


def run_command(command):
    return make_tool_reply(make_tool_call("bash", command=command))


def edit_file(old_string, new_string):
    return make_tool_reply(make_tool_call("edit", path="a.py", old_string=old_string, new_string=new_string))


def list_reports(agent):
    notes = [note for note in get_entries(agent, Note) if note.kind == "outdated"]
    return [note.text.removeprefix(f"{OUTDATED_NOTE} ") for note in notes]


async def test_a_commands_changes_to_files_in_view_are_reported_once_in_the_next_request(start_agent):
    command = run_command("echo 'name = 2' > a.py; rm b.py; echo new > unread.py")
    model = ScriptedModel(read_file("a.py"), read_file("b.py"), command, run_command("true"))
    agent = start_agent(model)
    await run_turn(agent, "Work.")
    assert list_reports(agent) == ["a.py, b.py (deleted)"]
    before, after = model.get_requests()[2:4]
    assert OUTDATED_NOTE in after.messages[-1].text
    assert serialize_request(after)[: len(serialize_request(before))] == serialize_request(before)


async def test_the_models_own_edits_and_unchanged_content_are_not_reported(start_agent):
    command = run_command("cp a.py copy && mv copy a.py")
    agent = start_agent(ScriptedModel(read_file("a.py"), edit_file("old", "new"), command, edit_file("1", "2")))
    await run_turn(agent, "Work.")
    await run_turn(agent, "Continue.")
    assert list_reports(agent) == []


async def test_an_edit_does_not_hide_a_change_that_preceded_it(start_agent):
    calls = [*run_command("echo 'extra = 3' >> a.py").calls, *edit_file("old", "new").calls]
    agent = start_agent(ScriptedModel(read_file("a.py"), make_tool_reply(*calls)))
    await run_turn(agent, "Work.")
    assert list_reports(agent) == ["a.py"]


async def test_the_users_change_of_an_attached_file_is_reported_once_across_resumes(start_agent, project):
    agent = start_agent(ScriptedModel())
    await run_turn(agent, "Explain @a.py", attachments=agent.mentions.load_attachments("@a.py")[0])
    (project / "a.py").write_text("name = 'new'\n")
    for _ in range(2):
        await agent.close()
        agent = start_agent(ScriptedModel(), resume=agent.session.id)
        await run_turn(agent, "Continue.")
        assert list_reports(agent) == ["a.py"]
        assert agent.provider.get_requests()[-1].messages[-1].text == "Continue."


async def test_a_file_attached_in_part_is_watched_but_not_counted_as_read_whole(start_agent, project):
    overwrite = make_tool_reply(make_tool_call("write", path="a.py", content="lost"))
    agent = start_agent(ScriptedModel(overwrite, run_command("echo 'extra = 3' >> a.py")))
    await run_turn(agent, "Explain @a.py:1", attachments=agent.mentions.load_attachments("@a.py:1")[0])
    assert "lines 2-2 of a.py" in get_entries(agent, ToolResult)[0].text
    assert (project / "a.py").read_text() == "name = 'old'\nsize = 1\nextra = 3\n"
    assert list_reports(agent) == ["a.py"]


async def test_a_change_is_reported_again_after_a_rewind_removes_its_note(start_agent):
    agent = start_agent(ScriptedModel(read_file("a.py"), "Read.", run_command("echo 'name = 2' > a.py")))
    await run_turn(agent, "Read it.")
    await run_turn(agent, "Change it.")
    agent.editor.rewind(agent.context.requests[-1].id)
    await run_turn(agent, "Continue.")
    assert f"{OUTDATED_NOTE} a.py" in get_request_text(agent.provider.get_requests()[-1])


async def test_a_file_that_was_dropped_from_the_context_is_not_reported(start_agent, project):
    agent = start_agent(ScriptedModel(read_file("a.py")))
    await run_turn(agent, "Read it.")
    agent.editor.drop(get_entries(agent, ToolResult)[0].id)
    (project / "a.py").write_text("name = 'new'\n")
    await run_turn(agent, "Continue.")
    assert list_reports(agent) == []


async def test_a_pruning_replaces_a_reformatted_open_read_and_its_note_with_the_current_lines(start_agent):
    formatter = run_command("""printf 'name = "old"\\nsize = 1\\n' > a.py""")
    model = ScriptedModel(read_file("a.py"), formatter, *[run_command(f"seq {start} 3000") for start in range(20)])
    await run_turn(start_agent(model), "Audit it.")
    text = get_request_text(model.get_requests()[-1])
    assert 'name = "old"' in text
    assert "name = 'old'" not in text
    assert OUTDATED_NOTE not in text


async def test_the_note_outlasts_a_pruning_that_leaves_the_outdated_copy(start_agent):
    commands = [run_command(f"seq {start} 3000") for start in range(20)]
    model = ScriptedModel(read_file("a.py"), run_command("rm a.py"), *commands)
    agent = start_agent(model)
    await run_turn(agent, "Audit it.")
    text = get_request_text(model.get_requests()[-1])
    assert get_entries(agent, Pruning)
    assert "name = 'old'" in text
    assert "a.py (deleted)" in text
