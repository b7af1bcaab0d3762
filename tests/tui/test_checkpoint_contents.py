"""What the checkpoint browser says was lost, and the keys that act on it."""

import re
from contextlib import asynccontextmanager

import pytest

from deepctx.util.text import format_token_count
from tests.support.screen import open_screen
from tests.support.server import SUMMARY, Reply

LONG_ANSWER = "Some long answer. " * 600
RULE = "Negative prices are rejected at checkout."
FILLER = "\n".join(f"- Filler number {index}." for index in range(10, 40))
SUMMARIES = (
    f"# Survey\n## Goals\nCorrect the cart total.\n## Technical details\n{FILLER}\n- {RULE}\n## Next steps\nAdd tests.",
    f"# Repair\n## Goals\nCorrect the total of the cart.\n## Technical details\n{FILLER}\n## Next steps\nAdd tests.",
)

pytestmark = pytest.mark.usefixtures("accept_edits")


@pytest.fixture
def accept_edits(home):
    (home / "settings.json").write_text('{"permissions": {"allow": ["write"]}}')


async def write_file(screen, model, path):
    model.queue_replies(Reply(calls=[("write", {"path": path, "content": "text\n"})]), LONG_ANSWER)
    await screen.run_turn(f"create {path}")


@asynccontextmanager
async def open_browser(model, size=(120, 40)):
    """Two checkpoints, of which the second drops RULE, with a file written before each and one after."""
    model.summaries.extend(SUMMARIES)
    async with open_screen(size=size) as screen:
        for path in ("first.py", "second.py"):
            await write_file(screen, model, path)
            model.queue_replies(LONG_ANSWER * 3)
            await screen.run_turn("explain")
            await screen.submit_text("/compact")
            await screen.wait_until(lambda: screen.agent.context.items[0].kind == "summary")
            await screen.agent.wait_until_idle()
        await write_file(screen, model, "third.py")
        await screen.press("f3")
        await screen.wait_for_text("❯ 2. Repair")
        yield screen


@pytest.mark.parametrize("size", [(80, 24), (200, 55)])
async def test_a_dropped_point_comes_first_and_one_key_pins_it(model, size):
    async with open_browser(model, size) as screen:
        await screen.wait_for_text("Dropped · 1 point of the previous summary", f"− {RULE}")
        await screen.press("enter", "p")
        await screen.wait_for_text(f"❯▍− {RULE}", "p unpin")
        await screen.press("down", "p", "p", "escape", "escape")
        await screen.run_turn("go on")
        assert [pin.text for pin in screen.agent.context.pins] == [RULE]
    assert RULE in model.requests[-1].text


async def test_tab_reaches_the_carried_content_and_the_changed_files(model):
    async with open_browser(model) as screen:
        await screen.press("enter", "tab", "tab")
        await screen.wait_for_text("Carried", "You      create first.py")
        assert not re.search("</?(user|answer|data)", screen.text)
        await screen.press("end")
        await screen.wait_for_text("Files changed · 1 since checkpoint 1", "± second.py")
        assert "± first.py" not in screen.text
        assert "third.py" not in screen.text


@pytest.mark.parametrize("keys_before", [(), ("enter",)], ids=["from the list", "while reading"])
async def test_a_search_covers_all_checkpoints_and_its_letters_are_not_commands(model, monkeypatch, keys_before):
    monkeypatch.setenv("EDITOR", "sed -i.bak s/Correct/Edited/")
    async with open_browser(model, (80, 24)) as screen:
        await screen.press(*keys_before, *"/Negative checkout")
        await screen.wait_for_text("1 of 2 checkpoints", "❯ 1. Survey", RULE)
        await screen.press("enter", "enter", "p")
        assert [pin.text for pin in screen.agent.context.pins] == [RULE]
        await screen.press("escape", "escape")
        await screen.wait_for_text("2. Repair")
        assert [checkpoint.summary for checkpoint in screen.agent.context.checkpoints] == list(SUMMARIES)


@pytest.mark.parametrize(("digit", "expected_names"), [("1", ["first", "second", "third"]), ("2", ["first"])])
async def test_a_fork_restores_the_files_only_if_asked(model, project, digit, expected_names):
    async with open_browser(model) as screen:
        await screen.press("down", "f")
        await screen.wait_for_text("Fork, and restore 2 files", "delete second.py", "delete third.py")
        await screen.press(digit, "enter")
        await screen.wait_for_text("Forked from checkpoint 1")
    assert sorted(path.stem for path in project.glob("*.py")) == expected_names


async def test_the_plot_reaches_the_largest_size_in_the_list(model):
    async with open_browser(model) as screen:
        context = screen.agent.context
        peak_tokens = max(checkpoint.before for checkpoint in context.checkpoints)
        assert peak_tokens > max(sample.tokens for sample in context.size_samples)
        await screen.wait_for_text(f"{format_token_count(peak_tokens)} ┤")


@pytest.mark.parametrize("keys", [(*"/compact cancel", "enter"), ("f3", "x", "escape")], ids=["command", "browser"])
async def test_a_background_compaction_streams_and_is_cancelled_while_the_turn_goes_on(model, gate, home, keys):
    (home / "settings.json").write_text('{"autoCompactWindow": 8000, "contextPruning": {"mode": "off"}}')
    model.summaries.append(Reply(f"{SUMMARY}\nThe newest words", end_gate=gate))
    model.queue_replies(LONG_ANSWER * 2, LONG_ANSWER * 2, Reply("Still answering.", start_gate=gate))
    async with open_screen() as screen:
        await screen.run_turn("one")
        await screen.run_turn("two")
        await screen.submit_text("three")
        await screen.wait_for_text("/compact cancel", "Summary so far", "The newest words")
        await screen.press(*keys)
        await screen.wait_for_text("Compaction cancelled")
        assert screen.agent.is_busy
        gate.set()
        await screen.wait_for_text("Still answering.")
        assert not screen.agent.context.checkpoints
        await screen.submit_text("/compact cancel")
        await screen.wait_for_text("No compaction is running.")
