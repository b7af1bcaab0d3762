"""The demo, at its real pace on a clock that jumps ahead."""

import asyncio
import json
import shutil
import socket
from pathlib import Path

import pytest

import deepctx
from deepctx.commands.registry import run_command
from deepctx.demo import OPENING_PROMPT
from deepctx.demo.agent_factory import create_demo_agent, get_demo_store
from deepctx.demo.descriptions import describe_page
from deepctx.demo.first_sentences import extract_header_sentence, extract_readme_sentence
from deepctx.demo.provider import SUMMARY_SECONDS
from deepctx.demo.source_analysis import parse_read_result
from deepctx.session.entries import AssistantMessage, Compaction, FileAccess, Hunk, Pruning, ToolResult
from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.settings.load import load_settings
from deepctx.util.errors import UsageError
from tests.support.agent import get_entries, run_turn
from tests.support.cli import parse_events, run_cli
from tests.support.clock import FakeClock
from tests.support.polling import wait_until


class DemoClock(FakeClock):
    """Advances on each pause of the model. A summary ends after its duration, or as soon as the agent waits for it."""

    agent = None
    hold_summary = False

    async def sleep(self, seconds):
        if seconds < SUMMARY_SECONDS:
            self.advance(seconds)
            return await asyncio.sleep(0)
        deadline = self.time + seconds
        while self.hold_summary or (
            self.time < deadline and self.agent.is_busy and not self.agent.compaction_status.is_awaited
        ):
            await asyncio.sleep(0)
        self.time = max(self.time, deadline)
        return None


@pytest.fixture
async def start_demo(project):
    agents = []

    def create_agent():
        clock = DemoClock()
        clock.agent = create_demo_agent(
            load_settings(project, trust=True).settings,
            project,
            lambda cwd: Session.create(cwd, clock, get_demo_store()),
            is_paced=True,
            clock=clock,
        )
        clock.agent.start()
        agents.append(clock.agent)
        return clock.agent

    yield create_agent
    for agent in agents:
        await agent.close()


def write_project(project, files, functions):
    (project / "README.md").write_text("# Shop\n\n[![ci](a.svg)](b)\n\nShop sells teapots to the public. It is old.\n")
    for file in range(files):
        body = "".join(
            f"\n\ndef price_{file}_item_{index}(order):\n"
            f"    if order.count > {index}:\n        return order.count * {file}\n    return 0\n"
            for index in range(functions)
        )
        (project / f"part{file}.py").write_text(f'"""Prices in aisle {file} of the shop."""\n{body}')


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def get_reply_text(agent):
    return "\n".join(reply.text for reply in get_entries(agent, AssistantMessage))


@pytest.mark.parametrize(("files", "functions"), [(0, 0), (1, 700), (25, 30), (150, 25), (12, 900)])
async def test_any_project_shows_a_pruning_then_a_compaction_within_40_seconds(project, start_demo, files, functions):
    write_project(project, files, functions)
    agent = start_demo()
    start_time = agent.runtime.clock.now()
    assert await run_turn(agent, OPENING_PROMPT) == "done"
    pruning = get_entries(agent, Pruning)[0]
    compaction = get_entries(agent, Compaction)[0]
    assert pruning.at < compaction.at < start_time + 40 and agent.runtime.clock.now() < start_time + 100
    assert (compaction.cause, compaction.method) == ("threshold", "summary")
    assert not any(result.failed for result in get_entries(agent, ToolResult))
    assert all(
        announcement in get_reply_text(agent)
        for announcement in ("scripted model", "**Pruned.**", "being written", "**Compacted.**")
    )
    assert agent.cwd == (project if files else Path(deepctx.__file__).parent)
    if files:
        assert "Shop sells teapots to the public.”" in get_reply_text(agent) and "“Prices in aisle " in get_reply_text(
            agent
        )


async def test_it_starts_no_server_writes_nothing_and_opens_no_connection(project, home, start_demo, monkeypatch):
    write_project(project, 25, 30)
    servers = {"mcpServers": {"a": {"command": "touch", "args": [str(project / "started")]}}}
    (project / ".mcp.json").write_text(json.dumps(servers))
    (home / "settings.json").write_text(json.dumps(servers | {"provider": "ollama", "heartbeat": {"every": "1s"}}))
    monkeypatch.delenv("DEEPCTX_OFFLINE")
    attempts = []
    before = read_tree(project)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    monkeypatch.setattr(socket.socket, "connect", lambda *address: attempts.append(address))
    agent = start_demo()
    await run_turn(agent, OPENING_PROMPT)
    await run_turn(agent, "Please delete part1.py")
    assert "I can only read" in get_reply_text(agent)
    for line in ("/model ollama", "/init", "/mcp on a"):
        with pytest.raises(UsageError):
            await run_command(line, agent)
    for line in ("/export", "/fork", "/new"):
        await run_command(line, agent)
    assert (read_tree(project), attempts, SessionStore().list_sessions(None)) == (before, [], [])


