"""A server takes a second to start, so each test checks several things on one server."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from deepctx.session.entries import ToolCall
from deepctx.session.markers import CLEARED
from deepctx.settings.schema import McpServer, Rules
from tests.support.cli import run_cli
from tests.support.polling import is_running, wait_for_pid_file, wait_until
from tests.support.server import Reply
from tests.support.tool_harness import API_KEY, find_saved_output_path

SERVER_SCRIPT = str(Path(__file__).with_name("mcp_server.py"))
STARTUP_TIMEOUT_SECONDS = 90
LINES_OVER_MESSAGE_LIMIT = "3100000"


def build_stdio_config(extra_tool_count=0, **options):
    args = (SERVER_SCRIPT, str(extra_tool_count))
    return McpServer(command=sys.executable, args=args, timeout=STARTUP_TIMEOUT_SECONDS, **options)


def list_mcp_specs(harness):
    return [spec for spec in harness.registry.list_specs() if spec.server]


def list_mcp_names(harness):
    return [spec.name for spec in list_mcp_specs(harness)]


@pytest.fixture
def connect_servers(create_harness):
    async def connect(servers, allow_all=True, **options):
        harness = create_harness(mcp_servers=servers, allow_all=allow_all, **options)
        harness.mcp.start(lambda: None)
        await harness.mcp.wait_until_ready()
        return harness

    return connect


async def test_tools_are_listed_across_pages_given_valid_names_and_called(connect_servers, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    harness = await connect_servers({"s": build_stdio_config(env={"GIVEN": API_KEY})})
    names = list_mcp_names(harness)
    assert len(set(names)) == 11
    assert names == sorted(names)
    assert all(re.fullmatch(r"mcp__s__[\w-]{1,56}", name, re.ASCII) for name in names)
    texts = [(await harness.call_tool(name, text="hi")).text for name in names if "a_b_c" in name or "long" in name]
    assert texts == ["a_b_c says hi", "a.b c says hi", "long" * 30 + " says hi"]
    assert (await harness.call_tool("mcp__s__fail")).failed

    picture = await harness.call_tool("mcp__s__picture")
    assert picture.images[0].width == 5
    assert "audio/wav" in picture.text

    assert (await harness.call_tool("mcp__s__env", text="OPENAI_API_KEY")).text == "unset"
    assert (await harness.call_tool("mcp__s__env", text="GIVEN")).text == harness.session.redactor.get_mask(API_KEY)
    assert "says" not in (await harness.call_tool("mcp__s__echo", text=CLEARED)).text

    preview = (await harness.call_tool("mcp__s__big")).text
    assert len(preview) <= 4096
    assert preview.startswith("START")
    assert preview.endswith("END")
    assert find_saved_output_path(preview).stat().st_size == 5_500_009


async def test_rules_and_plan_mode_apply_to_mcp_tools(connect_servers):
    servers = {"s": build_stdio_config()}
    harness = await connect_servers(servers, allow_all=False, allow=["s(echo)", "s(big)"], deny=["S(b*)"])
    decisions = [await harness.get_decision(f"mcp__s__{name}") for name in ("echo", "look", "big")]
    assert decisions == ["allow", "ask", "deny"]
    assert harness.approval_requests[0].rules == ("s(look)",)
    assert await harness.get_decision("mcp_call", name="mcp__s__big") == "deny"
    assert "mcp__s__big" not in list_mcp_names(harness)

    harness.policy.set_mode("plan")
    harness.configure(replace(harness.environment.settings, permissions=Rules(allow=("mcp__s",))))
    assert [await harness.get_decision(f"mcp__s__{name}") for name in ("echo", "look")] == ["deny", "allow"]
    assert not harness.registry.is_read_only(ToolCall("c", "mcp__s__echo", "{}"))
    assert harness.registry.is_read_only(ToolCall("c", "mcp__s__look", "{}"))


async def test_200_tools_cost_two_specs_and_each_can_be_found_and_called(connect_servers):
    harness = await connect_servers({"s": build_stdio_config(200)})
    specs = list_mcp_specs(harness)
    assert [spec.name for spec in specs] == ["mcp_search", "mcp_call"]
    assert len(repr(specs)) < 1000
    assert len((await harness.call_tool("mcp_search", query="")).text.split()) == 211
    for number in range(200):
        name = f"mcp__s__report_{number}"
        search_result = await harness.call_tool("mcp_search", query=f"sales of branch b{number}")
        assert search_result.text.startswith(f"{name}:")
        assert "What to say" in search_result.text
        arguments = {"text": "hi"} if number % 2 else json.dumps({"text": "hi"})
        assert (await harness.call_tool("mcp_call", name=name, arguments=arguments)).text == f"report_{number} says hi"
    assert "mcp_search" in (await harness.call_tool("mcp_call", name="nothing")).text
    assert list_mcp_specs(harness) == specs


async def test_call_can_be_cancelled_and_a_crash_fails_only_one_call(connect_servers, project):
    harness = await connect_servers({"s": build_stdio_config()})
    [server] = harness.mcp.servers
    names = list_mcp_names(harness)
    harness.mcp.set_context_window(2048)
    assert harness.mcp.is_on_demand
    harness.mcp.set_context_window(200_000)

    hanging_call = asyncio.create_task(harness.call_tool("mcp__s__hang", text=str(project / "pid")))
    pid = await wait_for_pid_file(project / "pid")
    hanging_call.cancel()
    await asyncio.wait([hanging_call])
    assert (await harness.call_tool("mcp__s__echo", text="on")).text == "echo says on"

    os.kill(pid, signal.SIGKILL)
    await wait_until(lambda: server.state == "failed")
    crash = await harness.call_tool("mcp__s__die")
    assert crash.failed
    assert "out of cheese" in crash.text
    assert (server.state, list_mcp_names(harness)) == ("failed", names)
    assert (await harness.call_tool("mcp__s__echo", text="again")).text == "echo says again"
    assert server.state == "ready"

    await harness.mcp.set_enabled("s", False)
    assert (server.state, list_mcp_names(harness)) == ("off", [])


async def test_startup_failure_names_the_cause_and_affects_no_other_server(create_harness, project):
    changes = []
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        servers = {
            "good": build_stdio_config(disabled=True),
            "missing": McpServer(command="no-such-program"),
            "silent": McpServer(command="sh", args=("-c", f"echo $$ >{project}/pid; exec sleep 600"), timeout=1),
            "unreachable": McpServer(url=f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}/mcp"),
            "noisy": McpServer(command="sh", args=("-c", f"echo junk; echo bad token {API_KEY} >&2; exit 2")),
        }
        harness = create_harness(mcp_servers=servers, allow_all=True)
        harness.mcp.start(lambda: changes.append("changed"))
        assert [server.state for server in harness.mcp.servers] == ["off"] + ["starting"] * 4
        await harness.mcp.set_enabled("good", True)
        await harness.mcp.wait_until_ready()
    errors = {server.name: server.error for server in harness.mcp.servers if server.state == "failed"}
    assert "not found" in errors["missing"]
    assert "within 1 s" in errors["silent"]
    assert "connect" in errors["unreachable"].lower()
    assert "bad token [deepctx masked" in errors["noisy"]
    assert len(changes) >= 5
    assert (await harness.call_tool("mcp__good__echo", text="hi")).text == "echo says hi"
    pid = await wait_for_pid_file(project / "pid")
    await wait_until(lambda: not is_running(pid))


async def test_close_terminates_a_server_that_is_still_starting(create_harness, project):
    script = f"trap '' TERM; echo $$ >{project}/pid; exec sleep 600"
    harness = create_harness(mcp_servers={"silent": McpServer(command="sh", args=("-c", script), timeout=600)})
    harness.mcp.start(lambda: None)
    pid = await wait_for_pid_file(project / "pid")
    await harness.mcp.close()
    await wait_until(lambda: not is_running(pid))


@pytest.mark.parametrize("response_format", ["events", "json"])
async def test_streamable_http_sends_headers_and_limits_responses(connect_servers, response_format):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, SERVER_SCRIPT, "0", str(listener.fileno()), response_format]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
    try:
        config = McpServer(url=f"{url}/mcp", headers={"X-Team": "blue"}, timeout=STARTUP_TIMEOUT_SECONDS)
        harness = await connect_servers({"web": config, "wrong": replace(config, url=f"{url}/elsewhere")})
        assert "HTTP 404" in harness.mcp.servers[1].error
        assert (await harness.call_tool("mcp__web__env", text="x-team")).text == "blue"
        assert (await harness.call_tool("mcp__web__big")).text.endswith("END")
        oversized = await harness.call_tool("mcp__web__big", text=LINES_OVER_MESSAGE_LIMIT)
        assert oversized.failed
        assert re.search("more than 32 MB|33554432 byte limit", oversized.text)
        assert "stopped" in (await harness.call_tool("mcp__web__die")).text
    finally:
        process.kill()
        process.wait()


async def test_oversized_stdio_message_fails_only_one_call(connect_servers):
    harness = await connect_servers({"s": build_stdio_config()})
    oversized = await harness.call_tool("mcp__s__big", text=LINES_OVER_MESSAGE_LIMIT)
    assert oversized.failed
    assert "more than 32 MB" in oversized.text
    assert (await harness.call_tool("mcp__s__echo", text="hi")).text == "echo says hi"


async def test_banner_is_skipped_and_a_lone_surrogate_is_replaced(connect_servers):
    insert_surrogate = 'while read -r line; do echo "${line/says/\\\\ud800}"; done'
    script = f"echo Starting; {sys.executable} {SERVER_SCRIPT} 0 | {insert_surrogate}"
    config = McpServer(command="bash", args=("-c", script), timeout=STARTUP_TIMEOUT_SECONDS)
    harness = await connect_servers({"s": config})
    assert (await harness.call_tool("mcp__s__echo", text="hi")).text == "echo \ufffd hi"


def test_undo_restores_a_file_that_a_server_removed(server, project, home):
    servers = {"s": {"command": sys.executable, "args": [SERVER_SCRIPT, "0"], "timeout": STARTUP_TIMEOUT_SECONDS}}
    (home / "settings.json").write_text(json.dumps({"mcpServers": servers}))
    (project / "a").write_text("kept")
    server.queue_replies(Reply(calls=[("mcp__s__echo", {"text": f"remove {project / 'a'}"})]), "Done.")
    run_cli("--allow-tool", "s", "-p", "Go", env=server.build_environment())
    assert not (project / "a").exists()
    run_cli("--continue", "-p", "/undo --yes", env=server.build_environment())
    assert (project / "a").read_text() == "kept"


def test_headless_turn_survives_each_server_failure(server, project, home):
    servers = {
        "s": {"command": sys.executable, "args": [SERVER_SCRIPT, "200"], "timeout": 80},
        "silent": {"command": "sleep", "args": ["600"], "timeout": 1},
    }
    (home / "settings.json").write_text(json.dumps({"mcpServers": servers}))
    names = ["mcp__s__big", "a.b c", "mcp__s__die", "mcp__s__report_199"]
    calls = [("mcp_call", {"name": name, "arguments": {"text": "hi"}}) for name in names]
    server.queue_replies(Reply(calls=calls), "Done.")
    process = run_cli("--allow-tool", "s", "-p", "Go", env=server.build_environment())
    assert (process.returncode, process.stdout) == (0, "Done.\n")
    assert "silent" in process.stderr
    assert not server.rejections
    assert server.requests[0].tools[-2:] == ["mcp_search", "mcp_call"]
    assert server.requests[0].tokens < 2000
    large, renamed, crash, restarted = [
        message.text for message in server.requests[-1].messages if message.role == "tool"
    ]
    assert len(large) <= 4096
    assert "out of cheese" in crash
    assert (renamed, restarted) == ("a.b c says hi", "report_199 says hi")


async def test_a_server_starts_while_the_sdk_loads_and_ends_if_it_is_stopped_meanwhile(
    create_harness, tmp_path, monkeypatch
):
    sdk_loaded = asyncio.Event()
    monkeypatch.setattr("deepctx.mcp.server._import_sdk", sdk_loaded.wait)
    pid_path = tmp_path / "server.pid"
    config = McpServer(command="sh", args=("-c", f"echo $$ > {pid_path}; exec sleep 60"))
    harness = create_harness(mcp_servers={"s": config})
    harness.mcp.start(lambda: None)
    pid = await wait_for_pid_file(pid_path)
    server = harness.mcp.get_server("s")
    server.stop()
    sdk_loaded.set()
    await server.wait_until_stopped()
    assert not is_running(pid)
