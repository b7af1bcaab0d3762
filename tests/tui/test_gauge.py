"""The gauge, the meter and the side panel."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from deepctx.context.gauge import CATEGORY_LABELS, MESSAGE_CATEGORY_LABELS, ContextUsage
from deepctx.context.gauge_grid import allocate_cells
from deepctx.providers.base import Prices
from deepctx.session.entries import Usage
from deepctx.tui.panels.gauge import GaugeRenderer
from deepctx.tui.render.lines import measure_line
from deepctx.tui.render.rows import join_spans
from deepctx.util.clock import Clock
from tests.support.agent import ScriptedModel, make_agent
from tests.support.screen import open_screen
from tests.support.server import Reply


def make_usage(used, window=100_000, threshold=0.8):
    hard_limit = window * 19 // 20
    visible_tokens = min(used, window)
    free = max(hard_limit - visible_tokens, 0)
    categories = dict.fromkeys(CATEGORY_LABELS, 0) | {
        "messages": visible_tokens,
        "free": free,
        "buffer": window - visible_tokens - free,
    }
    limits = {"threshold": threshold and int(window * threshold), "hard_limit": hard_limit}
    parts = dict.fromkeys(MESSAGE_CATEGORY_LABELS, 0) | {"user": visible_tokens // 5}
    parts["files"] = visible_tokens - parts["user"]
    return ContextUsage(
        model="m", window=window, used=used, estimated=False, categories=categories, message_categories=parts, **limits
    )


def test_the_grid_is_readable_without_color():
    gauge = GaugeRenderer(make_usage(50_000), 22, draft_tokens=10_000, no_color=True)
    assert join_spans(gauge.render_grid(1)[0]) == "uuffffffff□□····┃···║░"


def test_a_nearly_empty_large_window_is_magnified():
    lines = GaugeRenderer(make_usage(30_000, window=1_000_000), 30, no_color=True).render_grid(1)
    assert list(map(join_spans, lines)) == [
        "f·····················┃·····║░",
        "└ the first 50K, magnified ───",
        "uuuuffffffffffffff············",
    ]


@pytest.mark.parametrize(("min_cells", "expected"), [(0, "cccccccccc"), (1, "accccccccd")])
def test_min_cells_keeps_small_categories_visible(min_cells, expected):
    assert "".join(allocate_cells({"a": 1, "b": 0, "c": 98, "d": 1}, 100, 10, min_cells)) == expected


@given(
    st.integers(0, 300_000), st.integers(4000, 2_000_000), st.sampled_from([None, 0.1, 0.8, 0.95]), st.integers(34, 200)
)
def test_every_line_fits_and_both_limits_are_marked(used, window, threshold, width):
    usage = make_usage(used, window, threshold)
    gauge = GaugeRenderer(usage, width, 500)
    assert all(measure_line(line) <= width for line in [*gauge.render_gauge(20), gauge.render_meter(("◆ 2", ""))])
    grid = list(map(join_spans, gauge.render_grid(3)))
    assert {len(line) for line in grid} == {width}
    assert grid[0].count("║") == 1
    assert grid[0].count("┃") == bool(threshold)


def read_used_tokens(screen):
    return int(re.search(r"([\d,]+) / 131,072", screen.text)[1].replace(",", ""))


async def test_the_side_panel_collapses_to_a_meter_on_a_small_terminal(model, project):
    (project / "AGENTS.md").write_text("Be brief.\n")
    async with open_screen() as screen:
        await screen.wait_for_text(*CATEGORY_LABELS.values(), "test-model", "Compacts at", "Waits at", "idle")
        await screen.pilot.resize_terminal(80, 24)
        await screen.wait_until_hidden("Free space")
        assert re.search(r"Context .*┃.*║.* / 131,072", screen.find_line("Context"))
        await screen.submit_text("/context")
        await screen.wait_for_text("Free space", "Buffer")
        await screen.pilot.resize_terminal(160, 50)
        await screen.wait_for_text("idle")
        await screen.press("ctrl+b")
        await screen.wait_until_hidden("idle")


async def test_the_gauge_follows_the_draft_and_a_streaming_reply(model, gate):
    model.queue_replies(Reply("word " * 8000, end_gate=gate, chunk_size=4000))
    async with open_screen() as screen:
        await screen.wait_for_text("/ 131,072")
        initial_tokens = read_used_tokens(screen)
        await screen.paste("some words " * 1500)
        await screen.wait_until(lambda: re.search(r"□ Draft +\+\d(\.\d)?K", screen.text))
        await screen.press("ctrl+c")
        await screen.wait_until(lambda: re.search(r"□ Draft +0", screen.text))
        await screen.submit_text("go")
        await screen.wait_until(lambda: read_used_tokens(screen) > initial_tokens + 8000)
        assert screen.agent.is_busy


async def test_the_side_panel_shows_the_plan_and_the_pins(model):
    items = [{"text": "Read it", "status": "done"}, {"text": "Mend it", "status": "active"}]
    model.queue_replies(Reply(calls=[("plan", {"items": items})]))
    async with open_screen() as screen:
        await screen.run_turn("go")
        await screen.submit_text("/pin Use tabs")
        await screen.wait_for_text("1 of 2 done", "▸ Mend it", "• Use tabs")


async def test_the_draft_counts_attached_files_and_images(model, project, gate):
    (project / "big.py").write_text("value = 12345\n" * 8000)
    Image.new("RGB", (1120, 840)).save(project / "shot.png")
    async with open_screen() as screen:
        draft = screen.app.main_screen.draft_size
        await screen.wait_for_text("/ 131,072")
        initial_tokens = read_used_tokens(screen)
        await screen.paste("see @shot.png ")
        await screen.wait_until(lambda: re.search(r"□ Draft +\+1\.2K", screen.text))
        await screen.paste("and @big.py ")
        await screen.wait_until(lambda: re.search(r"□ Draft +\+31K", screen.text))
        draft_tokens = draft.token_count
        model.queue_replies(Reply("Seen.", start_gate=gate))
        await screen.press("enter")
        await screen.wait_until(lambda: re.search(r"□ Draft +0", screen.text) and model.requests)
        assert read_used_tokens(screen) - initial_tokens == pytest.approx(draft_tokens, rel=0.01)
        assert re.search(r"■ Files +31K", screen.text)


async def test_a_draft_that_cannot_be_sent_whole_is_marked(model, project):
    (project / "huge.py").write_text("value = 12345\n" * 40_000)
    async with open_screen() as screen:
        await screen.paste("see @huge.py ")
        await screen.wait_for_text("Draft, too large")


async def test_the_side_panel_names_the_largest_items_and_forecasts_the_compaction(model, project):
    directory = project / "a-long-package-name/and-another/data"
    directory.mkdir(parents=True)
    for index in range(3):
        (directory / f"{index}.txt").write_text("some words in a line\n" * 400 * (index + 1))
        model.queue_replies(Reply(calls=[("read", {"path": f"{directory}/{index}.txt", "limit": 300 * (index + 1)})]))
    async with open_screen() as screen:
        await screen.run_turn("go")
        await screen.wait_for_text("Largest", "■ read …/data/2.txt:1-900", "Compacts in about")
        await screen.press("f2", "d", "escape")
        await screen.wait_until(lambda: re.search(r"▾ Pruned [45]\.?\d?K", screen.text))
        assert "■ read …/data/2.txt" not in screen.text


@pytest.mark.parametrize("size", [(80, 24), (120, 40)])
async def test_an_idle_screen_warns_when_the_cache_expires(project, size):
    scripted_model = ScriptedModel(prices=Prices(10, 50, 1, 12.5), cache_ttl_seconds=0.5)
    agent = make_agent(project, scripted_model, clock=Clock(), provider="openai-compatible")
    async with open_screen(agent, size=size) as screen:
        await screen.run_turn("go")
        agent.context.usage.add_request("turn", agent.model.name, Usage(900, cache_write=900), None, time.time())
        screen.app.main_screen.refresh_panels()
        assert "cache expired" not in screen.text
        await screen.wait_for_text("cache expired")


async def test_a_finished_plan_leaves_the_side_panel(model):
    async with open_screen() as screen:
        model.queue_replies(Reply(calls=[("plan", {"items": [{"text": "Add it", "status": "active"}]})]))
        await screen.run_turn("start")
        await screen.wait_for_text("Plan ─")
        model.queue_replies(Reply(calls=[("plan", {"items": [{"text": "Add it", "status": "done"}]})]))
        await screen.run_turn("finish")
        await screen.wait_until_hidden("Plan ─")
        await screen.wait_for_text("1 of 1 done")
