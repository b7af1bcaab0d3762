"""Grants and batches in the approval dialog, the rule list, the `ask` tool and plan approval."""

import pytest

from deepctx.permissions.questions import Question
from deepctx.settings.save import save_allow_rule
from deepctx.settings.storage import read_project_state
from tests.support.screen import open_screen
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("no_enter_guard")

PLAN = "The plan:\n1. Add the flag.\n2. Test it."


def make_touch_reply(name):
    return Reply(calls=[("bash", {"command": f"touch {name}"})])


def make_edit_call(path, old, new):
    return "edit", {"path": path, "old_string": old, "new_string": new}


async def start_turn(screen, model, *replies, dialog="ApprovalDialog"):
    model.queue_replies(*replies)
    await screen.submit_text("go")
    await screen.wait_for_dialog(dialog)


async def test_a_session_rule_is_not_saved_and_ends_with_the_session(model, project):
    async with open_screen() as screen:
        await start_turn(screen, model, make_touch_reply("a"), make_touch_reply("a"))
        await screen.press("s", "enter")
        await screen.wait_for_text("Done.")
        assert len(model.requests) == 3
        assert read_project_state(project).allow == ()
        await screen.submit_text("/new")
        await screen.wait_for_text("New session")
        await start_turn(screen, model, make_touch_reply("a"))


async def test_a_rule_can_be_edited_before_it_is_saved(model, project):
    async with open_screen() as screen:
        await start_turn(screen, model, make_touch_reply("a"), make_touch_reply("b"))
        await screen.press("ctrl+e")
        await screen.wait_for_dialog("TextInputDialog")
        await screen.press("end", "backspace", "enter")
        await screen.wait_for_text("is not a permission rule")
        await screen.press("backspace", "backspace", *":*)", "enter")
        await screen.wait_for_dialog("ApprovalDialog")
        await screen.press("a", "enter")
        await screen.wait_for_text("Done.")
    assert read_project_state(project).allow == ("shell(touch:*)",)
    assert (project / "b").exists()


@pytest.mark.parametrize(
    ("keys", "expected_text"), [(["enter"], "z = 3\n"), (["n", "enter", *"stop", "enter"], "x = 1\n")]
)
async def test_the_edits_of_one_reply_share_a_dialog(model, project, keys, expected_text):
    (project / "a.py").write_text("x = 1\n")
    calls = [make_edit_call("a.py", "x = 1", "y = 2"), make_edit_call("a.py", "y = 2", "z = 3")]
    calls.append(("write", {"path": "b.py", "content": "new = True\n"}))
    async with open_screen() as screen:
        await start_turn(screen, model, Reply(calls=calls))
        await screen.wait_for_text("3 changes to 2 files", "+ y = 2", "+ z = 3", "+ new = True")
        await screen.press(*keys)
        await screen.wait_for_text("Done.")
    assert (project / "a.py").read_text() == expected_text
    assert (project / "b.py").exists() == (keys == ["enter"])
    assert ("stop" in model.requests[-1].messages[-1].text) == (keys != ["enter"])


async def test_several_edits_of_one_file_name_it_once(model, project):
    (project / "a.py").write_text("x = 1\n")
    calls = [make_edit_call("a.py", "x = 1", "y = 2"), make_edit_call("a.py", "y = 2", "z = 3")]
    async with open_screen() as screen:
        await start_turn(screen, model, Reply(calls=calls))
        await screen.wait_for_text("2 changes to 1 file", "+ y = 2", "⋮", "+ z = 3")
        assert screen.text.count("│ a.py") == 1


@pytest.mark.parametrize(
    ("keys", "expected_texts"), [(["escape"], []), (["n", "enter", *"use b", "enter"], ["You said: use b"])]
)
async def test_the_chat_shows_a_refusal_without_the_instruction_to_the_model(model, keys, expected_texts):
    async with open_screen() as screen:
        await start_turn(screen, model, make_touch_reply("a"))
        await screen.press(*keys)
        await screen.wait_for_text("Done.", "refused", *expected_texts)
        assert "The user" not in screen.text


