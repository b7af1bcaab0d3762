"""/model, /settings, /theme, /mcp, /skills and /jobs."""

import json
import re
import sys

import pytest

from deepctx.agent.agent import Agent
from deepctx.agent.runtime import AgentRuntime
from deepctx.commands.registry import run_command
from deepctx.session.session import Session
from deepctx.settings.load import load_settings
from deepctx.util.clock import Clock
from deepctx.util.errors import UsageError
from tests.support.agent import make_agent, make_tool_call, make_tool_reply, run_turn

MCP_SERVER = """
import json, sys
info = {"name": "sums", "version": "1"}
for line in sys.stdin:
    asked = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info},
        "tools/list": {"tools": [{"name": "add", "description": "Adds.", "inputSchema": {"type": "object"}}]},
    }
    known = asked["method"] in results
    answer = {"result": results[asked["method"]]} if known else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


@pytest.fixture
async def agent(project, server, home, monkeypatch):
    """On the test server, since /model makes a new connection."""
    (home / "settings.json").write_text('{ // mine\n contextWindow: "64K" }')
    for name, value in server.build_environment().items():
        monkeypatch.setenv(name, value)
    agent = Agent(AgentRuntime(project, load_settings(project, {"allowAll": True})), Session.create(project, Clock()))
    yield agent
    await agent.close()


async def test_model_switches_name_and_effort_for_the_next_request(agent, server, execute):
    assert await execute("/model list") == "test-model"
    assert await execute("/model other-model HIGH") == (
        "Model: other-model on openai-compatible, effort high. Window: 65,536 tokens, from your settings."
    )
    await run_turn(agent, "Hello")
    assert server.requests[-1].body["model"] == "other-model"
    with pytest.raises(UsageError, match=r"Providers: .*ollama"):
        await execute("/model olama qwen")


async def test_settings_names_each_source_and_no_key(server, home, execute):
    output = await execute("/settings")
    assert re.search(rf"Source: {home / 'settings.json'}\n(  .*\n)*  contextWindow +\S+\n", output)
    assert "Source: DEEPCTX_MODEL\n  model  test-model\n" in output
    assert re.match(r"Source: default\n(  .*\n)*  preset +default\n", output)
    assert server.key not in output
    assert max(len(line) for line in output.splitlines() if line.startswith("  ")) <= 76  # the chat at 120 columns


async def test_theme_is_saved_beside_the_users_own_settings(project, home, execute):
    await execute("/theme Light")
    assert load_settings(project).settings.theme == "light" and "// mine" in (home / "settings.json").read_text()
    assert re.search(r"Source: \S+settings.json\n(  .*\n)*  theme +light\n", await execute("/settings"))


async def test_mcp_shows_state_cost_and_errors_and_turns_a_server_off(project, home):
    servers = {"sums": {"command": sys.executable, "args": ["-c", MCP_SERVER]}, "lost": {"command": "no-such-program"}}
    (home / "settings.json").write_text(json.dumps({"mcpServers": servers}))
    agent = make_agent(project)
    agent.start()
    await agent.wait_until_ready()
    failed_server, sums = (await run_command("/mcp", agent)).data["servers"]
    assert failed_server["state"] == "failed" and "no-such-program" in failed_server["error"]
    assert (sums["state"], sums["tools"]) == ("ready", 1)
    assert sums["tokens"] == pytest.approx(agent.get_context_usage().categories["mcp_tools"], abs=5)
    assert "mcp__sums__add" in (await run_command("/mcp sums", agent)).text
    assert "off" in (await run_command("/mcp off sums", agent)).text
    assert agent.get_context_usage().categories["mcp_tools"] == 0
    await agent.close()


async def test_skills_are_listed(project):
    (project / ".agents/skills/release").mkdir(parents=True)
    (project / ".agents/skills/release/SKILL.md").write_text("---\nname: release\ndescription: Cuts one.\n---\nTag it.")
    agent = make_agent(project)
    assert (await run_command("/skills", agent)).text == "release  Cuts one."
    await agent.close()


async def test_jobs_lists_and_stops_a_command_left_in_the_background(project, model):
    model.replies.append(make_tool_reply(make_tool_call("bash", command="sleep 600 &")))
    agent = make_agent(project, model)
    await run_turn(agent, "Start it")
    pid, *_, last = (await run_command("/jobs", agent)).text.split("\n")[1].split("  ")
    assert last == "sleep 600 &"
    await run_command(f"/jobs stop {pid}", agent)
    assert (await run_command("/jobs", agent)).text == "Nothing runs in the background."
    await agent.close()
