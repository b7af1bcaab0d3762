"""A handoff through the real engine."""

import pytest

from deepctx.agent.errors import AgentBusyError
from deepctx.permissions.approval import ApprovalResponse
from deepctx.session.entries import ToolResult
from deepctx.util.errors import DeepctxError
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

SUMMARY = "# Parser tests\n## Goals\nTest it.\n## Important files\nparser.py."


async def run_handoff(agent, goal="Test the parser."):
    handoff = agent.create_handoff(goal)
    await agent.complete_handoff(handoff, await handoff.write_summary())
    await agent.wait_until_idle()


async def call_recall(agent, model, **arguments):
    model.replies.append(make_tool_reply(make_tool_call("recall", **arguments)))
    await run_turn(agent, "Look it up.")
    return get_entries(agent, ToolResult)[-1].text


async def test_the_new_session_has_the_summary_the_pins_the_mode_and_only_the_named_code(start_agent, project):
    (project / "src").mkdir()
    (project / "src/parser.py").write_text("def parse_old(): ...\n")
    (project / "old_parser.py").write_text("def unrelated(): ...\n")
    reads = [make_tool_call("read", path=path) for path in ("src/parser.py", "old_parser.py")]
    model = ScriptedModel(make_tool_reply(*reads))
    model.default_summary = SUMMARY
    agent = start_agent(model)
    await run_turn(agent, "Study the code.")
    agent.editor.pin("Use tabs.")
    agent.set_mode("plan")
    (project / "src/parser.py").write_text("def parse_new(): ...\n")
    parent_id = agent.session.id
    await run_handoff(agent)

    assert model.get_requests("summary")[0].messages[-1].text.endswith("Test the parser.")
    request = model.get_requests()[-1]
    text = get_request_text(request)
    assert request.messages[-1].text == "Test the parser."
    assert SUMMARY in text
    assert text.count("Use tabs.") == 1
    assert "def parse_new" in text
    assert not any(old_text in text for old_text in ("parse_old", "unrelated", "Study the code."))
    assert agent.context.mode == "plan"
    assert [pin.text for pin in agent.context.pins] == ["Use tabs."]
    assert (agent.session.directory / "checkpoints/001-parser-tests.md").is_file()
    with pytest.raises(DeepctxError, match=f"/resume {parent_id}"):
        agent.editor.undo_compaction()


async def test_recall_reaches_every_ancestor_as_it_was_at_the_handoff(start_agent):
    model = ScriptedModel("The port is 8123.")
    agent = start_agent(model)
    await run_turn(agent, "Which port?")
    first_session = agent.session
    answer_id = agent.context.outline.answer_ids[0]
    await run_handoff(agent)
    await run_handoff(agent)
    await run_turn(start_agent(ScriptedModel("The port is now 9000."), resume=first_session.id), "Change it.")

    assert await call_recall(agent, model, id=answer_id) == "The port is 8123."
    assert (await call_recall(agent, model, query="is port")).split("\n")[:-1] == [
        f"{answer_id} assistant: The port is 8123."
    ]


async def test_recall_says_when_the_parent_was_deleted(start_agent):
    model = ScriptedModel()
    agent = start_agent(model)
    await run_turn(agent, "Hello.")
    parent = agent.session
    await run_handoff(agent)
    parent.store.delete_session(parent.id)
    assert f"There is no session {parent.id}" in await call_recall(agent, model, id=parent.last_id)


async def test_a_refusal_reason_outlasts_the_handoff_and_a_later_compaction(start_agent, project):
    async def deny_request(request):
        return ApprovalResponse("no", "never touch prod")

    model = ScriptedModel(make_tool_reply(make_tool_call("bash", command="./deploy")))
    agent = start_agent(model, approval_handler=deny_request)
    await run_turn(agent, "Ship it.")
    model.replies.extend(make_read_replies(project, 8))
    await run_handoff(agent)
    agent.start_compaction()
    await agent.wait_until_idle()
    assert ["never touch prod" in checkpoint.carried for checkpoint in agent.context.checkpoints] == [True, True]


async def test_an_empty_session_a_running_turn_and_an_unusable_summary_start_nothing(start_agent):
    blocked_reply = BlockedReply("Done.")
    model = ScriptedModel(blocked_reply)
    model.default_summary = ""
    agent = start_agent(model)
    session = agent.session
    with pytest.raises(DeepctxError, match="nothing to hand off"):
        await run_handoff(agent)
    agent.send_message("Hello.")
    with pytest.raises(AgentBusyError):
        await run_handoff(agent)
    blocked_reply.release()
    await agent.wait_until_idle()
    with pytest.raises(DeepctxError, match="the summary was empty"):
        await run_handoff(agent)
    assert agent.session is session
