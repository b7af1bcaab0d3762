"""The session picker and /rewind."""

import pytest

from deepctx.session.entries import AssistantMessage, UserMessage
from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.util.clock import Clock
from tests.support.screen import create_agent_factory, open_screen
from tests.support.server import Reply


def store_session(directory, request):
    session = Session.create(directory, Clock())
    session.append(UserMessage(text=request))
    session.append(AssistantMessage(text=f"Answer to {request}"))
    session.close()
    return session.id


@pytest.fixture
def session_ids(model, project):
    return {request: store_session(project, request) for request in ("mend the parser", "日本語のテスト", "write docs")}


async def test_a_session_can_be_searched_for_and_resumed(session_ids, model):
    async with open_screen(first_dialog="sessions") as screen:
        await screen.wait_for_text("3 sessions", *session_ids)
        await screen.press(*"PARS", "enter")
        await screen.wait_for_text("Answer to mend the parser")
        await screen.run_turn("more")
        assert screen.agent.session.id == session_ids["mend the parser"]
        await screen.press("f4", "ctrl+n")
        await screen.wait_until_hidden("Answer to")
    assert "mend the parser" in model.requests[-1].text


async def test_sessions_can_be_renamed_deleted_and_forked(session_ids, project):
    async with open_screen(size=(80, 24)) as screen:
        await screen.press("f4")
        await screen.wait_for_text("write docs")
        await screen.press("ctrl+r")
        await screen.wait_for_dialog("TextInputDialog")
        await screen.press(*"manual", "enter")
        await screen.wait_for_text("manual  write docs")
        for keys in (["enter"], ["y", "enter"]):  # Enter alone keeps it
            await screen.press("end", "ctrl+d")
            await screen.wait_for_text("Delete this session?", "mend the parser")
            assert len(SessionStore().list_sessions(project)) == 3
            await screen.press(*keys)
            await screen.wait_for_dialog("SessionPicker")
        await screen.wait_for_text("2 sessions")
        await screen.press(*"manual", "ctrl+f")
        await screen.wait_for_text("a copy", "Answer to write docs")
    assert [
        (info.name, info.forked_from) for info in SessionStore().list_sessions(project) if "docs" in info.opening
    ] == [
        ("", session_ids["write docs"]),
        ("manual", ""),
    ]


async def test_deleting_the_open_session_asks_and_starts_a_new_one(model, project):
    async with open_screen() as screen:
        await screen.run_turn("hello")
        await screen.submit_text("/session delete")
        await screen.wait_for_dialog("ChoiceDialog")
        await screen.press("y", "enter")
        await screen.wait_for_text("Deleted session")
        assert not SessionStore().list_sessions(project)
        assert not screen.agent.context.requests


async def test_a_session_of_another_directory_shows_its_resume_command(model, tmp_path):
    store_session(tmp_path, "elsewhere")
    async with open_screen() as screen:
        await screen.press("f4")
        await screen.wait_for_text("None yet")
        await screen.press("tab")
        await screen.wait_for_text("elsewhere")
        await screen.press("enter")
        await screen.wait_for_text("another directory")


@pytest.mark.parametrize("with_files", [True, False])
async def test_rewind_shows_a_preview_and_keeps_the_users_changes(model, project, with_files):
    original = b"\xef\xbb\xbfone\r\ntwo\r\n"
    script = project / "run.sh"
    shared = project / "shared.txt"
    created = project / "made.txt"
    untracked = project / "mine.txt"
    script.write_bytes(original)
    script.chmod(0o755)
    shared.write_text("one\n")
    edits = [("edit", {"path": path.name, "old_string": "one", "new_string": "ONE"}) for path in (script, shared)]
    model.queue_replies("Hello.", Reply(calls=[*edits, ("write", {"path": "made.txt", "content": "new"})]))
    async with open_screen(create_agent_factory("--allow-all")) as screen:
        await screen.run_turn("greet me")
        await screen.run_turn("change things")
        shared.write_text("ONE\nmy own line\n")
        untracked.write_text("mine")
        await screen.submit_text("/rewind")
        await screen.wait_for_dialog("RewindPicker")
        await screen.press("enter")
        await screen.wait_for_text("restore  run.sh", "delete   made.txt", "skip     shared.txt", "restore 2 files")
        await screen.press("2" if with_files else "1", "enter")
        await screen.wait_for_text("Returned to before message 2")
        assert screen.draft == "change things"
        await screen.press("ctrl+c")
        await screen.run_turn("something else")
    assert "change things" not in model.requests[-1].text
    assert "greet me" in model.requests[-1].text
    assert script.read_bytes() == (original if with_files else original.replace(b"one", b"ONE"))
    assert script.stat().st_mode & 0o777 == 0o755
    assert created.exists() != with_files
    assert (shared.read_text(), untracked.read_text()) == ("ONE\nmy own line\n", "mine")


async def test_a_fork_is_marked_and_previewed_however_long_its_title(model):
    model.queue_replies("In the parent.", "In the fork.")
    async with open_screen(size=(80, 24)) as screen:
        await screen.run_turn("a long first request " * 20)
        parent_id = screen.agent.session.id
        await screen.submit_text("/fork")
        await screen.wait_until(lambda: screen.agent.session.id != parent_id)
        await screen.run_turn("another direction")
        await screen.press("f4")
        await screen.wait_for_text("(fork) a long first", "│   In the parent.")
        await screen.press("up")
        await screen.wait_for_text(f"forked from {parent_id[:8]}", "│ › another direction", "│   In the fork.")