async def test_the_chat_scrolls_to_its_ends_behind_an_approval(model):
    text = "".join(f"line {number}.\n" for number in range(80))
    async with open_screen() as screen:
        await start_turn(screen, model, Reply(text, calls=[("bash", {"command": "touch a"})]))
        await screen.press("ctrl+home")
        await screen.wait_for_text("line 0.", "More below  Ctrl+End")
        await screen.press("ctrl+end")
        await screen.wait_for_text("line 79.", "Run this command?")


async def test_an_approval_of_full_height_leaves_the_meter_visible(model):
    async with open_screen(size=(80, 24)) as screen:
        await start_turn(screen, model, Reply(calls=[("write", {"path": "a.txt", "content": "x\n" * 50})]))
        await screen.wait_for_text("More below  PgDn")
        await screen.pilot.pause()
        assert screen.lines[-2].startswith(" Context")


async def test_a_change_that_differs_from_its_preview_asks_again(model, project):
    for name in ("a.py", "b.py"):
        (project / name).write_text("x = 1\n")
    async with open_screen() as screen:
        await start_turn(screen, model, Reply(calls=[make_edit_call(name, "1", "2") for name in ("a.py", "b.py")]))
        (project / "b.py").write_text("mine = 0\nx = 1\n")
        await screen.press("enter")
        await screen.wait_for_text("Edit this file?", "mine = 0")
        assert [(project / name).read_text() for name in ("a.py", "b.py")] == ["x = 2\n", "mine = 0\nx = 1\n"]


async def test_a_control_file_is_not_approved_with_the_others(model, project):
    calls = [("write", {"path": path, "content": "x\n"}) for path in ("a.txt", "b.txt", "AGENTS.md")]
    async with open_screen() as screen:
        await start_turn(screen, model, Reply(calls=calls))
        await screen.wait_for_text("2 changes to 2 files")
        await screen.press("enter")
        await screen.wait_for_text("Create this file?", "AGENTS.md")
        assert not (project / "AGENTS.md").exists()


@pytest.mark.parametrize(("key", "dialog_name"), [("f2", "Inspector"), ("f3", "CheckpointBrowser"), ("ctrl+o", None)])
async def test_an_approval_waits_while_a_panel_is_open(model, project, key, dialog_name):
    async with open_screen() as screen:
        await start_turn(screen, model, make_touch_reply("a"))
        await screen.press(key)
        await screen.wait_for_dialog(dialog_name)
        await screen.press("escape")
        await screen.wait_for_dialog("ApprovalDialog")
        assert not (project / "a").exists()
        await screen.press("enter")
        await screen.wait_for_text("Done.")
    assert (project / "a").exists()


async def test_a_revoked_rule_asks_again(model, project):
    save_allow_rule(project, "shell(touch:*)")
    async with open_screen() as screen:
        await screen.submit_text("/permissions")
        await screen.wait_for_text("shell(touch:*)", "granted for this project")
        await screen.press("enter")
        await screen.wait_for_text("Revoke this rule?")
        await screen.press("enter")
        await screen.wait_for_text("There are no rules")
        await screen.press("escape")
        await screen.wait_for_dialog(None)
        await start_turn(screen, model, make_touch_reply("a"))
    assert read_project_state(project).allow == ()


@pytest.mark.parametrize(
    ("keys", "expected_result"),
    [
        (["2", "enter"], "Postgres"),
        (["3", "enter", *"both", "enter"], "both"),
        ([*"use both", "enter"], "use both"),
        ([*"2 replicas", "enter"], "2 replicas"),
        (["escape"], "dismissed"),
    ],
)
async def test_the_answer_to_a_question_reaches_the_model(model, keys, expected_result):
    call = ("ask", {"question": "Which [b]store[/b]?", "options": ["SQLite", "Postgres"]})
    async with open_screen(size=(80, 24)) as screen:
        await start_turn(screen, model, Reply(calls=[call]), dialog="QuestionDialog")
        await screen.wait_for_text("Which [b]store[/b]?")
        await screen.press(*keys)
        await screen.wait_for_text("Done.")
    assert expected_result in model.requests[-1].messages[-1].text


