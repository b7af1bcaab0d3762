"""What recorded sessions cost with `auto` pruning and with none, and how often the model had to fetch something again.

RECORDINGS=PATH make bench ARGS=replay

PATH is a session file of Claude Code, Codex or pi, a recording (see recording.py), or a directory of either.
"""

import asyncio
import math
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from msgspec.structs import replace

from deepctx.providers.base import Prices
from deepctx.util.errors import DeepctxError
from tests.benchmarks.agent_sessions import load_turns
from tests.benchmarks.recording import Player
from tests.support.agent import SUMMARY, ScriptedModel, make_agent, make_text, run_turn
from tests.support.clock import FakeClock

MAX_REFETCH_SHARE = 0.01  # of the steps that depend on an earlier result
MIN_EDITS_IN_VIEW_SHARE = 0.99
MAX_COST_RATIO = 1.05  # of `auto` to `off`, on any one recording


class Scenario(NamedTuple):
    prices: Prices  # for a million tokens
    cache_ttl_seconds: float
    window: int
    has_retention_targets: bool = False


SCENARIOS = {
    "Reads 0.1, writes 1.25, no expiry": Scenario(Prices(1, 0, 0.1, 1.25), math.inf, 200_000, True),
    "Reads 0.1, writes 1.25, 5 minutes": Scenario(Prices(1, 5, 0.1, 1.25), 300, 1_000_000),
    "deepseek-flash, 4 hours": Scenario(Prices(0.30, 1.20, 0.006, 0.30), 4 * 3600, 1_000_000),
    "deepseek-v4-pro, 4 hours": Scenario(Prices(1.32, 3.96, 0.044, 1.32), 4 * 3600, 1_000_000),
}


class ExpiringCacheModel(ScriptedModel):
    def __init__(self, clock, scenario):
        super().__init__(window=scenario.window, prices=scenario.prices, cache_ttl_seconds=scenario.cache_ttl_seconds)
        self._clock = clock
        self._used_at = clock.now()

    def _accept_request(self, request):
        usage = super()._accept_request(request)
        self.requests.clear()
        is_expired = self._clock.now() - self._used_at > self.info.cache_ttl_seconds
        self._used_at = self._clock.now()
        cached_tokens = 0 if is_expired else usage.cache_read
        return replace(usage, cache_read=cached_tokens, cache_write=usage.input - cached_tokens)


async def play_recording(turns, scenario, mode):
    """Return the player's counts and the session's cost."""
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, DEEPCTX_HOME=home, DEEPCTX_OFFLINE="1"):
        project = Path(home, "project")
        (project / ".git").mkdir(parents=True)
        clock = FakeClock()
        player = Player(project, clock)
        model = ExpiringCacheModel(clock, scenario)
        model.default_reply = player.create_reply
        model.default_summary = f"{SUMMARY}\n{make_text(2500)}"
        agent = make_agent(project, model, clock=clock, contextPruning={"mode": mode})
        for turn in turns:
            player.start_turn(turn)
            assert await run_turn(agent, turn.request) == "done"
            assert not player.steps
        await agent.close()
        return Counter({**player.counts, "cost": agent.context.usage.cost})


def print_row(label, counts, unpruned_cost):
    refetches = f"{counts['refetch_steps']} of {counts['dependent_steps']}"
    edits = f"{counts['edits_in_view']} of {counts['edits']}"
    costs = f"{unpruned_cost:>9.3f}{counts['cost']:>9.3f}{counts['cost'] / unpruned_cost:>10.2f}"
    print(f"{label:<36.35}{costs}{refetches:>16}{edits:>15}", flush=True)


def run_scenario(name, recordings):
    """Print a table, and return the number of missed targets."""
    scenario = SCENARIOS[name]
    print(f"\n{name:<36}{'off':>9}{'auto':>9}{'auto/off':>10}{'re-fetch steps':>16}{'edits in view':>15}")
    totals = Counter()
    total_unpruned_cost = 0.0
    targets = []
    for label, turns in recordings.items():
        unpruned_cost = asyncio.run(play_recording(turns, scenario, "off"))["cost"]
        counts = asyncio.run(play_recording(turns, scenario, "auto"))
        print_row(label, counts, unpruned_cost)
        totals.update(counts)
        total_unpruned_cost += unpruned_cost
        targets.append(counts["cost"] <= MAX_COST_RATIO * unpruned_cost)
    print_row("total", totals, total_unpruned_cost)
    targets.append(totals["cost"] < total_unpruned_cost)
    if scenario.has_retention_targets:
        targets.append(totals["refetch_steps"] <= MAX_REFETCH_SHARE * totals["dependent_steps"])
        targets.append(totals["edits_in_view"] >= MIN_EDITS_IN_VIEW_SHARE * totals["edits"])
    return targets.count(False)


def load_recordings(root):
    """Return the turns of each usable file in or at `root`, by the file's name."""
    recordings = {}
    for path in sorted(root.rglob("*.jsonl*")) if root.is_dir() else [root]:
        try:
            turns = load_turns(path)
        except DeepctxError as error:
            print(f"Skipped: {error}")
            continue
        if turns:
            recordings[path.stem] = turns
    return recordings


def main():
    recordings = load_recordings(Path(os.environ["RECORDINGS"])) if "RECORDINGS" in os.environ else {}
    if not recordings:
        print("Skipped: set RECORDINGS to a session file, or to a directory of them.")
        return 0
    return sum(run_scenario(name, recordings) for name in SCENARIOS)
