"""The names under which the chat and the inspector show attachments and scoped instructions."""

from tests.support.screen import open_screen
from tests.support.server import Reply


async def test_a_partial_attachment_shows_its_range(model, project):
    (project / "a.py").write_text("x = 1\n" * 9)
    async with open_screen() as screen:
        await screen.run_turn("Explain @a.py:2-3 please")
        await screen.wait_for_text("a.py · lines 2-3")


async def test_scoped_instructions_are_named_by_their_file(model, project):
    (project / "api").mkdir()
    (project / "api/AGENTS.md").write_text("Use tabs.\n")
    (project / "api/a.py").write_text("x = 1\n")
    model.queue_replies(Reply(calls=[("read", {"path": "api/a.py"})]))
    async with open_screen() as screen:
        await screen.run_turn("Read it")
        assert "Instructions in api/AGENTS.md" in [row.label for row in screen.agent.metrics.get_inventory()]
