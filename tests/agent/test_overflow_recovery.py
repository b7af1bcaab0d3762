import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from deepctx.agent.agent import Agent
from deepctx.agent.runtime import AgentRuntime
from deepctx.providers.base import ContextOverflowError, ProviderError
from deepctx.session.entries import AssistantMessage, ToolResult, UserMessage
from deepctx.session.session import Session
from deepctx.settings.load import load_settings
from tests.support.agent import (
    SUMMARY,
    ScriptedModel,
    count_request_tokens,
    get_entries,
    get_notices,
    get_request_text,
    make_read_replies,
    make_text,
    make_tool_call,
    make_tool_reply,
    run_turn,
)
from tests.support.clock import FakeClock

NO_PRUNING = {"contextPruning": {"mode": "off"}}
BAD_SUMMARIES = {
    "was empty": "",
    "empty": AssistantMessage(reasoning="Let me think about it."),
    "only headings": "# Title\n## Goals\n\n## Next steps\n",
    "a tool call": make_tool_reply(make_tool_call("bash", command="touch made"), text=SUMMARY),
    "summary was empty": "<think>Let me think about it.</think>",
    "had only headings": "**Goals**\n\n**Next steps:**",
    "was a tool call": '<tool_call>{"name": "read", "arguments": {"path": "a"}}</tool_call>',
    "was no smaller": lambda request: get_request_text(request) * 2,
    "cut off": AssistantMessage(text=SUMMARY, stop="length"),
    "refused": AssistantMessage(text="I cannot.", stop="refused"),
    "stream ended": ProviderError("The stream ended early."),
    "no smaller": make_text(30_000),
    "did not describe": "OK",
}


@pytest.mark.parametrize("settings", [{}, NO_PRUNING])
async def test_sixty_calls_in_one_turn_finish_on_a_small_window(start_agent, project, settings):
    model = ScriptedModel(*make_read_replies(project, 60, tokens=2500), window=16_384)
    agent = start_agent(model, **settings)
    assert await run_turn(agent, "Read them all.") == "done"
    assert (len(get_entries(agent, ToolResult)), model.overflow_count) == (60, 0)
    assert all("Read them all." in get_request_text(request) for request in model.get_requests())


@pytest.mark.parametrize("summaries_refused", [False, True])
async def test_a_long_history_moves_to_a_small_model(start_agent, project, summaries_refused):
    agent = start_agent(ScriptedModel(*make_read_replies(project, 25, tokens=4000)), **NO_PRUNING)
    await run_turn(agent, "Never touch the vendor folder.")
    await agent.close()
    small = ScriptedModel(window=16_384, name="small")
    if summaries_refused:
        small.default_summary = ContextOverflowError("Too long.")
    agent = start_agent(small, resume=agent.session.id, **NO_PRUNING)
    assert await run_turn(agent, "Go on.") == "done"
    assert agent.context.checkpoints[-1].method == ("digest" if summaries_refused else "chunks")
    assert "Never touch the vendor folder." in get_request_text(small.requests[-1])
    assert small.overflow_count == 0
    assert len(small.get_requests("summary")) < 12


async def test_a_paste_larger_than_the_window_is_saved_where_the_model_can_read_it(start_agent):
    paste = "".join(f"log line {index}\n" for index in range(20_000)) + "What went wrong?"

    def read_saved_message(request):
        return make_tool_reply(
            make_tool_call(
                "read", path=re.search(r"characters in (\S+)\]", get_request_text(request))[1], offset=9000, limit=3
            )
        )

    async def fail_on_approval(approval_request):
        raise AssertionError(approval_request)

    model = ScriptedModel(read_saved_message, window=16_384)
    agent = start_agent(model, approval_handler=fail_on_approval)
    assert await run_turn(agent, paste) == "done"
    assert model.requests[0].messages[-1].text.endswith("What went wrong?")
    assert "log line 9000" in model.requests[1].messages[-1].text
    assert Path(get_notices(agent)[0].split()[-1]).read_text() == paste == get_entries(agent, UserMessage)[0].text


