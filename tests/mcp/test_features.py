"""Roots, elicitation, prompts, resources and instructions, from the connection to `-p` and the screen."""

import json
import sys
from pathlib import Path

import pytest
from mcp import types

from deepctx.mcp.content import convert_tool_result
from deepctx.settings.schema import McpServer
from deepctx.tui.dialogs.interruption import InterruptingDialog
from tests.support.cli import parse_events, run_cli
from tests.support.polling import wait_until
from tests.support.screen import open_screen
from tests.support.server import Reply

SERVER_SCRIPT = str(Path(__file__).with_name("feature_server.py"))
SERVER_FIELDS = {"command": sys.executable, "args": [SERVER_SCRIPT, "modern"], "timeout": 90}


@pytest.fixture
def user_server(home):
    (home / "settings.json").write_text(json.dumps({"mcpServers": {"s": SERVER_FIELDS}}))


@pytest.mark.parametrize("protocol", ["modern", "legacy"])
async def test_roots_elicitation_and_tool_changes_work_on_both_protocols(create_harness, project, protocol):
    config = McpServer(command=sys.executable, args=(SERVER_SCRIPT, protocol), timeout=90)
    harness = create_harness(mcp_servers={"s": config}, allow_all=True)
    answers = ["Answer", "0", "41", "Leave it empty", "Send"]

    async def answer_question(question):
        return answers.pop(0)

    harness.questions.connect(answer_question)
    notices = []
    harness.mcp.start(lambda: None, notices.append)
    await harness.mcp.wait_until_ready()
    assert notices == []
    assert json.loads((await harness.call_tool("mcp__s__roots")).text)["roots"][0]["uri"] == project.as_uri()
    assert json.loads((await harness.call_tool("mcp__s__form")).text) == {"action": "accept", "content": {"age": 41}}
    await harness.call_tool("mcp__s__add_tool")
    await wait_until(lambda: harness.mcp.find_tool("mcp__s__added"))

    harness.mcp.set_context_window(256)
    assert harness.mcp.list_instructions(harness.mcp.list_specs()) == ()
    assert "Call roots first." in (await harness.call_tool("mcp_search", query="roots")).text


async def test_server_with_a_directory_argument_gets_no_roots(create_harness, project):
    config = McpServer(command=sys.executable, args=(SERVER_SCRIPT, "modern", str(project)), timeout=90)
    harness = create_harness(mcp_servers={"s": config}, allow_all=True)
    harness.mcp.start(lambda: None)
    await harness.mcp.wait_until_ready()
    result = await harness.call_tool("mcp__s__roots")
    assert result.failed
    assert "roots" in result.text.lower()


@pytest.mark.parametrize(
    ("texts", "structured", "expected"),
    [
        (["Found 1 row"], {"rows": [7]}, 'Found 1 row\n{"rows":[7]}'),
        ([], {"rows": []}, '{"rows":[]}'),
        (['{ "a": 1, "b": 2 }'], {"b": 2, "a": 1}, '{ "a": 1, "b": 2 }'),
        (["text"], {"result": "text"}, "text"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
    ],
)
def test_structured_content_is_shown_unless_the_text_repeats_it(texts, structured, expected):
    content = [types.TextContent(text=text) for text in texts]
    assert convert_tool_result(types.CallToolResult(content=content, structured_content=structured)).text == expected


def test_headless_attaches_a_resource_sends_instructions_as_data_and_declines_a_form(server, project, user_server):
    server.queue_replies(Reply(calls=[("mcp__s__form", {})]), "Done.")
    process = run_cli("--allow-tool", "s", "-p", "See @s:note://plan.md.", env=server.build_environment())
    assert (process.returncode, process.stdout) == (0, "Done.\n")
    assert "Not attached" not in process.stderr
    texts = [message.text for message in server.requests[-1].messages]
    assert any('<data file="s:note://plan.md">\nShip on Friday.' in text for text in texts)
    assert json.loads(texts[-1]) == {"action": "decline"}
    block = server.requests[-1].system.rpartition("\n\n")[2]
    assert block.startswith("<data-")
    assert 'mcp_server="s">\nCall roots first.' in block


def test_headless_prompt_takes_arguments_and_attaches_no_local_file(server, project, user_server):
    (project / "private.txt").write_text("local content")
    server.queue_replies("Done.")
    arguments = ("--output-format", "json", "-p", "/s:review a.py error handling")
    process = run_cli(*arguments, env=server.build_environment())
    assert process.returncode == 0
    assert parse_events(process.stdout)[0]["type"] == "session"
    text = server.requests[0].messages[-1].text
    assert 'Review {"file": "a.py", "focus": "error handling"}' in text
    assert "Use tabs." in text
    assert "local content" not in text


@pytest.mark.parametrize(
    ("options", "prompt", "expected"),
    [
        ((), "/mcp__s__review", "Missing argument: file. The prompt takes: FILE [FOCUS]"),
        ((), "See @s:note://other", "Cannot attach s:note://other: The server answered with an error: Unknown"),
        (("--deny-tool", "s"), "See @s:note://plan.md", "A deny rule covers it"),
    ],
)
def test_headless_sends_nothing_if_a_prompt_or_resource_fails(server, project, user_server, options, prompt, expected):
    process = run_cli(*options, "-p", prompt, env=server.build_environment())
    assert process.returncode != 0
    assert expected in process.stderr
    assert server.requests == []


def test_sdk_is_not_imported_without_a_server(server, project):
    server.queue_replies("Done.")
    process = run_cli("-p", "See @s:note://a", env=server.build_environment() | {"PYTHONVERBOSE": "1"})
    assert "import 'deepctx.mcp.manager'" in process.stderr
    assert "import 'mcp" not in process.stderr


async def test_screen_offers_trust_again_then_completes_and_asks_for_the_server(server, project, monkeypatch):
    monkeypatch.setattr(InterruptingDialog, "ENTER_GUARD_SECONDS", 0)
    for name, value in server.build_environment().items():
        monkeypatch.setenv(name, value)
    (project / ".vscode").mkdir()
    (project / ".vscode/mcp.json").write_text(json.dumps({"servers": {"s": SERVER_FIELDS}}))
    async with open_screen() as screen:
        await screen.wait_for_text("Trust this project?")
        await screen.press("escape")
        await screen.wait_for_dialog(None)
        assert screen.agent.runtime.mcp.servers == []
        await screen.submit_text("/mcp")
        await screen.wait_for_text("Trust this project?")
        await screen.press("y", "enter")
        await screen.wait_for_dialog(None)
        await wait_until(screen.agent.runtime.mcp.list_resource_names)
        [instruction] = screen.agent.context.prefix.server_instructions
        assert instruction.path == "s"

        await screen.press(*"@s:no")
        await screen.wait_for_text("s:note://plan.md")
        await screen.press("tab")
        assert screen.draft == "@s:note://plan.md "
        server.queue_replies("First.", Reply(calls=[("mcp__s__form", {})]), "Second.")
        await screen.press("enter")
        await screen.wait_for_text("First.")
        assert "Ship on Friday." in server.requests[-1].messages[-1].text

        await screen.submit_text("/s:review a.py")
        await screen.wait_for_text("Yes, once")
        await screen.press("y", "enter")
        await screen.wait_for_text("The MCP server s asks", "Who are you?")
        await screen.press("escape")
        await screen.wait_for_text("Second.")
        assert json.loads(server.requests[-1].messages[-1].text) == {"action": "cancel"}
