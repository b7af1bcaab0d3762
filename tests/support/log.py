"""A session log and its context in memory, for tests that need no files and no model."""

import msgspec
from msgspec.structs import replace

from deepctx.context.budget import Budget
from deepctx.context.state import build_context
from deepctx.context.tokenizer import Tokenizer
from deepctx.providers.base import ModelInfo
from deepctx.session.entries import AssistantMessage, ToolResult, UserMessage
from deepctx.settings.schema import Settings
from tests.support.agent import make_tool_call, make_tool_reply


class InMemoryLog:
    def __init__(self, window=100_000, model=None, **settings):
        self.logged_entries = []
        self.now = 1_000_000.0
        self.model = ModelInfo(provider="test", name="test", window=window, **(model or {}))
        self.settings = msgspec.convert(settings, Settings)
        self.context = self.rebuild_context()

    def rebuild_context(self):
        return build_context(self, Tokenizer())

    def iter_entries(self, *entry_types):
        return [entry for entry in self.logged_entries if isinstance(entry, entry_types or object)]

    def read_entry(self, entry_id):
        return self.logged_entries[entry_id - 1]

    @property
    def budget(self):
        return Budget(self.context, self.model, self.settings)

    def add_entry(self, entry):
        if entry is not None:
            entry = replace(entry, id=len(self.logged_entries) + 1, at=self.now)
            self.logged_entries.append(entry)
            self.context.apply(entry)
        return entry

    def add_user_message(self, text="Go on.", **fields):
        return self.add_entry(UserMessage(text=text, **fields))

    def add_answer(self, text="Done.", **fields):
        return self.add_entry(AssistantMessage(text=text, **fields))

    def add_step(self, output="ok", tool="bash", narration="", arguments=None, **fields):
        call = make_tool_call(tool, **(arguments or {"command": f"step {len(self.logged_entries)}"}))
        self.add_entry(make_tool_reply(call, text=narration))
        return self.add_entry(ToolResult(call_id=call.id, name=tool, text=output, **fields))

    def get_item_text(self, entry):
        return next(item.message.text for item in self.context.items if item.id == entry.id)

    @property
    def text(self):
        return "\n".join(item.message.text for item in self.context.items)