@pytest.mark.parametrize("cause", BAD_SUMMARIES)
async def test_a_bad_summary_is_rejected_a_bounded_number_of_times_and_a_digest_is_used(start_agent, project, cause):
    model = ScriptedModel(*make_read_replies(project, 12), "The bug is in the lexer.")
    model.default_summary = BAD_SUMMARIES[cause]
    agent = start_agent(model, **NO_PRUNING)
    await run_turn(agent, "Find the bug.")
    agent.start_compaction()
    await agent.wait_until_idle()
    [checkpoint] = agent.context.checkpoints
    assert checkpoint.method == "digest"
    assert "without a model" in checkpoint.title
    assert "The bug is in the lexer." in checkpoint.summary
    assert "Find the bug." in checkpoint.carried
    assert cause in get_notices(agent)[-1]
    assert len(model.get_requests("summary")) <= 5
    assert len(get_entries(agent, ToolResult)) == 12
    assert not (project / "made").exists()


@pytest.mark.parametrize(("bad_summary_count", "method"), [(1, "summary"), (2, "chunks")])
async def test_a_rejected_summary_is_retried_and_then_made_in_chunks(start_agent, project, bad_summary_count, method):
    model = ScriptedModel(*make_read_replies(project, 12))
    model.summaries += [""] * bad_summary_count
    agent = start_agent(model, **NO_PRUNING)
    await run_turn(agent, "Go.")
    agent.start_compaction()
    await agent.wait_until_idle()
    assert [(checkpoint.method, checkpoint.summary) for checkpoint in agent.context.checkpoints] == [(method, SUMMARY)]


async def test_summaries_that_free_two_percent_are_not_used(start_agent, project):
    model = ScriptedModel(*make_read_replies(project, 40), window=16_384)
    model.default_summary = lambda request: SUMMARY + make_text(int(count_request_tokens(request) * 0.98) - 1100)
    agent = start_agent(model, **NO_PRUNING)
    assert await run_turn(agent, "Go.") == "done"
    assert all(checkpoint.after < checkpoint.before * 0.6 for checkpoint in agent.context.checkpoints)
    assert len(agent.context.checkpoints) < 8


async def test_instructions_that_fill_the_window_are_named_and_nothing_is_sent(start_agent, project):
    (project / "AGENTS.md").write_text(make_text(15_000))
    model = ScriptedModel(window=16_384)
    agent = start_agent(model)
    assert await run_turn(agent, "Hello.") == "failed"
    assert "AGENTS.md" in get_notices(agent)[-1]
    assert not model.requests


async def test_instructions_that_nearly_fill_the_window_do_not_compact_at_every_step(start_agent, project):
    (project / "AGENTS.md").write_text(make_text(12_200))
    model = ScriptedModel(*make_read_replies(project, 20, tokens=50), window=16_384)
    agent = start_agent(model, **NO_PRUNING)
    assert await run_turn(agent, "Go.") == "done"
    assert model.overflow_count == 0
    assert len(model.get_requests("summary")) < len(model.get_requests()) / 2


async def test_a_limit_named_in_an_overflow_corrects_the_window_for_the_session(start_agent, project):
    model = ScriptedModel(*make_read_replies(project, 40))
    model.server_window = 20_000
    agent = start_agent(model, contextWindow=200_000, **NO_PRUNING)
    assert await run_turn(agent, "Go.") == "done"
    assert (model.overflow_count, agent.get_context_usage().window) == (1, 20_000)
    assert get_notices(agent) == ["The server accepts only 20,000 tokens, so that is now the window."]
    await agent.close()
    assert start_agent(model, resume=agent.session.id).get_context_usage().window == 20_000


async def test_an_overflow_that_names_no_limit_ends_in_a_request_that_fits(start_agent, project):
    def overflow_when_too_long(reply):
        return lambda request: ContextOverflowError("Too long.") if count_request_tokens(request) > 20_000 else reply

    model = ScriptedModel(*map(overflow_when_too_long, make_read_replies(project, 30)), window=32_768)
    agent = start_agent(model, **NO_PRUNING)
    assert await run_turn(agent, "Go.") == "done"
    assert agent.context.checkpoints[0].cause == "overflow"


async def test_a_server_that_refuses_everything_ends_the_turn_with_its_message(start_agent):
    model = ScriptedModel()
    model.default_reply = ContextOverflowError("Too long.")
    agent = start_agent(model)
    assert await run_turn(agent, "Hello.") == "failed"
    assert get_notices(agent)[-1].startswith("Too long.")
    assert len(model.requests) <= 5


async def test_a_reply_cut_short_by_the_window_is_retried_after_a_compaction(start_agent, project):
    model = ScriptedModel(
        *make_read_replies(project, 20), AssistantMessage(text="The first half", stop="length"), "Whole.", window=32_768
    )
    agent = start_agent(model, **NO_PRUNING)
    await run_turn(agent, "Go.")
    truncated_request, _, retried_request = model.requests[-3:]
    assert retried_request.max_output_tokens > truncated_request.max_output_tokens
    assert "The first half" not in get_request_text(retried_request)
    assert get_entries(agent, AssistantMessage)[-1].text == "Whole."


