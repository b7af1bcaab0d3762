"""Seeded random sessions.

After every action: no request has overflowed, the gauge's rows sum to the window and its sub-rows to Messages, every
pin was sent, and replaying the log gives the live context. At the end, every request renders through chat templates
with strict alternation.
"""

import asyncio
import json
import os
import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

from deepctx.context.breakdown import MessageBreakdown
from deepctx.context.state import build_context
from deepctx.context.tokenizer import Tokenizer
from deepctx.providers.endpoint import resolve_endpoint
from deepctx.providers.formats.chat import ChatEncoder
from deepctx.session.entries import Image
from deepctx.settings.schema import Settings
from deepctx.util.errors import DeepctxError
from tests.support.agent import (
    SUMMARY,
    ScriptedModel,
    get_notices,
    get_request_text,
    make_text,
    make_tool_call,
    make_tool_reply,
)
from tests.support.clock import FakeClock
from tests.support.server.chat_templates import render_messages

SEED_COUNT = int(os.environ.get("RANDOM_SESSIONS", "12"))
ACTION_WEIGHTS = {
    "turn": 8, "cancel": 2, "overlap": 2, "compact": 2, "undo": 2, "wait": 2, "window": 1, "resume": 2,
    "pin": 1, "unpin": 1, "drop": 1, "restore": 1, "rewind": 1, "revise": 1,
}  # fmt: skip


class RandomSession:
    def __init__(self, seed, start_agent, project):
        self.random = random.Random(seed)
        self.start_agent = start_agent
        self.project = project
        self.clock = FakeClock()
        self.settings = {
            "preset": self.random.choice(["default", "copilot", "deepcode", "openclaw"]),
            "contextPruning": {"mode": self.random.choice(["auto", "cache-ttl", "off"]), "minPrunableToolChars": 5000},
        }
        self.model = ScriptedModel(window=self.random.choice([12_000, 30_000]))
        self.model.default_reply = self.make_reply
        self.model.default_summary = self.make_summary
        self.agent = start_agent(self.model, clock=self.clock, **self.settings)
        for number in range(6):
            (project / f"{number}.txt").write_text(f"{make_text(10)}\n" * 60 * number + "end\n")

    def make_reply(self, request):
        missing_pins = [
            pin.text for pin in self.agent.context.pins if not pin.target and pin.text not in get_request_text(request)
        ]
        assert not missing_pins
        if self.random.random() < 0.15:
            return make_text(self.random.choice([5, 400]))
        return make_tool_reply(
            *(self.make_call() for _ in range(self.random.choice([1, 1, 3]))), text=self.random.choice(["", "On."])
        )

    def make_call(self):
        path = f"{self.random.randrange(6)}.txt"
        return self.random.choice(
            [
                make_tool_call("read", path=path),
                make_tool_call("read", path=path, offset=self.random.randrange(1, 200), limit=40),
                make_tool_call("edit", path=path, old_string="end\n", new_string=f"{make_text(30)}\nend\n"),
                make_tool_call("write", path="new.txt", content=make_text(self.random.choice([50, 3000]))),
                make_tool_call("plan", items=[{"text": "Work", "status": "active"}]),
            ]
        )

    async def make_summary(self, request):
        for _ in range(self.random.choice([0, 30])):
            await asyncio.sleep(0)
        return self.random.choice([SUMMARY, SUMMARY, f"# Long\n{make_text(900)}", ""])

    async def yield_to_event_loop(self):
        for _ in range(self.random.randrange(40)):
            await asyncio.sleep(0)

    async def perform_action(self, action):
        agent = self.agent
        choose = self.random.choice
        context = agent.context
        match action:
            case "turn":
                images = choose([(), (), (Image("image/png", "AAAA", 50, 50),)])
                agent.send_message(make_text(choose([5, 5, 300, 20_000])), images=images)
            case "cancel":
                agent.send_message("Start.")
                await self.yield_to_event_loop()
                agent.interrupt()
            case "overlap":
                agent.send_message("Start.")
                await self.yield_to_event_loop()
                agent.start_compaction()
                agent.send_message("And this.")
            case "compact":
                agent.start_compaction()
            case "undo":
                agent.editor.undo_compaction()
            case "wait":
                self.clock.advance(4000)
            case "window":
                self.model.server_window = choose([12_000, 30_000, 60_000])
                self.model.info = replace(self.model.info, window=self.model.server_window)
            case "resume" if agent.session.is_persisted:
                await agent.close()
                self.agent = self.start_agent(self.model, clock=self.clock, resume=agent.session.id, **self.settings)
                assert list_messages(self.agent.context) == list_messages(context)
            case "pin":
                agent.editor.pin(f"Rule {self.random.random()}.")
            case "unpin" if context.pins:
                agent.editor.unpin(choose(context.pins).id)
            case "drop" if context.items:
                agent.editor.drop(choose(context.items).id)
            case "restore" if pruned_items := [item for item in context.items if item.is_trimmed or item.covered_ids]:
                agent.editor.restore(choose(pruned_items).id)
            case "rewind" if context.requests:
                agent.editor.rewind(choose(context.requests).id)
            case "revise":
                agent.editor.revise_summary("# Mine\nIn my words.")


def list_messages(context):
    return [(item.id, item.message) for item in context.items]


def assert_breakdown_is_current(context):
    """The running totals must equal those of a single pass over the items."""
    expected = MessageBreakdown(context.history, context.estimator)
    assert context.breakdown.estimate_category_tokens() == pytest.approx(expected.estimate_category_tokens())
    assert context.breakdown.list_largest_items() == expected.list_largest_items()
    total_tokens = context.estimator.estimate_items(context.items)
    assert sum(expected.estimate_category_tokens().values()) == pytest.approx(total_tokens)


def render_for_local_server(model):
    endpoint = resolve_endpoint(Settings(provider="llamacpp"))
    encoder = ChatEncoder(endpoint, model.info, endpoint.profile.dialect)
    return [render_messages(json.loads(encoder.encode_request(request).body)["messages"]) for request in model.requests]


@pytest.mark.parametrize("seed", range(SEED_COUNT))
async def test_invariants_hold_after_every_action(start_agent, project, seed):
    session = RandomSession(seed, start_agent, project)
    for action in session.random.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()), k=50):
        with suppress(DeepctxError):  # such as an undo with no checkpoint
            await session.perform_action(action)
        agent = session.agent
        assert await agent.wait_until_idle() != "failed", (action, get_notices(agent)[-1])
        assert session.model.overflow_count == 0
        usage = agent.get_context_usage()
        assert sum(usage.categories.values()) == usage.window
        assert sum(usage.message_categories.values()) == usage.categories["messages"]
        assert min(*usage.categories.values(), *usage.message_categories.values()) >= 0
        assert_breakdown_is_current(agent.context)
        rebuilt_context = build_context(agent.session, Tokenizer())
        assert (list_messages(rebuilt_context), rebuilt_context.pins) == (
            list_messages(agent.context),
            agent.context.pins,
        )
    assert render_for_local_server(session.model)
