"""The real engine on an in-process model that validates requests as strictly as a provider does."""

import asyncio
import inspect
import itertools
import json
from collections import deque

from msgspec.structs import replace

from deepctx.agent.agent import Agent
from deepctx.agent.runtime import AgentRuntime, RunLimits
from deepctx.providers.base import ContextOverflowError, ModelInfo, TextDelta
from deepctx.session.entries import AssistantMessage, Notice, ToolCall, ToolResult, Usage
from deepctx.session.session import Session
from deepctx.settings.load import load_settings
from tests.support.clock import FakeClock

SUMMARY = (
    "# Work so far\n## Goals\nShip it.\n"
    "## Work done\nThe files were read, the cause was found, and the tests that cover it were run.\n"
    "## Next steps\nGo on."
)
_counter = itertools.count(1)


def make_tool_call(name, **arguments):
    return ToolCall(f"call_{next(_counter)}", name, json.dumps(arguments, ensure_ascii=False))


def make_tool_reply(*calls, text=""):
    return AssistantMessage(text=text, calls=calls, stop="calls")


def make_text(tokens, word="abc"):
    """Return text of about `tokens` tokens."""
    return f"{word} " * (tokens * 4 // (len(word) + 1))


def serialize_request(request):
    """Return the prefix and each message as one string each, for comparing cached prefixes."""
    parts = [request.system + json.dumps([(tool.name, tool.description, tool.parameters) for tool in request.tools])]
    for message in request.messages:
        payload = "".join(call.name + call.arguments for call in getattr(message, "calls", ()))
        payload += "".join(image.data for image in getattr(message, "images", ()))
        parts.append(f"{message.__struct_config__.tag.title()}: {message.text}{payload}")
    return parts


def get_request_text(request):
    return "\n".join(serialize_request(request))


def count_request_tokens(request):
    return sum(map(_count_part_tokens, serialize_request(request)))


def _count_part_tokens(part):
    return len(part.encode()) // 4 + 2


class ScriptedModel:
    """A `Provider` that answers from the queues `replies` and `summaries`, then with their defaults.

    An element is a string, an `AssistantMessage`, an exception, or a function of the request that returns one.
    """

    def __init__(self, *replies, window=200_000, name="scripted", **info):
        self.info = ModelInfo(provider="openai-compatible", name=name, window=window, **info)
        self.server_window = window
        self.replies = deque(replies)
        self.summaries = deque()
        self.default_reply = "Done."
        self.default_summary = SUMMARY
        self.requests = []
        self.overflow_count = 0
        self._cached_parts = []

    def get_requests(self, purpose="turn"):
        return [request for request in self.requests if request.purpose == purpose]

    async def complete(self, request, report):
        await asyncio.sleep(0)
        usage = self._accept_request(request)
        reply = self._take_reply(request)
        if callable(reply):
            reply = reply(request)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str):
            reply = AssistantMessage(text=reply)
        if reply.text:
            report(TextDelta(reply.text))
        usage = reply.usage if reply.usage.input else replace(usage, output=len(reply.text) // 4)
        return replace(reply, model=self.info.name, usage=usage, cost=self.info.calculate_cost(usage))

    def _take_reply(self, request):
        if request.purpose == "summary":
            return self.summaries.popleft() if self.summaries else self.default_summary
        return self.replies.popleft() if self.replies else self.default_reply

    def _accept_request(self, request):
        """Validate and record `request`, and return its usage with a simulated prefix cache."""
        open_call_ids = []
        for message in request.messages:
            if isinstance(message, ToolResult):
                open_call_ids.remove(message.call_id)
            else:
                assert not open_call_ids, "a call has no result"
                open_call_ids = [call.id for call in getattr(message, "calls", ())]
                assert open_call_ids or message.text.strip() or message.images, "an empty message"
        assert not open_call_ids, "a call has no result"
        token_count = count_request_tokens(request)
        if token_count > self.server_window:
            self.overflow_count += 1
            raise ContextOverflowError("The prompt is too long.", self.server_window, token_count)
        self.requests.append(request)
        parts = serialize_request(request)
        common_prefix = itertools.takewhile(
            lambda pair: pair[0] == pair[1], zip(parts, self._cached_parts, strict=False)
        )
        cached_tokens = sum(_count_part_tokens(part) for part, _ in common_prefix)
        if request.purpose != "summary":
            self._cached_parts = parts
        return Usage(input=token_count, cache_read=cached_tokens)

    async def refresh_cache(self, request):
        return self._accept_request(request)

    async def discover_model(self):
        pass

    async def list_models(self):
        return [self.info.name]

    async def close(self):
        pass


def make_agent(cwd, model=None, *, resume=None, clock=None, approval_handler=None, limits=None, **settings):
    """Build a main agent. `settings` use the names of settings.json. Without `approval_handler`, all is allowed."""
    clock = clock or FakeClock()
    overrides = {"allowAll": approval_handler is None, **settings}
    session = Session.open(resume, clock) if resume else Session.create(cwd, clock)
    runtime = AgentRuntime(
        session.cwd,
        load_settings(cwd, overrides),
        overrides=overrides,
        approval_handler=approval_handler,
        clock=clock,
        limits=RunLimits(**limits or {}),
    )
    return Agent(runtime, session, provider=model or ScriptedModel())


async def run_turn(agent, text, **options):
    agent.send_message(text, **options)
    return await agent.wait_until_idle()


class BlockedReply:
    """A scripted reply that sets `requested` and then blocks until `release` is called."""

    def __init__(self, reply=SUMMARY):
        self.reply = reply
        self.requested = asyncio.Event()
        self._released = asyncio.Event()

    async def __call__(self, request):
        self.requested.set()
        await self._released.wait()
        return self.reply

    def release(self):
        self._released.set()


def make_read_replies(project, count, tokens=1000):
    """Yield `count` replies that each read a new file of about `tokens` tokens."""
    for _ in range(count):
        number = next(_counter)
        (project / f"f{number}.txt").write_text(f"{make_text(10, f'n{number:05}')}\n" * (tokens // 9))
        yield make_tool_reply(make_tool_call("read", path=f"f{number}.txt"))


def get_entries(agent, entry_type):
    return [entry for entry in agent.session.iter_entries() if isinstance(entry, entry_type)]


def get_notices(agent):
    return [notice.text for notice in get_entries(agent, Notice)]