async def test_escape_stops_it_then_cancels_the_summary_and_the_tour_can_go_on(project, start_demo):
    write_project(project, 25, 30)
    agent = start_demo()
    agent.runtime.clock.hold_summary = True
    agent.subscribe(
        lambda _: (
            "being written" in get_reply_text(agent)
            and agent.runtime.clock.hold_summary
            and agent.is_busy
            and agent.interrupt()
        )
    )
    agent.send_message(OPENING_PROMPT)
    await wait_until(lambda: not agent.is_busy)
    assert agent.interrupt_target == "compaction"
    agent.interrupt()
    agent.runtime.clock.hold_summary = False
    await run_turn(agent, "Where is price_3_item_7 used?")
    answer = get_entries(agent, AssistantMessage)[-1].text
    assert not agent.context.checkpoints and "was cancelled" in get_reply_text(agent)
    assert "`part3.py:46`" in answer and "if order.count > 7:" in answer and "Type `continue`" in answer
    assert await run_turn(agent, "continue") == "done"
    assert get_reply_text(agent).count("I am a **scripted model**") == 1 and "Your turn" in get_reply_text(agent)


async def test_it_tells_of_no_compaction_that_was_undone(project, start_demo):
    write_project(project, 25, 30)
    agent = start_demo()
    await run_turn(agent, OPENING_PROMPT)
    for line in ("/compact", "/compact undo"):
        await run_command(line, agent)
        await agent.wait_until_idle()
    await run_turn(agent, "Hi")
    assert get_entries(agent, AssistantMessage)[-1].text.startswith("I am a script")


async def test_long_instructions_do_not_crowd_the_tour_out(project, start_demo):
    write_project(project, 25, 30)
    (project / "AGENTS.md").write_text("Keep the teapots warm at all times.\n" * 1500)
    agent = start_demo()
    assert await run_turn(agent, OPENING_PROMPT) == "done"
    assert get_entries(agent, Compaction)


def test_with_p_it_needs_no_key_and_its_sessions_can_be_continued(project):
    write_project(project, 25, 30)
    event_types = [event["type"] for event in parse_events(run_cli("--demo", "-p", "--output-format", "json").stdout)]
    assert {"pruning", "checkpoint"} <= set(event_types)
    assert "  1. Reading part" in run_cli("--demo", "--continue", "-p", "/session checkpoints").stdout
    assert "no earlier session" in run_cli("--continue", "-p", "Hi").stderr


def test_its_own_source_can_be_searched_in_an_environment_that_git_ignores(project, tmp_path):
    installed = tmp_path / "venv"
    shutil.copytree(Path(deepctx.__file__).parent, installed / "deepctx")
    (installed / ".gitignore").write_text("*\n")
    process = run_cli("--demo", "-p", "Where is create_demo_agent?", env={"PYTHONPATH": str(installed)})
    assert "`create_demo_agent` is defined at `demo/agent_factory.py:" in process.stdout


def parse_source(text, path="a"):
    lines = text.count("\n") + 1
    return parse_read_result(
        ToolResult(call_id="", name="read", text=text, file=FileAccess(path, "read", (Hunk(1, lines, lines),)))
    )


@pytest.mark.parametrize(
    ("source", "name", "length"),
    [
        ("async def load(\n    path,\n) -> str:\n    return path\n\nx = 1", "load", 4),
        ("func (s *Store) Load(id int) error {\n\treturn nil\n}", "Load", 3),
        ("pub(crate) async fn load<T>(id: u8)\nwhere\n    T: Copy,\n{\n    go()\n}", "load", 6),
        ("export const load = async (id) => {\n  if (id) {\n    go();\n  }\n};", "load", 5),
        ("  public static int load(String id) throws IOException {\n    return 1;\n  }", "load", 3),
        ("def load\n  1\nend", "load", 3),
    ],
)
def test_definitions_are_found_and_measured_in_common_languages(source, name, length):
    assert [(definition.name, len(definition.lines)) for definition in parse_source(source).definitions] == [
        (name, length)
    ]


def test_a_files_purpose_is_not_its_licence_and_is_never_markup():
    page = parse_source(
        "#!/bin/sh\n# Copyright 2020 Someone, all rights reserved.\n#\n# Sends *all* [mail](x). Slowly.\nrun"
    )
    assert extract_header_sentence(parse_source('"""\nErrors of the client\n  - Timeout\n  - Refusal\n"""\nrun')) == ""
    assert extract_header_sentence(page) == "Sends *all* [mail](x)."
    assert r"Sends \*all\* \[mail\](x)." in describe_page(page)
    assert (
        extract_readme_sentence(parse_source("Tool\n====\n\n<img src=a>\n\n**Tool** makes [maps](u) of old towns."))
        == "Tool makes maps of old towns."
    )
