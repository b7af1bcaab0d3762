"""An MCP server's form, and questions that expect a typed answer, on the screen."""

import pytest

from deepctx.mcp.elicitation import ElicitationResponse, Elicitor
from deepctx.permissions.questions import Question
from tests.support.screen import open_screen

pytestmark = pytest.mark.usefixtures("no_enter_guard")

FORM = {"properties": {"Port": {"type": "integer"}, "Secure": {"type": "boolean"}}, "required": ["Secure"]}


async def test_a_text_field_takes_keys_at_once_and_a_choice_offers_no_text(model):
    async with open_screen(size=(80, 24)) as screen:
        elicitor = Elicitor("deploy", screen.agent.runtime.questions)
        form = screen.app.run_worker(elicitor.request_form("Some details.", FORM))
        await screen.wait_for_text("Some details.", "Decline")
        assert "Type an" not in screen.text
        await screen.press("enter")
        await screen.wait_for_text("Port", "Your answer")
        await screen.press(*"12", "enter")
        await screen.wait_for_text("Secure", "Yes")
        assert "Type an" not in screen.text
        await screen.press("enter")
        await screen.wait_for_text("Send these answers?")
        await screen.press("enter")
        assert await form.wait() == ElicitationResponse("accept", {"Port": 12, "Secure": True})
        assert screen.draft == ""


async def test_an_open_question_does_not_take_the_keys_of_a_draft(model):
    async with open_screen() as screen:
        await screen.press(*"also")
        answer = screen.app.run_worker(screen.agent.runtime.questions.ask_question(Question("Which name?")))
        await screen.wait_for_text("Which name?")
        await screen.press(*" this", "escape")
        assert await answer.wait() is None
        assert screen.draft == "also this"


async def test_a_long_list_of_choices_scrolls_with_the_cursor(model):
    question = Question("Which region?", tuple(f"region-{number}" for number in range(30)), answer_kind="choice")
    async with open_screen(size=(80, 24)) as screen:
        answer = screen.app.run_worker(screen.agent.runtime.questions.ask_question(question))
        await screen.wait_for_text("Which region?")
        await screen.press(*["down"] * 29)
        await screen.wait_for_text("Which region?", "region-29", "Enter choose")
        await screen.press("enter")
        assert await answer.wait() == "region-29"
