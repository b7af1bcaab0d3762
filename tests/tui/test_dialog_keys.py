"""Digits and Enter act the same in every dialog, and no key meant for a dialog reaches the prompt."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
from textual.events import Key

from deepctx.tui.app import DeepctxApp
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.choice import ChoiceDialog, Option
from deepctx.tui.flows import sessions as session_flows
from deepctx.tui.render.documents import create_text_document
from tests.support.screen import create_agent_factory, open_screen
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("no_enter_guard")

TOUCH_CALL = ("bash", {"command": "touch made"})


@pytest.fixture
def long_repeat_window(monkeypatch):
    """Count a second Enter as a repeat however slowly the test runs."""
    monkeypatch.setattr(DeepctxApp, "REPEATED_ENTER_SECONDS", 600)


@asynccontextmanager
async def open_session_with_edit(model):
    """Yield a screen whose session has three requests, of which the second wrote made.txt."""
    model.queue_replies("Hello.", Reply(calls=[("write", {"path": "made.txt", "content": "new"})]))
    async with open_screen(create_agent_factory("--allow-all")) as screen:
        for request in ("greet me", "write the file", "check line 2"):
            await screen.run_turn(request)
        yield screen


@asynccontextmanager
async def open_approval(model, draft=""):
    start_gate = threading.Event()
    model.queue_replies(Reply(calls=[TOUCH_CALL], start_gate=start_gate))
    async with open_screen() as screen:
        await screen.submit_text("go")
        await screen.type_text(draft)
        start_gate.set()
        await screen.wait_for_dialog("ApprovalDialog")
        yield screen


def create_choice(title):
    return ChoiceDialog(title, create_text_document(), [Option("first", "First"), Option("second", "Second")])


@pytest.mark.usefixtures("long_repeat_window")
@pytest.mark.parametrize("enter_count", [1, 3])
async def test_a_digit_and_enter_rewind_once_and_send_nothing(model, project, enter_count):
    async with open_session_with_edit(model) as screen:
        request_count = len(model.requests)
        await screen.submit_text("/rewind")
        await screen.press("2")
        assert "write the file" in screen.find_line("❯")
        await screen.press("enter")
        await screen.wait_for_dialog("ChoiceDialog")
        await screen.press("2")
        assert "restore 1 file" in screen.find_line("❯ 2  Rewind")
        assert (project / "made.txt").exists()

        await screen.press("enter")
        await screen.wait_for_text("Returned to before message 2")
        await screen.press(*["enter"] * (enter_count - 1))
        assert not (project / "made.txt").exists()
        assert screen.draft == "write the file"
        assert len(screen.agent.context.requests) == 1
        assert len(model.requests) == request_count

        await screen.press("!", "enter")
        await screen.wait_until(lambda: len(model.requests) > request_count)


async def test_keys_typed_while_the_preview_loads_select_nothing(model, gate, monkeypatch):
    preview_restore = session_flows.preview_restore

    def preview_slowly(*arguments):
        gate.wait()
        return preview_restore(*arguments)

    monkeypatch.setattr(session_flows, "preview_restore", preview_slowly)
    async with open_session_with_edit(model) as screen:
        await screen.submit_text("/rewind")
        await screen.press("enter", "1", "enter")
        gate.set()
        await screen.wait_for_text("Rewind to before this message?", "It leaves the conversation")
        assert screen.draft == ""


@pytest.mark.parametrize(
    ("command", "keys", "expected_row"),
    [("", ["3", "2"], "Use an API key"), ("", ["2", "enter", "3"], "❯ 3"), ("/session delete", ["y"], "Delete it")],
)
async def test_a_digit_or_shortcut_only_moves_the_cursor(request, project, command, keys, expected_row):
    if command:
        request.getfixturevalue("model")
    async with open_screen() as screen:
        if command:
            await screen.run_turn("hello")
            await screen.submit_text(command)
        await screen.wait_for_dialog("ChoiceDialog")
        await screen.press(*keys)
        await screen.wait_for_text("Enter confirms.")
        assert expected_row in screen.find_line("❯")
        assert screen.draft == ""


@pytest.mark.parametrize("keys", [["3", "2", "1"], ["n", "up", "up", "y"]])
async def test_changing_the_answer_to_an_approval_leaves_the_draft_empty(model, project, keys):
    async with open_approval(model) as screen:
        await screen.press(*keys, "enter")
        await screen.wait_for_text("Done.")
        assert screen.draft == ""
    assert (project / "made").exists()


@pytest.mark.usefixtures("long_repeat_window")
async def test_answering_an_approval_neither_edits_nor_sends_the_draft(model):
    async with open_approval(model, draft="half a thought") as screen:
        await screen.press("down", "2", "backspace", "down", "enter")
        await screen.wait_for_text("Done.")
        await screen.press("enter")
        assert screen.draft == "half a thought"
    assert "half a thought" not in model.requests[-1].text


async def test_only_a_click_on_the_highlighted_option_answers(model, project):
    async with open_approval(model) as screen:
        line = screen.find_line("Always in this project")
        offset = (line.index("Always"), screen.lines.index(line))
        await screen.pilot.click(offset=offset)
        assert "Always in this project" in screen.find_line("❯")
        assert not (project / "made").exists()
        await screen.pilot.click(offset=offset)
        await screen.wait_for_text("Done.")
    assert (project / "made").exists()


async def test_no_key_reaches_the_prompt_between_two_dialogs(model):
    async def show_two_dialogs(app):
        await show_dialog(app, create_choice("One"))
        await show_dialog(app, create_choice("Two"))

    async with open_screen() as screen:
        screen.app.run_worker(show_two_dialogs(screen.app))
        await screen.wait_for_dialog("ChoiceDialog")
        screen.app.post_message(Key("enter", "\r"))
        for _ in range(50):
            await asyncio.sleep(0)
            screen.app.post_message(Key("x", "x"))
        await screen.wait_for_text("─ Two ─")
        await screen.flush_events()
        assert screen.draft == ""


async def test_keys_typed_right_after_a_shortcut_go_to_its_dialog(model):
    async with open_screen() as screen:
        for key in (Key("ctrl+p", None), Key("p", "p"), Key("i", "i"), Key("n", "n")):
            screen.app.post_message(key)
        await screen.wait_for_text("Keep a rule")
        await screen.wait_until_hidden("/compact")
        assert screen.draft == ""
