"""Every screen at two terminal sizes, compared with the text files in snapshots/.

Run with UPDATE_SNAPSHOTS=1 to rewrite the files, then review their diff.
"""

import asyncio
import difflib
import json
import os
import re
import time
from functools import partial
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from msgspec.structs import replace

from deepctx.agent.agent import Agent
from deepctx.agent.metrics import ContextMetrics, LargestItem
from deepctx.context.forecast import RequestForecast
from deepctx.permissions.approval import ApprovalRequest
from deepctx.permissions.questions import Question
from deepctx.tui.dialogs.importing import ProgressDialog
from deepctx.util.clock import Clock
from tests.support.foreign_sessions import make_claude_code_rows, make_codex_rows, write_rows
from tests.support.screen import create_agent_factory, open_screen
from tests.support.server import Reply
from tests.support.snapshot_session import DIFF, SESSION_ID, START_TIME, store_sessions

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"
RENDER_TIMEOUT_SECONDS = 5
CHAT_TOKEN_COUNT = re.compile(r"[ \d.K]{4}[\dK] tok\b")
CATEGORIES = {
    "system_prompt": 1_000,
    "instructions": 2_000,
    "system_tools": 3_000,
    "mcp_tools": 0,
    "messages": 34_000,
    "free": 55_000,
    "buffer": 5_000,
}
MESSAGE_CATEGORIES = {
    "user": 1_000,
    "assistant": 6_000,
    "files": 22_000,
    "commands": 0,
    "other_tools": 2_000,
    "summary": 3_000,
}

pytestmark = pytest.mark.parametrize("size", [(80, 24), (120, 40)], ids=["80x24", "120x40"])


@pytest.fixture(autouse=True)
def fixed_figures(monkeypatch):
    """Replace the figures that depend on the system prompt, the tools, the estimator, the version or the date."""
    get_context_usage = Agent.get_context_usage
    get_inventory = ContextMetrics.get_inventory

    def get_fixed_usage(agent):
        limits = {"window": 100_000, "threshold": 80_000, "hard_limit": 95_000}
        categories = {"categories": CATEGORIES, "message_categories": MESSAGE_CATEGORIES}
        return replace(get_context_usage(agent), used=40_000, estimated=False, **categories, **limits)

    def get_fixed_inventory(metrics):
        return [replace(row, tokens=9_000 if "read" in row.label else 500) for row in get_inventory(metrics)]

    monkeypatch.setattr(Agent, "get_context_usage", get_fixed_usage)
    monkeypatch.setattr(ContextMetrics, "get_inventory", get_fixed_inventory)
    monkeypatch.setattr(ContextMetrics, "estimate_entry_tokens", lambda metrics, entry: len(entry.text))
    largest_items = [LargestItem("read cart.py:1-16", "files", 9_000), LargestItem("Fix it", "user", 500)]
    request = RequestForecast(cost=0.03, cached_share=0.96, cache_seconds_left=300)
    monkeypatch.setattr(ContextMetrics, "list_largest_items", lambda metrics: largest_items)
    monkeypatch.setattr(ContextMetrics, "forecast_compaction", lambda metrics, draft_tokens: 6)
    monkeypatch.setattr(ContextMetrics, "forecast_request", lambda metrics, draft_tokens, now: request)
    monkeypatch.setattr("deepctx.sandbox.manager.SandboxManager.find_problem", AsyncMock(return_value=None))
    monkeypatch.setattr(Clock, "now", lambda clock: START_TIME + 3 * 3600)
    monkeypatch.setattr("deepctx.tui.dialogs.help.__version__", "0.0.0")


class SnapshotChecker:
    """Collects the differences of several screens, so that one run reports all of them."""

    def __init__(self, screen):
        self.screen = screen
        self.differences = []

    async def check_screen(self, name, *ready_texts, ignore=""):
        """Compare the screen once it shows `ready_texts`. Each `ignore` character is replaced with a space."""
        await self.screen.wait_for_text(*ready_texts)
        width, height = self.screen.app.size
        path = SNAPSHOT_DIRECTORY / f"{name}.{width}x{height}.txt"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            await self.screen.pilot.pause(0.5)
            path.write_text(self._capture_text(ignore))
            return
        expected = path.read_text()
        deadline = time.monotonic() + RENDER_TIMEOUT_SECONDS
        while (actual := self._capture_text(ignore)) != expected and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        self.differences += difflib.unified_diff(
            expected.splitlines(), actual.splitlines(), path.name, "actual", lineterm=""
        )

    def assert_unchanged(self):
        assert not self.differences, "\n".join(["Screens changed. To accept: UPDATE_SNAPSHOTS=1", *self.differences])

    def _capture_text(self, ignore):
        table = str.maketrans(ignore, " " * len(ignore))
        text = "".join(line.translate(table).rstrip() + "\n" for line in self.screen.lines)
        return CHAT_TOKEN_COUNT.sub("    # tok", text)


