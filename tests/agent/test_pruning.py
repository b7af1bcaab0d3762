"""Automatic pruning in a running agent, which parses files in a thread."""

import asyncio
import threading

import pytest

from deepctx.context.retention.snapshot import RetentionSnapshot
from deepctx.session.entries import Pruning, ToolResult
from tests.support.agent import ScriptedModel, get_entries, get_request_text, make_tool_call, make_tool_reply, run_turn
from tests.support.clock import FakeClock


@pytest.fixture
async def parsing_agent(start_agent, monkeypatch):
    """An agent whose pruning is blocked in its thread until the returned event is set."""
    clock = FakeClock()
    calls = [make_tool_call("bash", command=f"seq {start} 3500") for start in range(8)]
    agent = start_agent(ScriptedModel(*map(make_tool_reply, calls)), clock=clock)
    await run_turn(agent, "Count.")
    clock.advance(100_000)
    started = threading.Event()
    released = threading.Event()

    def block_parsing(snapshot):
        started.set()
        released.wait(10)

    monkeypatch.setattr(RetentionSnapshot, "parse_sources", block_parsing)
    agent.send_message("Continue.")
    assert await asyncio.to_thread(started.wait, 10)
    yield agent, released
    released.set()


async def test_a_result_that_is_pinned_while_files_are_parsed_stays(parsing_agent):
    agent, released = parsing_agent
    first_result, second_result, *_ = get_entries(agent, ToolResult)
    agent.editor.pin(target=first_result.id)
    released.set()
    assert await agent.wait_until_idle() == "done"
    assert agent.context.history.is_in_view(first_result.id)
    assert not agent.context.history.is_in_view(second_result.id)
    assert first_result.text in get_request_text(agent.provider.get_requests()[-1])


async def test_a_turn_can_be_interrupted_while_files_are_parsed(parsing_agent):
    agent, _ = parsing_agent
    agent.interrupt()
    assert await agent.wait_until_idle() == "interrupted"
    assert not get_entries(agent, Pruning)
