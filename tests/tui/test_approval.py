"""The approval and trust dialogs."""

import json
from types import SimpleNamespace

import pytest

from deepctx.tui.dialogs.interruption import InterruptingDialog
from tests.support.sandbox import find_sandbox_problem
from tests.support.screen import create_agent_factory, open_screen
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("no_enter_guard")

TOUCH_CALL = ("bash", {"command": "touch made"})


async def request_approval(screen, model, *calls):
    model.queue_replies(Reply(calls=list(calls or [TOUCH_CALL])))
    await screen.submit_text("go")
    await screen.wait_for_dialog("ApprovalDialog")


async def test_an_edit_shows_its_diff_and_runs_on_enter(model, project):
    (project / "a.py").write_text("x = 1\n")
    async with open_screen(size=(80, 24)) as screen:
        await request_approval(screen, model, ("edit", {"path": "a.py", "old_string": "1", "new_string": "2"}))
        await screen.wait_for_text("- x = 1", "+ x = 2", "Esc refuse", "Context")
        assert (project / "a.py").read_text() == "x = 1\n"
        await screen.press("enter")
        await screen.wait_for_text("Done.")
    assert (project / "a.py").read_text() == "x = 2\n"


async def test_always_is_not_asked_again(model, project):
    async with open_screen() as screen:
        await request_approval(screen, model)
        model.queue_replies(Reply(calls=[TOUCH_CALL]))
        await screen.press("2", "enter")
        await screen.wait_for_text("Done.")
        assert screen.draft == ""
    assert len(model.requests) == 3
    assert (project / "made").exists()


@pytest.mark.parametrize(
    ("keys", "expected_reason"), [(["escape"], ""), (["n", "enter", *"use make", "enter"], "use make")]
)
async def test_a_refusal_reaches_the_model(model, project, keys, expected_reason):
    async with open_screen() as screen:
        await request_approval(screen, model)
        await screen.press(*keys)
        await screen.wait_for_text("Done.")
    result = model.requests[-1].messages[-1]
    assert result.role == "tool"
    assert expected_reason in result.text
    assert not (project / "made").exists()


@pytest.mark.parametrize("sentence", ["yes, and 1 more thing", "2 things", "a", "hello y"])
async def test_a_sentence_typed_over_the_dialog_goes_to_the_draft(model, project, sentence):
    async with open_screen() as screen:
        await request_approval(screen, model)
        await screen.type_text(sentence + "!")
        await screen.press("enter", "up", "enter", "backspace")
        await screen.paste("\n1")
        await screen.press("enter")
        assert (screen.dialog_name, screen.draft) == ("ApprovalDialog", sentence + "\n1")
        assert not (project / "made").exists()
        await screen.press("down", "enter")
        await screen.wait_for_text("Done.", sentence)
    assert (project / "made").exists()


async def test_a_draft_started_before_the_dialog_cannot_answer_it(model, project, gate):
    model.queue_replies(Reply(calls=[TOUCH_CALL], start_gate=gate))
    async with open_screen() as screen:
        await screen.submit_text("go")
        await screen.type_text("take option ")
        gate.set()
        await screen.wait_for_dialog("ApprovalDialog")
        await screen.press("1", "enter")
        await screen.wait_for_text("Your draft is kept")
        assert (screen.dialog_name, screen.draft) == ("ApprovalDialog", "take option 1")


async def test_enter_is_ignored_just_after_the_dialog_opens(model, monkeypatch):
    monkeypatch.setattr(InterruptingDialog, "ENTER_GUARD_SECONDS", 600)
    async with open_screen() as screen:
        await request_approval(screen, model)
        await screen.press("enter", "enter")
        await screen.wait_for_text("not counted")
        assert screen.dialog_name == "ApprovalDialog"


async def test_an_approval_waits_behind_an_open_dialog(model, project, gate):
    model.queue_replies(Reply(calls=[TOUCH_CALL], start_gate=gate))
    async with open_screen() as screen:
        await screen.submit_text("go")
        await screen.press("f2")
        gate.set()
        await screen.wait_for_text("waiting for your answer")
        await screen.press("enter", "escape")
        assert screen.dialog_name == "Inspector"
        assert not (project / "made").exists()
        await screen.press("escape")
        await screen.wait_for_dialog("ApprovalDialog")