async def test_a_huge_call_is_shortened_in_the_context_after_it_has_run(start_agent, project):
    model = ScriptedModel(
        make_tool_reply(make_tool_call("write", path="big.txt", content=make_text(20_000))), window=16_384
    )
    assert await run_turn(start_agent(model), "Write it.") == "done"
    assert (project / "big.txt").read_text() == make_text(20_000)
    assert model.overflow_count == 0


async def test_two_long_unanswered_messages_do_not_block_the_session(start_agent):
    model = ScriptedModel(ProviderError("Bad key."), window=16_384)
    agent = start_agent(model)
    assert await run_turn(agent, make_text(8000, "old")) == "failed"
    assert await run_turn(agent, make_text(8000, "new")) == "done"
    assert make_text(8000, "new") in get_request_text(model.requests[-1])
    assert model.overflow_count == 0


@pytest.mark.parametrize("part", ["text", "reasoning"])
async def test_a_reply_that_fills_the_window_before_its_call_does_not_block_the_session(start_agent, part):
    long = replace(make_tool_reply(make_tool_call("glob", pattern="*")), **{part: make_text(7000)})
    model = ScriptedModel(long, window=8192, replays_reasoning=True)
    assert await run_turn(start_agent(model), "Go.") == "done"


async def test_a_summary_over_its_limit_is_shortened_and_keeps_every_section(start_agent, project):
    model = ScriptedModel(*make_read_replies(project, 10), window=16_384)
    model.default_summary = f"# Long\n## Work done\n{make_text(6000)}\n## Next steps\nFix the lexer."
    agent = start_agent(model, **NO_PRUNING)
    await run_turn(agent, "Go.")
    agent.start_compaction()
    await agent.wait_until_idle()
    [checkpoint] = agent.context.checkpoints
    assert checkpoint.summary.startswith("# Long\n## Work done\nabc")
    assert checkpoint.summary.endswith("steps\nFix the lexer.")
    assert checkpoint.after < agent.get_context_usage().threshold / 2
    assert "shortened" in get_notices(agent)[-1]
    assert len(model.get_requests("summary")) == 1


async def test_a_failed_manual_compaction_does_not_suspend_automatic_ones(start_agent, project):
    model = ScriptedModel("Hi.", *make_read_replies(project, 28), window=32_768)
    agent = start_agent(model, **NO_PRUNING)
    await run_turn(agent, "Hi.")
    agent.start_compaction()
    await agent.wait_until_idle()
    assert not agent.context.checkpoints
    await run_turn(agent, "Go.")
    assert count_request_tokens(model.get_requests("summary")[1]) < agent.get_context_usage().threshold + 1500


async def test_a_threshold_below_the_prefix_still_compacts_early(start_agent, project):
    agent = start_agent(ScriptedModel(*make_read_replies(project, 6)), autoCompactWindow=500, **NO_PRUNING)
    assert await run_turn(agent, "Go.") == "done"
    assert agent.context.checkpoints


async def test_when_the_prefix_cannot_fit_a_longer_message_is_not_blamed(start_agent, project):
    (project / "AGENTS.md").write_text(make_text(15_000))
    agent = start_agent(ScriptedModel(window=16_384))
    assert await run_turn(agent, make_text(20_000)) == "failed"
    assert "AGENTS.md" in get_notices(agent)[-1]


async def test_the_main_model_writes_the_summary_that_the_summary_model_cannot(start_agent, project, monkeypatch):
    main = ScriptedModel(*make_read_replies(project, 12))
    other = ScriptedModel(name="other")
    other.default_summary = ProviderError("There is no such model.")
    models = {"main": main, "other": other}
    monkeypatch.setattr("deepctx.agent.model_manager.create_provider", lambda settings, clock: models[settings.model])
    flags = {"provider": "vllm", "model": "main", "summaryModel": "other", **NO_PRUNING}
    runtime = AgentRuntime(project, load_settings(project, flags), clock=FakeClock())
    agent = Agent(runtime, Session.create(project, runtime.clock))
    await run_turn(agent, "Go.")
    agent.start_compaction()
    await agent.wait_until_idle()
    assert other.get_requests("summary")
    assert [checkpoint.summary for checkpoint in agent.context.checkpoints] == [SUMMARY]
    assert "no such model" in get_notices(agent)[-1]
    await agent.close()
