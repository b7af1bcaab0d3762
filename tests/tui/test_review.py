"""The end-of-turn line, the review screen, and /undo and /redo on the screen."""

from contextlib import asynccontextmanager

import pytest

from deepctx.session.entries import Note
from tests.support.agent import get_entries
from tests.support.screen import create_agent_factory, open_screen
from tests.support.server import Reply
from tests.support.workspace_tree import read_tree, write_files

pytestmark = pytest.mark.usefixtures("no_enter_guard")


@pytest.fixture
def open_changed_session(model, project):
    @asynccontextmanager
    async def open_session():
        write_files(project, {"app.py": b"one = 1\ntwo = 2\n", "old.py": b"old = 0\n"})
        async with open_screen(create_agent_factory("--allow-all")) as screen:
            model.queue_replies(Reply(calls=[("bash", {"command": "sed -i s/2/22/ app.py"})]), "Changed it.")
            await screen.run_turn("change it")
            model.queue_replies(Reply(calls=[("bash", {"command": "mv old.py '[b]new.py'"})]), "Renamed it.")
            await screen.run_turn("rename it")
            await screen.wait_for_text("1 file, +1 −1", "2 files, +1 −1")
            yield screen

    return open_session


async def test_review_shows_each_scope_and_reverts_one_file(open_changed_session, project):
    async with open_changed_session() as screen:
        await screen.submit_text("/diff")
        await screen.wait_for_text("Changes in this session · 3 files, +2 −2", "A [b]new.py", "M app.py", "D old.py")
        await screen.press("t")
        await screen.wait_for_text("Changes in the last turn · 2 files", "whole session")
        assert "M app.py" not in screen.text
        await screen.press("t")
        await screen.wait_for_text("M app.py")
        await screen.press("down")
        await screen.wait_for_text("2 + two = 22")
        await screen.press("r")
        await screen.wait_for_text("app.py will be restored")
        await screen.press("enter")
        await screen.wait_for_text("Reverted app.py", "2 files")
        assert (project / "app.py").read_bytes() == b"one = 1\ntwo = 2\n"
        assert sorted(read_tree(project)) == ["[b]new.py", "app.py"]
        assert "app.py" in get_entries(screen.agent, Note)[-1].text


async def test_review_does_not_revert_a_file_that_the_user_changed(open_changed_session, project):
    async with open_changed_session() as screen:
        write_files(project, {"app.py": b"mine\n"})
        await screen.submit_text("/diff app.py")
        await screen.wait_for_text("! app.py")
        await screen.press("r")
        await screen.wait_for_text("Cannot revert app.py: changed since by someone else.")
        assert (project / "app.py").read_bytes() == b"mine\n"


async def test_undo_asks_first_and_redo_brings_the_chat_back(open_changed_session, project):
    async with open_changed_session() as screen:
        await screen.submit_text("/undo")
        await screen.wait_for_text("Undo the last turn?", "restore  old.py")
        assert not (project / "old.py").exists()
        await screen.press("enter")
        await screen.wait_for_text("Undid: rename it")
        assert "Renamed it." not in screen.text
        assert sorted(read_tree(project)) == ["app.py", "old.py"]
        assert screen.draft == "rename it"

        await screen.press("ctrl+u")
        await screen.submit_text("/redo")
        await screen.wait_for_text("Redid: rename it", "Renamed it.", "2 files, +1 −1")
        assert sorted(read_tree(project)) == ["[b]new.py", "app.py"]


async def test_review_gives_a_diff_of_72_columns_one_row_beside_the_list(model, project):
    line = "value = " + "1 + " * 15 + "1234"
    async with open_screen(create_agent_factory("--allow-all")) as screen:
        model.queue_replies(Reply(calls=[("write", {"path": "app.py", "content": f"{line}\n"})]))
        await screen.run_turn("write it")
        await screen.submit_text("/diff")
        await screen.wait_for_text("Changes in this session", "A app.py", line)
