"""A conversation that a test drives directly, without the agent."""

import base64
import io

import PIL.Image
from msgspec.structs import replace

from deepctx.providers.base import Request, RetryScheduled
from deepctx.session.entries import Image, ToolResult, ToolSpec, UserMessage

ONE_OF_EACH_FORMAT = ["deepseek", "anthropic", "openai", "ollama"]
SYSTEM_PROMPT = "You are a coding agent."
READ_TOOL = ToolSpec("read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
READ_CALL = ("read", {"path": "a.py"})


class Conversation:
    def __init__(self, provider):
        self.provider = provider
        self.system = SYSTEM_PROMPT
        self.tools = (READ_TOOL,)
        self.messages = []
        self.events = []

    @property
    def retries(self):
        return [event for event in self.events if isinstance(event, RetryScheduled)]

    def get_streamed_text(self, event_type):
        return "".join(event.text for event in self.events if isinstance(event, event_type))

    def append_messages(self, *messages):
        for message in messages:
            self.messages.append(replace(message, id=len(self.messages) + 1))

    def append_results(self, text="contents", **fields):
        """Answer each call of the last reply."""
        calls = self.messages[-1].calls
        self.append_messages(*(ToolResult(call_id=call.id, name=call.name, text=text, **fields) for call in calls))

    def build_request(self, **overrides):
        request = Request(
            system=self.system, tools=self.tools, messages=list(self.messages), max_output_tokens=2000, session_id="s1"
        )
        return replace(request, **overrides)

    async def request_reply(self, **overrides):
        reply = await self.provider.complete(self.build_request(**overrides), self.events.append)
        self.append_messages(reply)
        return reply

    async def send_message(self, text, images=(), **overrides):
        self.append_messages(UserMessage(text=text, images=images))
        return await self.request_reply(**overrides)

    async def send_results(self, text="contents", **fields):
        self.append_results(text, **fields)
        return await self.request_reply()

    async def request_summary(self, **overrides):
        messages = [*self.messages, UserMessage(text="Summarize")]
        request = self.build_request(purpose="summary", messages=messages, **overrides)
        return await self.provider.complete(request, self.events.append)


def create_image():
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (8, 6), "red").save(buffer, "PNG")
    return Image("image/png", base64.b64encode(buffer.getvalue()).decode(), 8, 6)
