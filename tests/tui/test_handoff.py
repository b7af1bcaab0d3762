"""`/handoff` on the screen."""

import threading

from tests.support.screen import open_screen
from tests.support.server import Reply

SUMMARY = "# Pears\n## Goals\nPick pears.\n## Next steps\nSell them."


async def test_the_summary_is_shown_and_edited_before_the_new_session_starts(model, monkeypatch):
    model.summaries.append(SUMMARY)
    async with open_screen() as screen:
        await screen.run_turn("Plant an orchard.")
        parent_id = screen.agent.session.id
        await screen.submit_text("/handoff harvest it")
        await screen.wait_for_text("Goal: harvest it", "Pick pears.", "Enter start")
        monkeypatch.setenv("EDITOR", "sed -i.bak d")
        await screen.press("e")
        await screen.wait_for_text("The edited summary is empty")
        monkeypatch.setenv("EDITOR", "sed -i.bak s/pears/plums/")
        await screen.press("e")
        await screen.wait_for_text("Pick plums.")
        assert screen.agent.session.id == parent_id
        await screen.press("enter")
        await screen.wait_for_text(f"/resume {parent_id}", "Checkpoint 1", "Done.")
        await screen.press("f3")
        await screen.wait_for_text("Pick plums.", "handoff")
    assert "Pick plums." in model.requests[-1].text
    assert "orchard" not in model.requests[-1].text


async def test_escape_cancels_while_the_summary_is_written_and_afterward(model):
    gate = threading.Event()
    model.summaries.extend([Reply(SUMMARY, start_gate=gate), SUMMARY])
    async with open_screen() as screen:
        await screen.run_turn("Plant an orchard.")
        session = screen.agent.session
        await screen.submit_text("/handoff harvest it")
        await screen.wait_for_text("Writing a summary")
        await screen.wait_until(lambda: len(model.summaries) == 1)
        await screen.press("enter", "escape")
        await screen.wait_for_text("Handoff cancelled")
        gate.set()
        await screen.submit_text("/handoff harvest it")
        await screen.wait_for_text("Pick pears.")
        await screen.press("escape")
        await screen.wait_for_dialog(None)
        assert screen.agent.session is session
        assert not screen.agent.context.checkpoints
