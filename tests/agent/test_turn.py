"""A turn on the real engine: steps, queued messages, failures, loop detection and limits."""

import asyncio
import os

import pytest

from deepctx.agent.agent import Agent
from deepctx.agent.events import ReplyProgress, TurnEnded
from deepctx.agent.runtime import AgentRuntime
from deepctx.providers.base import Prices, ProviderError, TextDelta
from deepctx.session.entries import AssistantMessage, Note, ToolResult, UserMessage
from deepctx.session.session import Session
from deepctx.settings.load import load_settings
from deepctx.util.clock import Clock
from deepctx.util.errors import UsageError
from tests.support.agent import (
    BlockedReply,
    ScriptedModel,
    get_entries,
    get_notices,
    get_request_text,
    make_read_replies,
    make_tool_call,
    make_tool_reply,
    run_turn,
)
from tests.support.polling import wait_until


async def test_turn_executes_calls_until_the_model_answers(start_agent, project):
    model = ScriptedModel(
        make_tool_reply(make_tool_call("write", path="a.txt", content="one\n"), make_tool_call("read", path="a.txt")),
        "All done.",
    )
    agent = start_agent(model)
    events = []
    agent.subscribe(events.append)
    assert await run_turn(agent, "Write it.") == "done"
    assert (project / "a.txt").read_text() == "one\n"
    assert model.requests[1].messages[-1].text == "one"
    assert ReplyProgress(TextDelta("All done.")) in events
    assert isinstance(events[-1], TurnEnded)


async def test_finished_turn_is_synced_to_the_device(start_agent, monkeypatch):
    synced_files = []
    agent = start_agent(ScriptedModel("All done."))
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_files.append(os.fstat(descriptor)))
    await run_turn(agent, "Hello.")
    log_status = (agent.session.directory / "log.jsonl").stat()
    assert (log_status.st_ino, log_status.st_size) in [(file.st_ino, file.st_size) for file in synced_files]


async def test_messages_sent_during_a_turn_reach_the_next_step_once_and_in_order(start_agent, project):
    blocked_reply = BlockedReply(next(make_read_replies(project, 1)))
    model = ScriptedModel(blocked_reply)
    agent = start_agent(model)
    agent.send_message("One.")
    await blocked_reply.requested.wait()
    agent.send_message("Two.")
    agent.send_message("Three.")
    assert [message.text for message in agent.queued_messages] == ["Two.", "Three."]
    blocked_reply.release()
    await agent.wait_until_idle()
    assert [message.text for message in model.requests[-1].messages[1:] if isinstance(message, UserMessage)] == [
        "One.",
        "Two.",
        "Three.",
    ]
    assert len(model.requests) == 2


async def test_failed_turn_reports_the_error_and_can_be_retried(start_agent):
    model = ScriptedModel(ProviderError("The key was refused."))
    agent = start_agent(model)
    assert await run_turn(agent, "Hello.") == "failed"
    assert get_notices(agent) == ["The key was refused."]
    assert agent.can_retry
    agent.retry_turn()
    assert await agent.wait_until_idle() == "done"
    assert [message.text for message in model.requests[-1].messages[1:]] == ["Hello."]


async def test_interrupt_keeps_the_partial_reply(start_agent):
    class StallingModel(ScriptedModel):
        async def complete(self, request, report):
            report(TextDelta("Half an ans"))
            await asyncio.Event().wait()

    agent = start_agent(StallingModel())
    agent.send_message("Hello.")
    initial_tokens = agent.get_context_usage().used
    await wait_until(lambda: agent.get_context_usage().used > initial_tokens)
    assert agent.interrupt_target == "turn"
    agent.interrupt()
    assert await agent.wait_until_idle() == "interrupted"
    assert [(reply.text, reply.stop) for reply in get_entries(agent, AssistantMessage)] == [
        ("Half an ans", "interrupted")
    ]


async def test_repeated_call_triggers_a_warning_at_five_and_stops_the_turn_at_ten(start_agent, project):
    (project / "a.txt").write_text("same")
    model = ScriptedModel()
    model.default_reply = lambda request: make_tool_reply(make_tool_call("read", path="a.txt"))
    agent = start_agent(model)
    assert await run_turn(agent, "Loop.") == "failed"
    assert ["Warning" in get_request_text(request) for request in model.requests] == [False] * 5 + [True] * 5
    assert "10 times" in get_notices(agent)[-1]


async def test_repeated_call_with_changing_results_is_allowed(start_agent):
    model = ScriptedModel(
        *[make_tool_reply(make_tool_call("bash", command="echo x >> n; wc -l < n")) for _ in range(11)]
    )
    assert await run_turn(start_agent(model), "Poll.") == "done"


async def test_repeated_call_is_detected_despite_new_saved_output_paths(start_agent):
    model = ScriptedModel(*[make_tool_reply(make_tool_call("bash", command="seq 20000")) for _ in range(5)])
    agent = start_agent(model)
    await run_turn(agent, "Loop.")
    assert [note.kind for note in get_entries(agent, Note)] == ["warning"]


async def test_results_of_one_step_share_a_quarter_of_the_window(start_agent, project):
    calls = [reply.calls[0] for reply in make_read_replies(project, 20, tokens=4500)]
    model = ScriptedModel(make_tool_reply(*calls), window=32_768)
    agent = start_agent(model)
    assert await run_turn(agent, "Read all.") == "done"
    assert 0 < sum(len(result.text) // 4 for result in get_entries(agent, ToolResult)) <= 32_768 / 4


@pytest.mark.parametrize("has_command", [False, True])
async def test_results_that_fit_together_are_whole_however_unequal(start_agent, project, has_command):
    (project / "large").write_text("a line of a large file\n" * 700)
    (project / "small").write_text("short\n")
    calls = [make_tool_call("read", path=path) for path in ["large", *["small"] * 7]]
    if has_command:
        calls.insert(1, make_tool_call("bash", command="seq 1000"))
    agent = start_agent(ScriptedModel(make_tool_reply(*calls), window=32_768))
    await run_turn(agent, "Read all.")
    results = get_entries(agent, ToolResult)
    assert [result.call_id for result in results] == [call.id for call in calls]
    assert results[0].brief == "700 lines"
    assert not any("omitted" in result.text for result in results)


async def test_step_and_cost_limits_stop_the_turn_after_its_calls_have_results(start_agent, project):
    for limits, cause in (({"max_steps": 3}, "--max-steps"), ({"max_cost": 0.04}, "--max-cost")):
        model = ScriptedModel(*make_read_replies(project, 9), prices=Prices(10, 10, 10, 10))
        agent = start_agent(model, limits=limits)
        assert await run_turn(agent, "Go.") == "failed"
        assert cause in get_notices(agent)[-1]
        assert len(get_entries(agent, ToolResult)) == len(model.requests) == 3


async def test_user_shell_command_starts_no_request_and_appears_in_the_next_one(start_agent):
    model = ScriptedModel()
    agent = start_agent(model)
    agent.run_shell_command("echo $((6 * 7))")
    await agent.wait_until_idle()
    assert not model.requests
    assert get_entries(agent, Note)[0].command == "echo $((6 * 7))"
    await run_turn(agent, "Well?")
    assert "42" in model.requests[0].messages[1].text


async def test_message_without_a_provider_is_rejected_and_persists_no_session(project):
    agent = Agent(AgentRuntime(project, load_settings(project)), Session.create(project, Clock()))
    with pytest.raises(UsageError, match="No model"):
        agent.send_message("Hello.")
    assert sum(agent.get_context_usage().categories.values()) == agent.get_context_usage().window
    assert not agent.session.is_persisted
    await agent.close()
