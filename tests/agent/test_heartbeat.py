"""The cache heartbeat, on a fake clock."""

import asyncio

import pytest

from deepctx.session.entries import AuxiliaryUsage
from tests.support.agent import ScriptedModel, get_entries, make_read_replies, run_turn, serialize_request
from tests.support.clock import FakeClock


async def advance_clock(clock, seconds):
    """Advance in steps of 10 seconds, and let the heartbeat task run between them."""
    for _ in range(seconds // 10):
        for _ in range(3):
            await asyncio.sleep(0)
        clock.advance(10)
    for _ in range(3):
        await asyncio.sleep(0)


async def start_idle_agent(start_agent, project, every, ttl_seconds=300):
    model = ScriptedModel(*make_read_replies(project, 3), cache_ttl_seconds=ttl_seconds)
    clock = FakeClock()
    settings = {"heartbeat": {"every": every}} if every else {}
    agent = start_agent(model, clock=clock, **settings)
    await run_turn(agent, "Go.")
    return agent, model, clock


@pytest.mark.parametrize(
    ("every", "ttl_seconds", "due_seconds"), [("2m", 300, 120), ("30m", 300, 270), ("1h", 3600, 3240)]
)
async def test_heartbeat_is_sent_at_the_interval_or_at_nine_tenths_of_the_cache_ttl(
    start_agent, project, every, ttl_seconds, due_seconds
):
    _, model, clock = await start_idle_agent(start_agent, project, every, ttl_seconds)
    await advance_clock(clock, due_seconds - 10)
    assert not model.get_requests("heartbeat")
    await advance_clock(clock, 10)
    assert len(model.get_requests("heartbeat")) == 1


async def test_heartbeat_repeats_the_cached_request_and_leaves_the_context_unchanged(start_agent, project):
    agent, model, clock = await start_idle_agent(start_agent, project, "2m")
    initial_items = list(agent.context.items)
    await advance_clock(clock, 120)
    assert serialize_request(model.get_requests("heartbeat")[0]) == serialize_request(model.get_requests()[-1])
    assert agent.context.items == initial_items
    assert [entry.purpose for entry in get_entries(agent, AuxiliaryUsage)] == ["heartbeat"]


async def test_heartbeat_stops_once_it_has_cost_as_much_as_a_cache_rewrite(start_agent, project):
    _, model, clock = await start_idle_agent(start_agent, project, "1m")
    await advance_clock(clock, 3600)
    assert len(model.get_requests("heartbeat")) == 13  # each costs 0.1 of the input price; a rewrite costs 1.25


async def test_heartbeat_is_off_by_default_and_skips_an_expired_cache(start_agent, project):
    _, model, clock = await start_idle_agent(start_agent, project, None)
    await advance_clock(clock, 600)
    _, suspended_model, clock = await start_idle_agent(start_agent, project, "2m")
    await asyncio.sleep(0)
    clock.advance(3600)
    await advance_clock(clock, 600)
    assert not model.get_requests("heartbeat")
    assert not suspended_model.get_requests("heartbeat")