async def test_ctrl_c_stops_the_turn_and_closes_the_dialog(model, project):
    async with open_screen() as screen:
        await request_approval(screen, model, TOUCH_CALL, TOUCH_CALL)
        await screen.press("ctrl+c")
        await screen.wait_for_dialog(None)
        assert await screen.agent.wait_until_idle() == "interrupted"
        assert not (project / "made").exists()


async def test_quitting_during_an_approval_runs_nothing(model, project):
    async with open_screen() as screen:
        await request_approval(screen, model)
        await screen.press("ctrl+q")
        assert screen.app.return_code == 0
    assert not (project / "made").exists()
    assert not screen.app.fatal_error


async def test_rules_too_long_for_their_option_are_shown_whole(model):
    async with open_screen(size=(80, 24)) as screen:
        await request_approval(
            screen, model, ("bash", {"command": "touch first-of-two-files && touch second-of-two-files"})
        )
        await screen.wait_for_text("would allow", "second-of-two-files)")


async def test_a_long_diff_scrolls_and_leaves_the_options_visible(model):
    content = "".join(f"line {number}\n" for number in range(60))
    async with open_screen(size=(80, 24)) as screen:
        await request_approval(screen, model, ("write", {"path": "a.txt", "content": content}))
        await screen.wait_for_text("line 0", "Yes, once", "No, and say why", "PgDn")
        await screen.press(*["pagedown"] * 12)
        await screen.wait_for_text("line 59", "Yes, once")


async def test_shift_tab_cycles_the_mode(model, project):
    async with open_screen() as screen:
        await screen.press("shift+tab")
        await screen.wait_for_text("accept edits")
        model.queue_replies(Reply(calls=[("write", {"path": "a.txt", "content": "a"})]))
        await screen.run_turn("go")
        assert (project / "a.txt").exists()
        await screen.press("shift+tab")
        await screen.wait_for_text("plan, read-only")
        await screen.press("shift+tab")
        if not find_sandbox_problem():
            await screen.wait_for_text("auto, sandboxed")
            await screen.press("shift+tab")
        await screen.wait_for_text("ask first")


async def test_shift_tab_skips_auto_without_a_sandbox(model, monkeypatch):
    monkeypatch.setattr("deepctx.sandbox.manager.sys", SimpleNamespace(platform="plan9"))
    async with open_screen() as screen:
        await screen.press("shift+tab", "shift+tab")
        await screen.wait_for_text("plan, read-only")
        await screen.press("shift+tab")
        await screen.wait_for_text("ask first")


async def test_the_footer_names_what_rules_allow(model, home):
    rules = ["write", "shell(make)", "shell(pytest:*)"]
    (home / "settings.json").write_text(json.dumps({"permissions": {"allow": rules}}))
    async with open_screen() as screen:
        await screen.wait_for_text("ask first (allowed: edits, 2 rules)")
        await screen.press("shift+tab")
        await screen.wait_for_text("accept edits (allowed: 2 rules)")


async def test_the_projects_default_mode_applies_once_it_is_trusted(model, project):
    (project / ".deepctx").mkdir()
    (project / ".deepctx/settings.json").write_text(json.dumps({"permissions": {"defaultMode": "plan"}}))
    async with open_screen() as screen:
        await screen.wait_for_text("Trust this project?")
        assert screen.agent.context.mode == "ask"
        await screen.press("y", "enter")
        await screen.wait_for_text("plan, read-only")


@pytest.mark.parametrize(("keys", "is_trusted"), [(["enter"], False), (["escape"], False), (["y", "enter"], True)])
async def test_project_settings_apply_only_after_trust(model, project, keys, is_trusted):
    (project / ".deepctx").mkdir()
    (project / ".deepctx/settings.json").write_text(json.dumps({"permissions": {"allow": ["shell(touch:*)"]}}))
    async with open_screen() as screen:
        await screen.wait_for_text("Trust this project?", "shell(touch:*)")
        await screen.press(*keys)
        await screen.wait_for_dialog(None)
        model.queue_replies(Reply(calls=[TOUCH_CALL]))
        await screen.submit_text("go")
        await screen.wait_for_text("Done." if is_trusted else "Yes, once")
    restarted_agent = create_agent_factory()(None)
    assert (restarted_agent.runtime.loaded_settings.untrusted is None) == is_trusted
    await restarted_agent.close()