@pytest.mark.parametrize(("keys", "expected_answer"), [("3both", "both"), ("3 of each", "3 of each")])
async def test_the_digit_of_the_text_option_is_no_part_of_a_word_after_it(model, keys, expected_answer):
    async with open_screen() as screen:
        question = Question("Which store?", ("SQLite", "Postgres"))
        answer = screen.app.run_worker(screen.agent.runtime.questions.ask_question(question))
        await screen.wait_for_dialog("QuestionDialog")
        await screen.press(*keys, "enter")
        assert await answer.wait() == expected_answer
        assert screen.draft == ""


async def test_a_question_with_options_does_not_take_the_keys_of_a_draft(model):
    async with open_screen() as screen:
        await screen.press(*"also")
        screen.app.run_worker(screen.agent.runtime.questions.ask_question(Question("Which store?", ("SQLite",))))
        await screen.wait_for_dialog("QuestionDialog")
        await screen.press(*" this", "enter")
        assert screen.dialog_name == "QuestionDialog"
        assert screen.draft == "also this"


async def finish_plan(screen, model):
    screen.agent.set_mode("plan")
    screen.agent.editor.pin("Use tabs")
    await start_turn(screen, model, Reply(calls=[("glob", {"pattern": "*"})]), Reply(PLAN), dialog="PlanDialog")


async def test_starting_a_plan_leaves_plan_mode(model):
    async with open_screen() as screen:
        await finish_plan(screen, model)
        await screen.press("enter")
        await screen.wait_for_text("Done.")
        assert screen.agent.context.mode == "ask"
    assert [message.role for message in model.requests[-1].messages].count("tool") == 1


@pytest.mark.parametrize("start_key", ["1", "2"])
async def test_a_plan_starts_in_the_mode_that_the_model_last_worked_in(model, start_key):
    async with open_screen() as screen:
        screen.agent.set_mode("accept-edits")
        await screen.run_turn("earlier work")
        screen.agent.set_mode("ask")  # only passed through, as with Shift+Tab
        await finish_plan(screen, model)
        await screen.wait_for_text("Starting switches to accept-edits mode")
        await screen.press(start_key, "enter")
        await screen.wait_until(lambda: screen.agent.context.mode != "plan" and not screen.agent.is_busy)
        await screen.wait_for_text("Carry it out.")
        assert screen.agent.context.mode == "accept-edits"


async def test_a_fresh_context_holds_only_the_request_the_plan_and_the_pins(model):
    async with open_screen() as screen:
        await finish_plan(screen, model)
        await screen.press("2", "enter")
        await screen.wait_for_text("Done.")
        assert screen.agent.context.mode == "ask"
    request = model.requests[-1]
    assert {message.role for message in request.messages} <= {"system", "user"}
    assert all(text in request.text for text in ("go\n", PLAN, "Use tabs"))


async def test_planning_can_go_on_and_a_plain_answer_is_no_plan(model):
    async with open_screen() as screen:
        await finish_plan(screen, model)
        await screen.press("escape")
        await screen.wait_for_dialog(None)
        await screen.run_turn("Is it safe?")
        assert (screen.dialog_name, screen.agent.context.mode) == (None, "plan")


async def test_only_the_first_approval_offers_auto(model):
    async with open_screen() as screen:
        if await screen.agent.runtime.sandbox.find_problem():
            pytest.skip("the sandbox is unavailable")
        await start_turn(screen, model, make_touch_reply("first"), make_touch_reply("second"))
        await screen.wait_for_text("use auto here")
        await screen.press("enter")
        await screen.wait_for_text("shell(touch second)")
        assert "use auto here" not in screen.text


async def test_choosing_auto_approves_the_call_and_is_saved_for_the_project(model, project):
    async with open_screen() as screen:
        if await screen.agent.runtime.sandbox.find_problem():
            pytest.skip("the sandbox is unavailable")
        await start_turn(screen, model, make_touch_reply("a"), make_touch_reply("b"))
        await screen.press("5", "enter")
        await screen.wait_for_text("Done.")
    assert [(project / name).exists() for name in ("a", "b")] == [True, True]
    assert read_project_state(project).mode == "auto"
