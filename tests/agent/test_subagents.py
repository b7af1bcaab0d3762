"""Sub-agents on the real engine: isolation, concurrency, permissions, failures and storage."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest

from deepctx.permissions.approval import ApprovalResponse
from deepctx.providers.base import Prices, ProviderError
from deepctx.session.entries import AssistantMessage, Compaction, SubagentStart, ToolCall, ToolResult, UserMessage
from tests.support.agent import (
    BlockedReply,
    count_request_tokens,
    get_entries,
    get_request_text,
    make_read_replies,
    make_text,
    make_tool_call,
    make_tool_reply,
    run_turn,
)
from tests.support.polling import wait_until
from tests.support.sandbox import require_sandbox
from tests.support.subagents import DelegatingModel, get_subagent_entries, make_task_reply

MCP_SERVER_SCRIPT = Path(__file__).parents[1] / "mcp/mcp_server.py"


def get_results(agent):
    return get_entries(agent, ToolResult)


def make_write_reply(path):
    return make_tool_reply(make_tool_call("write", path=path, content="new\n"))


def write_agent_file(project, tools):
    path = project / ".claude/agents/narrow.md"
    path.parent.mkdir(parents=True)
    path.write_text(f"---\ndescription: d\ntools: {tools}\n---\n")


async def test_only_the_report_enters_the_main_context(start_agent, project):
    (project / "AGENTS.md").write_text("Use tabs.")
    (project / "a.py").write_text("marker_in_file = 1\n")
    model = DelegatingModel(
        make_task_reply("find it"),
        scripts={"find it": [make_tool_reply(make_tool_call("read", path="a.py")), "It is in a.py:1."]},
    )
    agent = start_agent(model)
    agent.editor.pin("Never touch prod.")
    assert await run_turn(agent, "main_only_request") == "done"

    (start,) = get_entries(agent, SubagentStart)
    (result,) = get_results(agent)
    assert result.text == f"It is in a.py:1.\n[transcript: recall with session {start.session}]"
    assert "marker_in_file" not in get_request_text(model.get_requests()[-1])
    request = model.get_requests("subagent")[-1]
    text = get_request_text(request)
    assert all(expected in text for expected in ("Use tabs.", "Never touch prod.", "marker_in_file"))
    assert "main_only_request" not in text
    assert not {"task", "ask", "write", "edit"} & {tool.name for tool in request.tools}
    assert [info.id for info in agent.session.store.list_sessions(None)] == [agent.session.id]

    model.replies.append(make_tool_reply(make_tool_call("recall", session=start.session, query="marker_in_file")))
    await run_turn(agent, "quote it")
    assert "marker_in_file = 1" in get_results(agent)[-1].text


async def test_four_run_at_once_and_the_fifth_waits(start_agent):
    replies = {f"job {number}": BlockedReply(f"report {number}") for number in range(5)}
    model = DelegatingModel(make_task_reply(*replies), scripts={name: [reply] for name, reply in replies.items()})
    agent = start_agent(model)
    agent.send_message("go")
    await wait_until(lambda: len(model.get_requests("subagent")) == 4)
    running = agent.subagents.list_running()
    assert len(running) == 4
    assert all(0 < status.used_tokens < status.window for status in running)
    replies[running[2].title].release()
    await wait_until(lambda: len(model.get_requests("subagent")) == 5)
    for reply in replies.values():
        reply.release()
    assert await agent.wait_until_idle() == "done"
    assert [result.text.splitlines()[0] for result in get_results(agent)] == [f"report {n}" for n in range(5)]
    assert agent.subagents.list_running() == []


async def test_four_that_each_read_100k_tokens_compact_and_the_main_context_grows_by_their_reports(
    start_agent, project
):
    scripts = {f"audit {number}": [*make_read_replies(project, 25, tokens=4000), "All clear."] for number in range(4)}
    model = DelegatingModel(make_task_reply(*scripts), scripts=scripts, window=32_000)
    agent = start_agent(model, contextPruning={"mode": "off"})
    assert await run_turn(agent, "go") == "done"
    for start in get_entries(agent, SubagentStart):
        assert get_subagent_entries(agent, start, Compaction)
        assert sum(len(result.text) for result in get_subagent_entries(agent, start, ToolResult)) > 4 * 100_000
    first_request, last_request = model.get_requests()
    assert count_request_tokens(last_request) - count_request_tokens(first_request) < 200
    assert [result.failed for result in get_results(agent)] == [False] * 4
    assert agent.context.checkpoints == []


async def test_an_interrupt_stops_all_at_once_and_their_commands(start_agent, project):
    scripts = {
        f"job {number}": [make_tool_reply(make_tool_call("bash", command=f"echo $$ > {number}.pid; exec sleep 60"))]
        for number in range(5)
    }
    model = DelegatingModel(make_task_reply(*scripts, agent="general"), scripts=scripts)
    agent = start_agent(model)
    agent.send_message("go")
    await wait_until(lambda: len([path for path in project.glob("*.pid") if path.read_text()]) == 4)
    agent.interrupt()
    assert await agent.wait_until_idle() == "interrupted"

    for path in project.glob("*.pid"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(path.read_text()), 0)
    assert [result.is_interrupted for result in get_results(agent)] == [True] * 5
    starts = get_entries(agent, SubagentStart)
    assert len(starts) == 4
    for start in starts:
        assert [result.is_interrupted for result in get_subagent_entries(agent, start, ToolResult)] == [True]
    assert await run_turn(agent, "continue") == "done"


async def test_a_provider_error_or_an_overflow_in_one_leaves_the_others(start_agent, project):
    def lower_server_window(request):
        model.server_window = 12_000
        return make_tool_reply(make_tool_call("glob", pattern="*"))

    scripts = {
        "fails": [make_tool_reply(make_tool_call("glob", pattern="*"), text="So far."), ProviderError("HTTP 400")],
        "overflows": [*make_read_replies(project, 4, tokens=4000), lower_server_window, "Recovered."],
        "is silent": [AssistantMessage(text="")],
        "works": ["Fine."],
    }
    model = DelegatingModel(make_task_reply(*scripts), scripts=scripts)
    agent = start_agent(model, contextPruning={"mode": "off"})
    assert await run_turn(agent, "go") == "done"
    assert model.overflow_count >= 1
    assert [(result.failed, result.text.rpartition("\n")[0]) for result in get_results(agent)] == [
        (True, "The sub-agent stopped before it finished. HTTP 400\nSo far."),
        (False, "Recovered."),
        (True, "The sub-agent finished without a report."),
        (False, "Fine."),
    ]


async def test_the_cost_limit_stops_running_and_waiting_subagents(start_agent):
    scripts = {
        f"job {number}": [make_tool_reply(make_tool_call("glob", pattern=f"*{step}")) for step in range(50)]
        for number in range(5)
    }
    prices = Prices(input=100, output=100, cache_read=100, cache_write=100)
    model = DelegatingModel(make_task_reply(*scripts), scripts=scripts, prices=prices)
    agent = start_agent(model, limits={"max_cost": 1.5})
    assert await run_turn(agent, "go") == "failed"
    assert all("--max-cost" in result.text for result in get_results(agent))
    assert len(get_results(agent)) == 5
    assert len(get_entries(agent, SubagentStart)) == 4
    assert len(model.get_requests()) == 1
    usage = agent.context.usage
    assert usage.cost == pytest.approx(agent.runtime.total_cost)
    assert 1.5 <= usage.cost < 2.2
    assert usage.models["scripted"].subagent_requests == len(model.get_requests("subagent"))


@pytest.mark.parametrize(
    "call",
    [
        make_tool_call("write", path="new.txt", content="x"),
        make_tool_call("bash", command="touch new.txt"),
        make_tool_call("task", prompt="nested", agent="general"),
    ],
)
async def test_explore_changes_nothing_even_if_all_is_allowed(start_agent, project, call):
    agent = start_agent(DelegatingModel(make_task_reply("look"), scripts={"look": [make_tool_reply(call)]}))
    await run_turn(agent, "go")
    (start,) = get_entries(agent, SubagentStart)
    assert [result.failed for result in get_subagent_entries(agent, start, ToolResult)] == [True]
    assert not (project / "new.txt").exists()


@pytest.mark.parametrize("restriction", ["plan mode", "deny rule"])
async def test_a_restriction_of_the_parent_applies_to_a_running_subagent(start_agent, project, restriction):
    second_write = BlockedReply(make_write_reply("second.txt"))
    scripts = {"change": [make_write_reply("first.txt"), second_write]}
    agent = start_agent(DelegatingModel(make_task_reply("change", agent="general-purpose"), scripts=scripts))
    agent.send_message("go")
    await second_write.requested.wait()
    if restriction == "plan mode":
        agent.set_mode("plan")
    else:
        await agent.reload_settings({"permissions": {"deny": ["write(second.txt)"]}})
    second_write.release()
    await agent.wait_until_idle()
    assert (project / "first.txt").exists()
    assert not (project / "second.txt").exists()
    assert "[edited: first.txt]" in get_results(agent)[0].text


@pytest.mark.parametrize(
    ("call", "is_allowed"),
    [
        (make_tool_call("bash", command="touch docs/a && sort src.txt"), True),
        (make_tool_call("bash", command="touch a", workdir="docs"), True),
        (make_tool_call("bash", command="cat src.txt"), False),
        (make_tool_call("bash", command="touch docs/a; rm src.txt"), False),
        (make_tool_call("bash", command="touch $(rm src.txt)"), False),
        (make_tool_call("bash", command="sort src.txt > src.txt"), False),
        (make_tool_call("bash", command="sort -o src.txt /dev/null"), False),
        (make_tool_call("write", path="docs/new.md", content="x"), True),
        (make_tool_call("write", path="new.md", content="x"), False),
        (make_tool_call("write", path="docs/../new.md", content="x"), False),
        (make_tool_call("read", path="docs"), True),
        (make_tool_call("read", path="src.txt"), False),
    ],
)
async def test_argument_patterns_bound_a_subagent_even_if_all_is_allowed(start_agent, project, call, is_allowed):
    write_agent_file(project, "Bash(touch:*), Bash(sort *), Write(docs/**), Read(./docs)")
    (project / "docs").mkdir()
    (project / "src.txt").write_text("source\n")
    model = DelegatingModel(make_task_reply("work", agent="narrow"), scripts={"work": [make_tool_reply(call)]})
    agent = start_agent(model)
    await run_turn(agent, "go")
    (start,) = get_entries(agent, SubagentStart)
    (result,) = get_subagent_entries(agent, start, ToolResult)
    assert result.failed is not is_allowed
    assert ("definition allows only" in result.text) is not is_allowed
    assert (project / "src.txt").read_text() == "source\n"


async def test_an_argument_pattern_grants_no_permission(start_agent, project):
    async def deny_request(request):
        return ApprovalResponse("no")

    write_agent_file(project, "Bash(touch:*)")
    reply = make_tool_reply(make_tool_call("bash", command="touch new.txt"))
    model = DelegatingModel(make_task_reply("work", agent="narrow"), scripts={"work": [reply]})
    await run_turn(start_agent(model, approval_handler=deny_request), "go")
    assert "shell(touch:*)" in model.get_requests("subagent")[0].system
    assert not (project / "new.txt").exists()


async def test_a_report_names_the_files_that_its_own_commands_changed(start_agent, project):
    (project / "old.txt").write_text("old\n")
    command = make_tool_reply(make_tool_call("bash", command="mv old.txt new.txt"))
    scripts = {"move": [command, "Moved."], "idle": ["Nothing to do."]}
    parent_command = make_tool_reply(make_tool_call("bash", command="touch parent.txt"))
    agent = start_agent(DelegatingModel(parent_command, make_task_reply(*scripts, agent="general"), scripts=scripts))
    await run_turn(agent, "go")
    reports = [result.text.rpartition("\n")[0] for result in get_results(agent)[1:]]
    assert reports == ["Moved.\n[changed during its commands: new.txt, old.txt]", "Nothing to do."]


async def test_approvals_name_the_subagent_and_one_rule_covers_those_that_wait(start_agent, project):
    requests = []

    async def approve_for_session(request):
        requests.append(request)
        await wait_until(lambda: all(status.step_count for status in agent.subagents.list_running()))
        await asyncio.sleep(0.05)
        return ApprovalResponse("session")

    scripts = {name: [make_write_reply(name)] for name in ("a.txt", "b.txt", "c.txt")}
    model = DelegatingModel(make_task_reply(*scripts, agent="general"), scripts=scripts)
    agent = start_agent(model, approval_handler=approve_for_session)
    await run_turn(agent, "go")
    (request,) = requests
    assert request.agent_name == f"general: {request.detail}"
    assert all((project / name).exists() for name in scripts)


async def test_the_reason_for_a_refusal_reaches_the_parent(start_agent):
    async def deny_request(request):
        return ApprovalResponse("no", reason="never touch prod")

    model = DelegatingModel(make_task_reply("change", agent="general"), scripts={"change": [make_write_reply("prod")]})
    agent = start_agent(model, approval_handler=deny_request)
    await run_turn(agent, "go")
    assert "never touch prod" in get_results(agent)[0].text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"prompt": " "}, "prompt is empty"),
        ({"prompt": "x", "agent": "nobody"}, "Unknown agent nobody. Available agents: explore, general."),
    ],
)
async def test_bad_arguments_start_nothing(start_agent, arguments, expected):
    agent = start_agent(DelegatingModel(make_tool_reply(make_tool_call("task", **arguments)), scripts={}))
    await run_turn(agent, "go")
    assert expected in get_results(agent)[0].text
    assert get_entries(agent, SubagentStart) == []


async def test_a_subagent_reads_its_parents_saved_output_without_approval(start_agent, project):
    approvals = []

    async def approve_request(request):
        approvals.append(request.detail)
        return ApprovalResponse("once")

    def read_saved_output(request):
        path = re.search(r"/\S+/outputs/[\w.-]*\w", get_results(agent)[0].text)[0]
        return make_tool_reply(make_tool_call("read", path=path))

    command = make_tool_reply(make_tool_call("bash", command="awk 'BEGIN { for (i = 0; i < 20000; i++) print i }'"))
    model = DelegatingModel(command, make_task_reply("study"), scripts={"study": [read_saved_output]})
    agent = start_agent(model, approval_handler=approve_request)
    await run_turn(agent, "go")
    (start,) = get_entries(agent, SubagentStart)
    assert [result.failed for result in get_subagent_entries(agent, start, ToolResult)] == [False]
    assert not any("outputs" in detail for detail in approvals)


async def test_a_report_larger_than_the_step_budget_is_shortened(start_agent):
    model = DelegatingModel(make_task_reply("talk"), scripts={"talk": [make_text(14_000)]}, window=32_000)
    agent = start_agent(model)
    assert await run_turn(agent, "go") == "done"
    (result,) = get_results(agent)
    assert len(result.text) < 4 * 14_000
    assert "[transcript: " in result.text


async def test_a_fork_keeps_the_transcripts_when_the_parent_is_deleted(start_agent):
    agent = start_agent(DelegatingModel(make_task_reply("look"), scripts={"look": ["Seen."]}))
    await run_turn(agent, "go")
    parent = agent.session
    await agent.open_session(parent.fork())
    parent.store.delete_session(parent.id)
    assert not parent.directory.exists()
    (start,) = get_entries(agent, SubagentStart)
    assert [message.text for message in get_subagent_entries(agent, start, UserMessage)] == ["look"]


async def test_a_subagent_reaches_only_the_mcp_tools_of_its_definition(start_agent, project, home):
    write_agent_file(project, "mcp__s__echo")
    server = {"command": sys.executable, "args": [str(MCP_SERVER_SCRIPT), "200"], "timeout": 90}
    calls = [
        make_tool_call("mcp__s__echo", text="hi"),
        make_tool_call("mcp__s__a_b_c", text="hi"),
        ToolCall("indirect", "mcp_call", '{"name": "mcp__s__a_b_c", "arguments": {"text": "hi"}}'),
    ]
    model = DelegatingModel(make_task_reply("call", agent="narrow"), scripts={"call": [make_tool_reply(*calls)]})
    (home / "settings.json").write_text(json.dumps({"mcpServers": {"s": server}}))
    agent = start_agent(model)
    agent.start(is_headless=True)
    await run_turn(agent, "go")
    assert [tool.name for tool in model.get_requests("subagent")[0].tools] == ["recall", "mcp__s__echo"]
    (start,) = get_entries(agent, SubagentStart)
    assert [result.failed for result in get_subagent_entries(agent, start, ToolResult)] == [False, True, True]


async def test_a_subagent_in_auto_mode_runs_commands_in_the_sandbox_without_approval(start_agent, project):
    require_sandbox()
    approval_requests = []

    async def refuse_request(request):
        approval_requests.append(request)
        return ApprovalResponse("no")

    outside = project.parent / "outside.txt"
    outside.write_text("original")
    command = f"sh -c 'echo new > inside.txt; echo new > {outside}'"
    replies = [
        make_tool_reply(make_tool_call("bash", command=command)),
        make_tool_reply(make_tool_call("bash", command=command, sandbox=False)),
    ]
    model = DelegatingModel(make_task_reply("build", agent="general"), scripts={"build": replies})
    agent = start_agent(model, approval_handler=refuse_request)
    agent.set_mode("auto")
    await run_turn(agent, "go")

    assert "The mode is now auto" in get_request_text(model.get_requests("subagent")[0])
    assert (project / "inside.txt").read_text() == "new\n"
    assert outside.read_text() == "original"
    assert [bool(request.agent_name) for request in approval_requests] == [True]
    assert agent.context.turn_changed_paths == ["inside.txt"]
