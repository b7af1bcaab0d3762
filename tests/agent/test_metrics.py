"""The split of Messages, and the predictions of the side panel."""

import pytest
from msgspec.structs import replace

from deepctx.context.forecast import forecast_step_count
from deepctx.context.usage import SizeSample
from deepctx.providers.base import Prices
from deepctx.session.entries import Attachment, Usage
from tests.support.agent import ScriptedModel, make_text, make_tool_call, make_tool_reply


def make_samples(*sizes):
    """Each size is a token count, or a count and a mark."""
    return [SizeSample(index, 0, *(size if isinstance(size, tuple) else (size,))) for index, size in enumerate(sizes)]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ((1000, 2000), None),
        ((1000, 2000, 3000), 6),
        ((1000, 2000, 3000, (2000, "pruning"), 3000, 4000), 8),
        ((1000, 2000, 3000, (500, "pruning")), None),
        ((9000, 10_000, (1000, "checkpoint"), 2000), 6),
        ((9000, 10_000, 1000, 2000), 6),
    ],
    ids=["one step", "steady", "net of pruning", "shrinking", "across a compaction", "across a rewind"],
)
def test_the_step_count_follows_recent_growth(sizes, expected):
    assert forecast_step_count(make_samples(*sizes), 6000) == expected


async def test_each_kind_of_message_counts_in_its_own_category(start_agent, project):
    (project / "read.txt").write_text(f"{make_text(20)}\n" * 100)
    calls = [make_tool_call("read", path="read.txt"), make_tool_call("glob", pattern="*.txt")]
    model = ScriptedModel(window=100_000)
    model.replies.extend([make_tool_reply(*calls), make_text(1000)])
    agent = start_agent(model)
    agent.run_shell_command("seq 2000 2600")
    await agent.wait_until_idle()
    agent.send_message(make_text(500), attachments=(Attachment("attached.txt", make_text(3000)),))
    await agent.wait_until_idle()
    tokens = agent.get_context_usage().message_categories
    assert tokens["user"] == pytest.approx(500, rel=0.15)
    assert tokens["assistant"] == pytest.approx(1000, rel=0.15)
    assert tokens["files"] == pytest.approx(5000, rel=0.15)
    assert tokens["commands"] == pytest.approx(750, rel=0.15)
    assert 0 < tokens["other_tools"] < 50
    assert tokens["summary"] == 0


async def test_the_next_request_is_priced_by_the_state_of_the_cache(start_agent):
    model = ScriptedModel(window=100_000, prices=Prices(input=10, output=50, cache_read=1, cache_write=12.5))
    agent = start_agent(model)
    agent.send_message(make_text(10_000))
    await agent.wait_until_idle()
    now = agent.runtime.clock.now()
    agent.context.usage.add_request("turn", agent.model.name, Usage(input=1, cache_write=1), None, now)
    used_tokens = agent.get_context_usage().used

    warm = agent.metrics.forecast_request(1000, now + 10)
    assert warm.cost == pytest.approx((used_tokens * 1 + 1000 * 12.5) / 1e6, rel=0.02)
    assert not warm.is_cache_expired

    cold = agent.metrics.forecast_request(1000, now + 301)
    assert cold.cost == pytest.approx((used_tokens + 1000) * 12.5 / 1e6)
    assert cold.is_cache_expired

    agent.editor.drop(agent.context.requests[0].id)
    rewritten = agent.metrics.forecast_request(0, now)
    prefix_tokens = agent.get_context_usage().used - agent.get_context_usage().categories["messages"]
    assert rewritten.cached_share * agent.get_context_usage().used == pytest.approx(prefix_tokens, rel=0.05)

    model.info = replace(model.info, name="another-model")
    assert agent.metrics.forecast_request(0, now).cached_share is None
