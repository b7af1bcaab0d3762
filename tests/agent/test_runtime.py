"""Several agents on one runtime, and the order of their events."""

import asyncio

import pytest

from deepctx.agent.agent import Agent
from deepctx.agent.errors import AgentBusyError
from deepctx.agent.events import MAIN_AGENT_ID, EntryLogged, StateChanged, TurnEnded
from deepctx.permissions.approval import ApprovalResponse
from deepctx.providers.base import Prices
from deepctx.session.entries import Message
from deepctx.session.session import Session
from tests.support.agent import (
    BlockedReply,
    ScriptedModel,
    get_notices,
    get_request_text,
    make_read_replies,
    make_tool_call,
    make_tool_reply,
    run_turn,
)

PRICES = Prices(10, 10, 10, 10)


@pytest.fixture
async def start_child():
    """Returns a factory of agents that share the runtime of `parent`."""
    children = []

    def create_child(parent, model):
        session = Session.create(parent.cwd, parent.runtime.clock)
        child = Agent(parent.runtime, session, provider=model, agent_id="child")
        children.append(child)
        return child

    yield create_child
    for child in children:
        await child.close()


async def test_agents_keep_separate_contexts_and_their_events_carry_their_id(start_agent, start_child):
    parent = start_agent(ScriptedModel("Parent answer."))
    child = start_child(parent, ScriptedModel("Child answer."))
    parent_events = []
    all_events = []
    parent.subscribe(parent_events.append)
    parent.runtime.subscribe(all_events.append)
    assert await asyncio.gather(run_turn(parent, "Parent task."), run_turn(child, "Child task.")) == ["done", "done"]
    assert "Child" not in get_request_text(parent.provider.requests[-1])
    assert "Parent" not in get_request_text(child.provider.requests[-1])
    assert parent_events == [event for event in all_events if event.agent_id == MAIN_AGENT_ID]
    assert {event.agent_id for event in all_events if isinstance(event, TurnEnded)} == {MAIN_AGENT_ID, "child"}


async def test_cost_limit_counts_other_agents_and_earlier_sessions(start_agent, start_child, project):
    parent = start_agent(ScriptedModel(*make_read_replies(project, 9), prices=PRICES), limits={"max_cost": 0.1})
    child = start_child(parent, ScriptedModel(*make_read_replies(project, 9), prices=PRICES))
    assert await run_turn(child, "Go.") == "failed"
    assert len(child.provider.requests) > 2
    await parent.open_session(Session.create(project, parent.runtime.clock))
    assert await run_turn(parent, "Go.") == "failed"
    assert "--max-cost" in get_notices(parent)[-1]
    assert len(parent.provider.requests) == 1


async def test_approvals_of_different_agents_never_overlap(start_agent, start_child):
    dialog_events = []

    async def approve_request(request):
        dialog_events.append("opened")
        await asyncio.sleep(0.05)
        dialog_events.append("closed")
        return ApprovalResponse("no")

    def make_model():
        return ScriptedModel(make_tool_reply(make_tool_call("write", path="a.txt", content="a")))

    parent = start_agent(make_model(), approval_handler=approve_request)
    child = start_child(parent, make_model())
    await asyncio.gather(run_turn(parent, "Go."), run_turn(child, "Go."))
    assert dialog_events == ["opened", "closed"] * 2


async def test_background_job_outlives_a_child_but_not_the_main_agent(start_agent, start_child):
    parent = start_agent()
    child = start_child(parent, ScriptedModel(make_tool_reply(make_tool_call("bash", command="sleep 600 &"))))
    await run_turn(child, "Go.")
    await child.close()
    assert len(list(parent.runtime.jobs)) == 1
    await parent.close()
    assert not list(parent.runtime.jobs)


async def test_event_order_of_a_turn(start_agent):
    agent = start_agent(ScriptedModel(make_tool_reply(make_tool_call("bash", command="echo hi"), text="Running.")))
    names = []

    def record_name(event):
        if isinstance(event, EntryLogged) and isinstance(event.entry, Message):
            names.append(type(event.entry).__name__)
        elif not isinstance(event, EntryLogged | StateChanged):
            names.append(type(event).__name__)

    agent.subscribe(record_name)
    await run_turn(agent, "Go.")
    first_step = ["ReplyProgress", "AssistantMessage", "ToolStarted", "ToolOutput", "ToolResult"]
    assert names == ["UserMessage", *first_step, "ReplyProgress", "AssistantMessage", "TurnEnded"]


async def test_an_undo_during_a_turn_raises_an_error_without_a_key_hint(start_agent):
    agent = start_agent(ScriptedModel(BlockedReply()))
    agent.send_message("Go.")
    with pytest.raises(AgentBusyError) as error_info:
        agent.editor.undo_compaction()
    assert "Esc" not in str(error_info.value)
