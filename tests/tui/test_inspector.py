"""The context inspector and its size plot."""

import pytest

from deepctx.context.usage import SizeSample
from deepctx.session.entries import AssistantMessage, Compaction, Excerpt, UserMessage
from deepctx.session.session import Session
from deepctx.tui.panels.size_plot import render_size_plot
from deepctx.tui.render.lines import measure_line
from deepctx.util.clock import Clock
from tests.support.screen import create_agent_factory, open_screen
from tests.support.server import Reply


@pytest.fixture
def model_with_reads(model, project):
    (project / "big.txt").write_text("a needle in a long line\n" * 400)
    (project / "small.txt").write_text("little\n")
    model.queue_replies(*(Reply(calls=[("read", {"path": path})]) for path in ("small.txt", "big.txt", "small.txt")))
    return model


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
async def test_items_are_listed_by_size_in_order_or_grouped(model_with_reads, size):
    async with open_screen(size=size) as screen:
        await screen.run_turn("look")
        await screen.press("f2")
        await screen.wait_for_text("largest first", "Size over the session", "a needle")
        assert "read big.txt:1-400" in screen.find_line("❯")
        await screen.press("s")
        await screen.wait_for_text("in the order sent")
        assert "System prompt" in screen.find_line("❯")
        await screen.press("g", "end")
        await screen.wait_for_text("small.txt  2 items")
        await screen.press("escape")
        await screen.wait_for_dialog(None)


async def test_drop_and_restore_change_the_next_request(model_with_reads):
    async with open_screen() as screen:
        await screen.run_turn("look")
        await screen.press("f2", "d", "enter")
        await screen.wait_for_text("What was removed", "a needle")
        await screen.press("escape", "escape")
        await screen.run_turn("again")
        assert "needle" not in model_with_reads.requests[-1].text
        await screen.press("f2", "l")
        await screen.wait_for_text("pruning ×1")
        assert "big.txt" in screen.find_line("❯")
        await screen.press("r", "escape")
        await screen.run_turn("once more")
    assert model_with_reads.requests[-1].text.count("needle") == 400


async def test_a_pinned_item_cannot_be_dropped(model_with_reads):
    async with open_screen() as screen:
        await screen.run_turn("look")
        await screen.press("f2", "p", "d")
        await screen.wait_for_text("Unpin it first")
        assert "pinned" in screen.find_line("❯")
        assert len(screen.agent.context.pins) == 1
        await screen.press("p")
        assert not screen.agent.context.pins


async def test_the_scroll_position_is_kept_while_the_agent_works(model_with_reads, gate):
    model_with_reads.queue_replies(Reply("Later.", start_gate=gate))
    async with open_screen() as screen:
        await screen.submit_text("look")
        await screen.wait_until(lambda: len(model_with_reads.requests) == 4)
        await screen.press("f2", "enter", "pagedown")
        gate.set()
        await screen.agent.wait_until_idle()
        screen.app.main_screen.refresh_panels()
        await screen.flush_events()
        assert "a needle" in screen.text
        assert "As the model sees it" not in screen.text


async def test_search_matches_labels_and_text(model_with_reads):
    async with open_screen() as screen:
        await screen.run_turn("look")
        await screen.press("f2", *"/little", "enter")
        await screen.wait_for_text("2 of ")
        assert "small.txt" in screen.find_line("❯")
        assert "big.txt" not in screen.text
        await screen.press("escape")
        await screen.wait_for_text("big.txt")


async def test_checkpoints_are_listed_among_the_removed_items(model_with_reads):
    async with open_screen() as screen:
        await screen.run_turn("look")
        await screen.run_turn("thanks")
        await screen.submit_text("/compact")
        await screen.wait_until(lambda: screen.agent.context.checkpoints)
        await screen.press("f2", "l")
        await screen.wait_for_text("Checkpoint 1")
        await screen.press("m")
        await screen.wait_for_text("replaced", "read big.txt")


@pytest.mark.parametrize("count", [1, 30, 10_000])
def test_the_plot_keeps_its_width_and_its_marks(count):
    samples = [SizeSample(index, index, 1000 + index) for index in range(count)] + [
        SizeSample(count, count, 10, "checkpoint")
    ]
    lines = render_size_plot(samples, 70, 4)
    assert max(map(measure_line, lines)) == 70
    assert "◆" in "".join(text for text, _ in lines[-1])


async def test_a_query_typed_before_the_field_has_focus_is_kept(model_with_reads):
    async with open_screen() as screen:
        await screen.run_turn("look")
        await screen.press("f2", *"/small")
        await screen.type_text(".txt")
        await screen.wait_until_hidden("big.txt")
        assert screen.app.focused.value == "small.txt"


async def test_the_cursor_keeps_its_row_after_a_drop(model_with_reads):
    async with open_screen() as screen:
        await screen.run_turn("look")
        await screen.press("f2")
        await screen.wait_for_text("a needle")
        row_index = screen.lines.index(screen.find_line("❯"))
        await screen.press("d")
        await screen.wait_for_text("pruned")
        assert "❯" in screen.lines[row_index]
        assert "big.txt" in screen.lines[row_index]
        await screen.press("r")
        await screen.wait_until_hidden("pruned")


async def test_the_working_set_is_listed_and_dropped_file_by_file(model, project):
    session = Session.create(project, Clock())
    request = session.append(UserMessage(text="go"))
    answer = session.append(AssistantMessage(text="Done."))
    long_path = "packages/server/source/handlers/b.py"
    excerpts = (Excerpt("a.py", ((3, 9), (20, 20)), "alpha code"), Excerpt(long_path, ((1, 4),), "beta code"))
    summary = {"title": "T", "summary": "# T", "cause": "manual", "replaced": (request.id, answer.id)}
    session.append(Compaction(number=1, working_set=excerpts, evidence="## c.py\n7: def gamma():", **summary))
    session.close()
    async with open_screen(create_agent_factory("--resume", session.id)) as screen:
        await screen.press("f2")
        await screen.wait_for_text("a.py:3-9,20", "b.py:1-4", "Single lines of pruned")
        await screen.press(*"/alpha", "enter", "d", "escape")
        await screen.wait_for_text("b.py:1-4")
        assert "a.py" not in screen.text
        await screen.press("escape")
        await screen.run_turn("go on")
    assert "beta code" in model.requests[-1].text
    assert "alpha code" not in model.requests[-1].text
