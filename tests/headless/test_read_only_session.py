"""A format 1 session stays readable by deepctx 0.1 until it is continued."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cli import run_cli

FIXTURE = Path(__file__).parents[1] / "fixtures/format-1"
SESSION_ID = "abcdef012345"


@pytest.fixture
def log_path(home, project):
    return shutil.copytree(FIXTURE, home / "sessions" / SESSION_ID) / "log.jsonl"


@pytest.mark.parametrize("command", ["/export -", "/context", "/diff"])
def test_a_read_only_command_leaves_the_log_unchanged(server, log_path, command):
    process = run_cli("--resume", SESSION_ID, "-p", command, env=server.build_environment())
    assert process.returncode == 0
    assert log_path.read_bytes() == (FIXTURE / "log.jsonl").read_bytes()


def test_a_turn_logs_the_prefix_that_it_sent(server, log_path):
    run_cli("--resume", SESSION_ID, "-p", "Go on", env=server.build_environment())
    entries = [json.loads(line) for line in log_path.read_bytes().splitlines()]
    assert entries[0]["format"] == 2
    assert [entry["id"] for entry in entries] == list(range(1, len(entries) + 1))
    prefixes = [entry for entry in entries if entry["type"] == "prefix"]
    assert prefixes[-1]["system"] in server.requests[-1].system
