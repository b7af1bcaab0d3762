"""Compaction as the screen shows it, and the checkpoint browser."""

from contextlib import asynccontextmanager

import pytest

from tests.support.screen import open_screen
from tests.support.server import SUMMARY, Reply

LONG_ANSWER = "Some long answer. " * 600


async def run_long_turns(screen, model, *requests):
    for request in requests:
        model.queue_replies(f"About {request}. {LONG_ANSWER}")
        await screen.run_turn(request)


@asynccontextmanager
async def open_browser_with_two_checkpoints(model, size=(120, 40)):
    model.summaries.extend(
        f"# {fruit.title()}\n## Goals\nPick {fruit}.\n## Next steps\nSell them." for fruit in ("apples", "pears")
    )
    async with open_screen(size=size) as screen:
        for number in (1, 2):
            await run_long_turns(screen, model, f"request {number}a", f"request {number}b")
            await screen.submit_text("/compact")
            await screen.wait_until(lambda: len(screen.agent.context.checkpoints) == number)  # noqa: B023
        await screen.press("f3")
        await screen.wait_for_text("2. Pears", "1. Apples", "Pick pears.")
        yield screen


@asynccontextmanager
async def open_screen_during_compaction(model, gate):
    model.summaries.append(Reply(SUMMARY, start_gate=gate))
    async with open_screen() as screen:
        await run_long_turns(screen, model, "one", "two")
        await screen.submit_text("/compact")
        await screen.wait_for_text("Compacting", "Esc cancel compaction")
        await screen.wait_until(lambda: model.requests[-1].purpose == "summary")
        yield screen


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
async def test_the_browser_lists_compares_and_shows_replaced_messages(model, size):
    async with open_browser_with_two_checkpoints(model, size) as screen:
        assert "manual" in screen.text
        assert "→" in screen.find_line("❯")
        await screen.press("c")
        await screen.wait_for_text("- Pick apples.", "+ Pick pears.")
        await screen.press("c", "down", "enter")
        await screen.wait_for_text("Pick apples.", "Esc back")
        await screen.press("escape", "m")
        await screen.wait_for_text("Checkpoint 1 replaced", "request 1a")
        await screen.press("j")
        await screen.wait_for_dialog(None)
        await screen.wait_for_text("About request 1a")


async def test_an_edited_summary_is_sent_to_the_model(model, monkeypatch):
    monkeypatch.setenv("EDITOR", "sed -i.bak s/pears/plums/")
    async with open_browser_with_two_checkpoints(model) as screen:
        await screen.press("e")
        await screen.wait_for_text("Pick plums.", "Saved")
        await screen.press("down", "e")
        await screen.wait_for_text("Only the latest")
        await screen.press("escape")
        await screen.run_turn("go on")
    assert "Pick plums." in model.requests[-1].text
    assert "pears" not in model.requests[-1].text


async def test_an_edit_that_is_too_long_is_not_lost(model, monkeypatch):
    monkeypatch.setenv("EDITOR", """sh -c 'echo Mine. >> "$0"; seq 99999 >> "$0"'""")
    async with open_browser_with_two_checkpoints(model) as screen:
        await screen.press("e")
        await screen.wait_for_text("the limit for this window", "Press e to continue editing")
        monkeypatch.setenv("EDITOR", "sed -i.bak /^[0-9]/d")
        await screen.press("e")
        await screen.wait_for_text("Mine.", "Saved")


async def test_a_checkpoint_can_be_undone_and_forked(model):
    async with open_browser_with_two_checkpoints(model) as screen:
        original_id = screen.agent.session.id
        await screen.press("u")
        await screen.wait_for_dialog("ChoiceDialog")
        await screen.press("enter")
        await screen.wait_for_text("Undone")
        assert [checkpoint.title for checkpoint in screen.agent.context.checkpoints] == ["Apples"]
        await screen.press("f")
        await screen.wait_for_dialog("ChoiceDialog")
        await screen.press("enter")
        await screen.wait_for_text("Forked from checkpoint 1")
        await screen.run_turn("go on")
        assert screen.agent.session.id != original_id
    assert "Pick apples." in model.requests[-1].text
    assert "request 2a" not in model.requests[-1].text


async def test_esc_cancels_a_manual_compaction_and_nothing_changes(model, gate):
    async with open_screen_during_compaction(model, gate) as screen:
        items_before = screen.agent.context.items
        await screen.press("escape")
        await screen.wait_for_text("Compaction cancelled")
        assert screen.agent.context.items is items_before
        assert not screen.agent.context.checkpoints


async def test_messages_sent_during_a_compaction_arrive_once_and_in_order(model, gate):
    async with open_screen_during_compaction(model, gate) as screen:
        await screen.submit_text("first meanwhile")
        await screen.submit_text("second meanwhile")
        await screen.type_text("still typing")
        await screen.wait_for_text("queued")
        gate.set()
        await screen.wait_for_text("Done.", "Checkpoint 1")
        assert screen.draft == "still typing"
    request_text = model.requests[-1].text
    assert request_text.count("meanwhile") == 2
    assert request_text.index("first meanwhile") < request_text.index("second meanwhile")


@pytest.mark.parametrize("command", ["/new", "/rewind 2 --yes", "/model other-model"])
async def test_a_pending_summary_is_discarded_when_its_context_is_replaced(model, gate, command):
    async with open_screen_during_compaction(model, gate) as screen:
        await screen.submit_text(command)
        await screen.wait_until_hidden("Compacting")
        gate.set()
        await screen.run_turn("go on")
        assert not screen.agent.context.checkpoints


async def test_quitting_during_a_compaction_is_immediate_and_reports_unsent_text(model, gate):
    async with open_screen_during_compaction(model, gate) as screen:
        await screen.submit_text("queued words")
        await screen.type_text("draft words")
        await screen.press("ctrl+q")
    assert screen.app.main_screen.unsent_text == "queued words\n\ndraft words"
    assert not gate.is_set()


async def test_the_turn_continues_during_an_automatic_compaction_until_the_hard_limit(model, gate, monkeypatch):
    monkeypatch.setenv("DEEPCTX_CONTEXT_WINDOW", "32000")
    monkeypatch.setenv("DEEPCTX_PRESET", "copilot")
    model.summaries.append(Reply(SUMMARY, start_gate=gate))
    model.queue_replies(
        *(Reply(f"Step {index}. " + "abc " * 1000, calls=[("glob", {"pattern": f"*.{index}"})]) for index in range(32))
    )
    async with open_screen() as screen:
        await screen.submit_text("go")
        await screen.wait_for_text("waiting at the Buffer", "the agent waits", "Esc cancel compaction")
        sizes = [request.tokens for request in model.requests if request.purpose == "turn"]
        assert sizes[-1] > screen.agent.get_context_usage().threshold
        gate.set()
        await screen.wait_for_text("Done.", "1. Scripted checkpoint")
    assert not model.rejections


async def test_an_open_browser_gains_its_plot_with_the_first_checkpoint(model, gate):
    async with open_screen_during_compaction(model, gate) as screen:
        await screen.press("f3")
        await screen.wait_for_text("❯ ◆ Compacting", "Waiting for the summary")
        assert "checkpoint ×" not in screen.text
        gate.set()
        await screen.wait_for_text("❯ 1. Scripted checkpoint", "checkpoint ×1", "Next steps")
