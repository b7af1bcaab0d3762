"""/context, /inspect, /compact, the checkpoints, the pins and /usage."""

import re

import pytest

from deepctx.commands.registry import run_command
from deepctx.commands.result import OpenCheckpoints
from deepctx.commands.usage import format_usage_summary
from deepctx.context.usage import ModelUsage
from deepctx.providers.base import Prices
from deepctx.util.errors import DeepctxError, UsageError
from deepctx.util.text import format_token_count, strip_ansi
from tests.support.agent import (
    ScriptedModel,
    get_request_text,
    make_agent,
    make_read_replies,
    make_text,
    make_tool_call,
    make_tool_reply,
    run_turn,
)


async def create_checkpoints(agent, model, execute, *titles):
    for title in titles:
        model.replies.append(make_text(3000))
        model.summaries.append(f"# {title}\nNotes.\n## Goals\nAbout {title}.")
        await run_turn(agent, "Talk")
        await execute("/compact")


async def test_context_has_the_model_then_a_grid_then_rows_that_add_up(project, model):
    (project / "AGENTS.md").write_text(make_text(500))
    agent = make_agent(project, model)
    model.replies.append(make_text(50_000))
    await run_turn(agent, "Talk")
    result = await run_command("/context", agent)
    first, grid, table, lines = result.text.split("\n\n")
    rows = {
        label: int(tokens.replace(",", ""))
        for label, tokens in re.findall(r"(?m)^\S (\D+?) +([\d,]+) +[\d.]+%$", table)
    }
    used = agent.get_context_usage().used
    assert first == f"scripted · ~{used:,} / 200,000 tokens ({used / 200_000:.0%})"
    assert list(rows) == [
        "System prompt",
        "Instructions",
        "System tools",
        "MCP tools",
        "Messages",
        "Free space",
        "Buffer",
    ]
    assert sum(rows.values()) == 200_000
    parts = dict(re.findall(r"(?m)^  \w (\D+?) +([\d,]+) ", table))
    assert list(parts) == ["User", "Assistant", "Files", "Commands", "Other tools", "Summary"]
    assert sum(int(tokens.replace(",", "")) for tokens in parts.values()) == rows["Messages"]
    assert re.fullmatch("◆▲●ua{43,51}·+░{10}", grid.replace("\n", ""))
    assert lines == "Compaction starts at 160,000 (80%). The agent waits at 190,000 (95%)."
    assert strip_ansi(result.colored) == result.text != result.colored
    await agent.close()


async def test_context_leaves_out_instructions_when_there_are_none(execute):
    assert "Instructions" not in await execute("/context")


async def test_inspect_lists_the_largest_first_and_drops_and_restores(project, agent, model, execute):
    (project / "big.txt").write_text("needle\n" * 1500)
    model.replies.append(make_tool_reply(make_tool_call("read", path="big.txt")))
    await run_turn(agent, "Read it")
    id, _, kind, label = (await execute("/inspect")).split("\n")[1].split(maxsplit=3)
    assert (kind, label) == ("result", "read big.txt:1-1500")
    await execute(f"/inspect drop {id}")
    assert "needle" not in await execute(f"/inspect {id}")
    await execute(f"/inspect restore #{id}")
    assert (await execute(f"/inspect {id}")).count("needle") == 1500


async def test_checkpoints_are_listed_newest_first_and_shown_by_number(agent, model, execute):
    assert await execute("/session checkpoints") == "Checkpoint History (0 total):"
    await create_checkpoints(agent, model, execute, "First title", "Second title")
    assert await execute("/session checkpoints") == "Checkpoint History (2 total):\n  2. Second title\n  1. First title"
    output = await execute("/session checkpoints 1")
    assert output.startswith("Checkpoint 1 · ") and output.endswith(
        "# First title\nNotes.\n## Goals\nAbout First title."
    )
    browsed = await run_command("/checkpoints 002", agent)
    assert browsed.action == OpenCheckpoints(2)
    with pytest.raises(UsageError, match="no checkpoint 3"):
        await execute("/session checkpoints 3")


async def test_undo_brings_the_messages_back(agent, model, execute):
    await create_checkpoints(agent, model, execute, "Only")
    assert "undone" in await execute("/compact undo")
    await run_turn(agent, "Again")
    assert make_text(3000).strip() in get_request_text(model.get_requests()[-1])
    with pytest.raises(DeepctxError, match="no checkpoint"):
        await execute("/compact undo")


async def test_pins_are_added_listed_and_removed(agent, execute):
    await run_turn(agent, "Never touch vendor/")
    assert await execute("/pin") == "Pinned: Never touch vendor/"
    await execute("/pin Use tabs")
    assert "  1. Never touch vendor/\n  2. Use tabs" in await execute("/unpin")
    assert await execute("/unpin 1") == "Unpinned: Never touch vendor/"
    assert [pin.text for pin in agent.context.pins] == ["Use tabs"]


async def test_usage_counts_summaries_the_cache_and_the_cause_of_the_last_miss(agent, model, execute):
    assert await execute("/usage") == "No requests yet."
    await run_turn(agent, "Hello")
    await create_checkpoints(agent, model, execute, "Only")
    await run_turn(agent, "More")
    output = await execute("/usage")
    model_usage = agent.context.usage.models["scripted"]
    assert output.split("\n")[2].split() == [
        "scripted",
        "4",
        format_token_count(model_usage.input),
        format_token_count(model_usage.cache_read),
        "0",
        format_token_count(model_usage.output),
        "unknown",
    ]
    assert (
        "4 (1 for summaries, 0 for heartbeats)" in output
        and f"{model_usage.cache_read / model_usage.input:.0%}" in output
    )
    assert format_usage_summary(agent).startswith("4 requests · ")


async def test_usage_of_a_long_session_fits_in_76_columns(agent, execute):
    agent.context.usage.models["anthropic/claude-sonnet-5.6"] = ModelUsage(
        requests=1200, input=123_456_789, cache_read=111_222_333, cache_write=9_876_543, output=654_321, cost=123.45
    )
    assert max(map(len, (await execute("/usage")).splitlines())) <= 76


async def test_usage_shows_in_dollars_what_pruning_saved(project):
    first_read, *other_reads = make_read_replies(project, 40, 3000)
    model = ScriptedModel(prices=Prices(3, 15, 0.3, 3.75))
    agent = make_agent(project, model)
    for read in (first_read, *other_reads, first_read):
        model.replies.append(read)
        await run_turn(agent, "Read the next file")
    result = await run_command("/usage", agent)
    saved = result.data["pruning_saved"]
    assert saved > 0 and f"${saved * 3 / 1e6:.4f}, net of cache rewrites" in result.text
    assert "Last cache miss  a pruning" in result.text
    assert result.data["refetches"] == 1
    assert "Re-fetches       1, of " in result.text
    await agent.close()
