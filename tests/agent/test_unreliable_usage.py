"""Servers whose token counts are not those of the prompt that was sent."""

import pytest
from msgspec.structs import replace

from deepctx.session.entries import AssistantMessage, Usage
from tests.support.agent import ScriptedModel, count_request_tokens, get_notices, make_read_replies, run_turn

NO_PRUNING = {"contextPruning": {"mode": "off"}}


@pytest.mark.parametrize("kept_count", [2048, 3300])
async def test_a_server_that_silently_truncates_is_detected_and_the_window_shrinks(start_agent, project, kept_count):
    class TruncatingModel(ScriptedModel):
        def _accept_request(self, request):
            return replace(
                super()._accept_request(request), input=min(kept_count, count_request_tokens(request)), cache_read=0
            )

    model = TruncatingModel(*make_read_replies(project, 30, tokens=150), may_truncate=True)
    agent = start_agent(model)
    assert await run_turn(agent, "Go.") == "done"
    assert agent.get_context_usage().window == kept_count
    assert any("silently" in notice for notice in get_notices(agent))
    assert count_request_tokens(model.requests[-1]) <= kept_count


@pytest.mark.parametrize("count", [1000, 1234, 5000, 50_000])
async def test_a_constant_count_is_not_mistaken_for_truncation(start_agent, project, count):
    replies = [replace(reply, usage=Usage(input=count)) for reply in make_read_replies(project, 6, tokens=2000)]
    agent = start_agent(ScriptedModel(*replies, may_truncate=True))
    assert await run_turn(agent, "Go.") == "done"
    assert agent.get_context_usage().window == 200_000


async def test_a_count_of_only_the_uncached_part_is_not_mistaken_for_truncation(start_agent, project):
    class UncachedCountModel(ScriptedModel):
        def _accept_request(self, request):
            usage = super()._accept_request(request)
            return Usage(input=usage.input - usage.cache_read)

    agent = start_agent(
        UncachedCountModel(
            *make_read_replies(project, 3, tokens=3000), *make_read_replies(project, 5, tokens=1500), may_truncate=True
        )
    )
    assert await run_turn(agent, "Go.") == "done"
    assert agent.get_context_usage().window == 200_000


async def test_one_absurd_count_does_not_block_the_session(start_agent):
    agent = start_agent(ScriptedModel(AssistantMessage(text="Hi.", usage=Usage(input=10**9))))
    await run_turn(agent, "Hi.")
    assert await run_turn(agent, "Go on.") == "done"
    assert agent.get_context_usage().used < 2000


async def test_a_gateways_own_prompt_counts_once_and_compaction_starts_where_the_gauge_says(start_agent, project):
    class GatewayModel(ScriptedModel):
        def _accept_request(self, request):
            return Usage(input=super()._accept_request(request).input + 22_000)

    model = GatewayModel(*make_read_replies(project, 5), window=32_768)
    agent = start_agent(model, **NO_PRUNING)
    assert await run_turn(agent, "Go.") == "done"
    assert (
        32_768 * 0.8
        <= count_request_tokens(model.get_requests("summary")[0]) + 22_000
        < agent.get_context_usage().hard_limit
    )


async def test_a_server_that_drops_whole_messages_is_detected_when_its_count_stops_growing(start_agent, project):
    class MessageDroppingModel(ScriptedModel):
        def _accept_request(self, request):
            super()._accept_request(request)
            while count_request_tokens(request) > 2048:
                request = replace(request, messages=request.messages[1:])
            return Usage(input=count_request_tokens(request))

    agent = start_agent(MessageDroppingModel(*make_read_replies(project, 10, tokens=300), may_truncate=True))
    assert await run_turn(agent, "Go.") == "done"
    assert 2000 <= agent.get_context_usage().window <= 2048
