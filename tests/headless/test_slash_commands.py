"""Slash commands through a real `deepctx -p`."""

import os
import pty

import pytest

from tests.support.cli import parse_events, run_cli
from tests.support.server import Reply


def test_context_command_neither_needs_nor_creates_a_session(project, server, home):
    server.window = 50_000
    (context,) = parse_events(
        run_cli("-p", "/context", "--output-format", "json", env=server.build_environment("vllm")).stdout
    )
    rows = ["system_prompt", "instructions", "system_tools", "mcp_tools", "messages", "free", "buffer"]
    assert (context["type"], context["model"], context["window"]) == ("context", "test-model", 50_000)
    assert list(context["categories"]) == rows
    assert sum(context["categories"].values()) == 50_000
    assert context["used"] == sum(context["categories"][row] for row in rows[:5]) > 0
    assert not server.requests
    assert not (home / "sessions").exists()


@pytest.mark.parametrize(("env", "colored"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_context_grid_is_colored_on_a_terminal(project, env, colored):
    controller, terminal = pty.openpty()
    run_cli("-p", "/context", env=env, stdout=terminal)
    output = os.read(controller, 1000)
    os.close(controller)
    os.close(terminal)
    assert b"tokens" in output
    assert (b"\x1b[" in output) == colored


def test_pin_without_a_session_warns_that_it_is_not_kept(project, home):
    assert "not kept" in run_cli("-p", "/pin Use tabs").stderr
    assert not (home / "sessions").exists()


def test_compact_waits_for_its_checkpoint(project, server):
    server.queue_replies("word " * 2000)
    server.summaries.append("# First title\n## Goals\nShip it.\n## Next steps\nTest it.")
    run_cli("-p", "Talk", env=server.build_environment())
    process = run_cli("--continue", "-p", "/compact the goals", env=server.build_environment())
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.startswith("Checkpoint 1: First title (")
    assert "the goals" in server.requests[-1].messages[-1].text
    listing = run_cli("--continue", "-p", "/session checkpoints", env=server.build_environment())
    assert listing.stdout == "Checkpoint History (1 total):\n  1. First title\n"


def test_compaction_without_a_checkpoint_exits_with_status_1(project, server):
    server.summaries.append(Reply("# Notes\n" + "word " * 200))
    run_cli("-p", "Hi", env=server.build_environment())
    process = run_cli("--continue", "-p", "/compact", env=server.build_environment())
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)


def test_init_runs_a_turn(project, server):
    server.queue_replies(Reply(calls=[("write", {"path": "AGENTS.md", "content": "Run make.\n"})]), "Written.")
    process = run_cli("-p", "/init mention make", "--allow-tool", "write(AGENTS.md)", env=server.build_environment())
    assert (process.stdout, (project / "AGENTS.md").read_text()) == ("Written.\n", "Run make.\n")
    assert server.requests[0].text.endswith("mention make")
