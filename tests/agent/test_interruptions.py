"""Interrupts, crashes and user actions in the middle of a step or a compaction."""

import asyncio

import pytest

from deepctx.session.entries import Compaction, Pruning, ToolResult, UserMessage
from deepctx.session.session import Session
from tests.support.agent import (
    BlockedReply,
    ScriptedModel,
    get_entries,
    get_request_text,
    make_read_replies,
    make_tool_call,
    make_tool_reply,
    run_turn,
)
from tests.support.polling import wait_until

NO_PRUNING = {"contextPruning": {"mode": "off"}}


def make_blocking_commands():
    """Return a reply with three commands. Command N appends N to `ran`, then blocks until the file `goN` exists."""
    command = "echo {0} >> ran; until [ -e go{0} ]; do sleep 0.01; done; echo finished {0}"
    return make_tool_reply(*(make_tool_call("bash", command=command.format(index)) for index in range(3)))


async def wait_for_command(project, index):
    for earlier_index in range(index):
        (project / f"go{earlier_index}").touch()
    await wait_until(lambda: (project / "ran").exists() and str(index) in (project / "ran").read_text())


@pytest.mark.parametrize("index", range(3))
async def test_interrupt_during_a_step_keeps_finished_results_and_starts_no_other_call(start_agent, project, index):
    model = ScriptedModel(*make_read_replies(project, 3), make_blocking_commands())
    agent = start_agent(model)
    agent.send_message("Go.")
    await wait_for_command(project, index)
    agent.interrupt()
    assert await agent.wait_until_idle() == "interrupted"
    results = get_entries(agent, ToolResult)[3:]
    assert ["nterrupted" in result.text for result in results] == [False] * index + [True] * (3 - index)
    agent.start_compaction()
    await agent.wait_until_idle()
    await agent.close()
    assert await run_turn(start_agent(model, resume=agent.session.id), "Go on.") == "done"
    assert (project / "ran").read_text().split() == [str(n) for n in range(index + 1)]


@pytest.mark.parametrize("caller", ["model", "user"])
async def test_an_interrupted_command_keeps_its_output_with_new_secrets_masked(start_agent, project, caller):
    (project / "hang.sh").write_text("echo TOKEN=s3cr42-new-token-value | tee .env; echo stuck; touch ran; sleep 600")
    command = "sh hang.sh"
    model = ScriptedModel()
    agent = start_agent(model)
    if caller == "model":
        model.replies.append(make_tool_reply(make_tool_call("bash", command=command)))
        agent.send_message("Go.")
    else:
        agent.run_shell_command(command)
    await wait_until((project / "ran").exists)
    agent.interrupt()
    assert await agent.wait_until_idle() == "interrupted"
    await run_turn(agent, "Where did it hang?")
    request_text = get_request_text(model.requests[-1])
    assert "stuck\n[interrupted before it finished]" in request_text
    assert "s3cr42-new-token-value" not in request_text


@pytest.mark.parametrize("index", range(3))
async def test_compaction_during_a_step_is_applied_after_the_step(start_agent, project, index):
    model = ScriptedModel(*make_read_replies(project, 6), make_blocking_commands())
    agent = start_agent(model)
    agent.send_message("Go.")
    await wait_for_command(project, index)
    agent.start_compaction()
    await wait_until(lambda: model.get_requests("summary"))
    assert not get_entries(agent, Compaction)
    for command_index in range(3):
        (project / f"go{command_index}").touch()
    assert await agent.wait_until_idle() == "done"
    assert agent.context.checkpoints
    assert [message.text.strip() for message in model.requests[-1].messages[-3:]] == [f"finished {n}" for n in range(3)]


@pytest.mark.parametrize("result_count", range(3))
async def test_calls_left_open_by_a_crash_are_marked_interrupted_and_not_executed(start_agent, project, result_count):
    model = ScriptedModel(*make_read_replies(project, 3))
    agent = start_agent(model)
    await run_turn(agent, "Go.")
    step = agent.session.append(make_blocking_commands())
    for call in step.calls[:result_count]:
        agent.session.append(ToolResult(call_id=call.id, name="bash", text="finished"))
    await agent.close()
    agent = start_agent(model, resume=agent.session.id)
    agent.start_compaction()
    await agent.wait_until_idle()
    assert await run_turn(agent, "Go on.") == "done"
    assert get_request_text(model.requests[-1]).count("Interrupted") == 3 - result_count
    assert not (project / "ran").exists()


async def start_blocked_compaction(start_agent, project):
    model = ScriptedModel("Yes.", *make_read_replies(project, 8))
    summary = BlockedReply()
    model.summaries.append(summary)
    agent = start_agent(model, **NO_PRUNING)
    await run_turn(agent, "First.")
    await run_turn(agent, "Second.")
    agent.start_compaction()
    await summary.requested.wait()
    return agent, model, summary


@pytest.mark.parametrize("cancelled", [False, True])
async def test_messages_sent_during_a_compaction_arrive_once_and_in_order(start_agent, project, cancelled):
    agent, model, summary = await start_blocked_compaction(start_agent, project)
    agent.send_message("Third.")
    agent.send_message("Fourth.")
    await asyncio.sleep(0)
    assert model.requests[-1].purpose == "summary"
    assert len(agent.queued_messages) == 2
    if cancelled:
        agent.interrupt()
    else:
        summary.release()
    assert await agent.wait_until_idle() == "done"
    assert [message.text for message in model.requests[-1].messages[-2:]] == ["Third.", "Fourth."]
    assert [request.text for request in get_entries(agent, UserMessage)] == ["First.", "Second.", "Third.", "Fourth."]
    assert bool(agent.context.checkpoints) is not cancelled


@pytest.mark.parametrize("action", ["rewind", "new", "switch", "drop", "quit"])
async def test_pending_summary_is_discarded_when_its_history_changes(start_agent, project, action):
    agent, _, summary = await start_blocked_compaction(start_agent, project)
    session_id = agent.session.id
    match action:
        case "rewind":
            agent.editor.rewind(agent.context.requests[-1].id)
        case "new":
            await agent.open_session(Session.create(project, agent.runtime.clock))
        case "switch":
            await agent.switch_model(model="other")
        case "drop":
            agent.editor.drop(agent.context.requests[-1].id)
        case "quit":
            await agent.close()
    summary.release()
    await agent.wait_until_idle()
    assert not agent.context.checkpoints
    await agent.close()
    assert not get_entries(start_agent(resume=session_id), Compaction)


async def test_rewind_crosses_a_compaction(start_agent, project):
    agent, model, summary = await start_blocked_compaction(start_agent, project)
    summary.release()
    await agent.wait_until_idle()
    agent.editor.rewind(agent.context.requests[-1].id)
    await run_turn(agent, "Another way.")
    assert [message.text for message in model.requests[-1].messages[1:]] == ["First.", "Yes.", "Another way."]


async def test_model_switch_and_message_during_a_blocking_compaction_are_kept(start_agent, project):
    model = ScriptedModel(*make_read_replies(project, 30), window=32_768)
    model.summaries.append(BlockedReply())
    agent = start_agent(model, **NO_PRUNING)
    agent.send_message("Go.")
    await wait_until(lambda: agent.compaction_status and agent.compaction_status.is_awaited)
    request_count = len(model.get_requests())
    agent.send_message("And this.")
    await agent.switch_model(model="other")
    assert await agent.wait_until_idle() == "done"
    assert model.get_requests()[request_count].messages[-1].text == "And this."
    assert len(agent.context.checkpoints) == 1
    assert not get_entries(agent, Pruning)