async def test_session_screens(size, model, home, project):
    store_sessions(home, project)
    approval_handlers = []

    def create_agent(approval_handler):
        approval_handlers.append(approval_handler)
        return create_agent_factory("--resume", SESSION_ID)(approval_handler)

    async with open_screen(create_agent, size=size) as screen:
        snapshots = SnapshotChecker(screen)
        await snapshots.check_screen("main", "every price")

        await screen.press("f1")
        await snapshots.check_screen("help", "Anywhere", ignore="▐")  # the scrollbar depends on the command count
        await screen.press("escape", "f2")
        await snapshots.check_screen("inspector", "largest first")
        await screen.press("escape", "f3")
        await snapshots.check_screen("checkpoints", "Work done")
        await screen.press("enter", "tab", "tab", "p")
        await snapshots.check_screen("checkpoint_reading", "Pinned", "Files changed")
        await screen.press("p", *"/cart.py")
        await snapshots.check_screen("checkpoint_search", "1 of 2 checkpoints")
        await screen.press("escape")
        await screen.press("m")
        await snapshots.check_screen("replaced_messages", "replaced 4 messages")
        await screen.press("escape", "f")
        await snapshots.check_screen("confirmation", "Fork from checkpoint 2?")
        await screen.press("escape", "escape", "f4")
        await snapshots.check_screen("sessions", "2 sessions")
        await screen.press("escape", "ctrl+p", *"/pin word")
        await snapshots.check_screen("palette", "/pin word")
        await screen.press("escape")

        request = ApprovalRequest(title="Edit a file", detail="cart.py", diff=DIFF, rules=("write(cart.py)",))
        approval = screen.app.run_worker(approval_handlers[0](request))
        await snapshots.check_screen("approval", "Edit a file")
        await screen.press("escape")
        await approval.wait()

        question = Question("Round each price, or only the total?", ("Each price", "Only the total"))
        answer = screen.app.run_worker(screen.agent.runtime.questions.ask_question(question))
        await snapshots.check_screen("question", "Only the total")
        await screen.press("escape")
        await answer.wait()

        screen.agent.runtime.grants.grant_for_session(["shell(pytest:*)"])
        await screen.submit_text("/permissions")
        await snapshots.check_screen("permissions", "shell(pytest:*)")
        await screen.press("escape")

        await screen.submit_text("/model")
        await screen.wait_for_dialog("ModelPicker")
        await screen.wait_until_hidden("for its models")
        await snapshots.check_screen("models", "in use")
        await screen.press("escape")
        await screen.submit_text("/rewind")
        await snapshots.check_screen("rewind", "Search your messages")
        await screen.press("enter")
        await snapshots.check_screen("rewind_preview", "this message?")
        await screen.press("escape", "escape")
        await screen.submit_text("/context")
        await snapshots.check_screen("context_command", "▏ /context")
    snapshots.assert_unchanged()


async def test_plan_and_undo_screens(size, model, project, no_enter_guard):
    (project / "cart.py").write_text("total = 1\n")
    (project / "old.py").write_text("unused = True\n")
    command = "echo 'total = 2' > cart.py; rm old.py"
    plan = "\n".join(f"{number}. Round the price in function {number}." for number in range(1, 5))
    # Without usage, the header has no cache figure, which would depend on the system prompt.
    create_reply = partial(Reply, usage="none")
    model.queue_replies(create_reply(plan), create_reply(calls=[("bash", {"command": command})]), create_reply("Done."))
    async with open_screen(create_agent_factory("--mode", "plan", "--allow-all"), size=size) as screen:
        snapshots = SnapshotChecker(screen)
        await screen.submit_text("Plan the rounding")
        await snapshots.check_screen("plan", "Start on this plan?")
        await screen.press("1", "enter")
        await screen.wait_for_text("2 files, +1 −2")
        await screen.submit_text("/diff")
        await snapshots.check_screen("review", "total = 2", "revert file")
        await screen.press("escape")
        await screen.submit_text("/undo")
        await snapshots.check_screen("undo", "Undo the last turn?")
    snapshots.assert_unchanged()


async def test_first_run_screens(size, project):
    """No address or key is confirmed, so nothing is contacted."""
    (project / ".deepctx").mkdir()
    (project / ".deepctx/settings.json").write_text(json.dumps({"permissions": {"allow": ["shell(make test)"]}}))
    async with open_screen(size=size) as screen:
        snapshots = SnapshotChecker(screen)
        await snapshots.check_screen("trust", "Trust this project?")
        await screen.press("escape")
        await snapshots.check_screen("welcome", "Welcome to deepctx")
        await screen.press("down", "enter")
        await snapshots.check_screen("providers", "Which provider?")
        await screen.press("enter")
        await snapshots.check_screen("api_key", "Paste your API key")
    snapshots.assert_unchanged()


async def test_import_screens(size, project, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    rows_by_name = {
        f"claude/projects/{re.sub('[^A-Za-z0-9]', '-', str(project))}/a.jsonl": make_claude_code_rows(),
        "codex/sessions/2026/01/01/rollout-a.jsonl": make_codex_rows(str(project)),
    }
    for age_days, (name, rows) in enumerate(rows_by_name.items()):
        write_rows(tmp_path / name, rows)
        modified_at = START_TIME - age_days * 86_400
        os.utime(tmp_path / name, (modified_at, modified_at))
    async with open_screen(size=size) as screen:
        snapshots = SnapshotChecker(screen)
        await snapshots.check_screen("welcome_with_import", "yours from Claude Code")
        await screen.press("4", "enter")
        await snapshots.check_screen("import_picker", "import a copy", "Codex")
        await screen.press("escape")
        await screen.wait_for_text("Welcome to deepctx")
        await screen.press("escape")
        await screen.app.push_screen(ProgressDialog("Importing a.jsonl", lambda: 0.4))
        await snapshots.check_screen("import_progress", "40%")
    snapshots.assert_unchanged()
