"""The two halves of a wire format: a RequestEncoder and a StreamParser."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deepctx.providers.base import ModelInfo, Request
from deepctx.providers.caching import BreakpointPlan
from deepctx.providers.endpoint import Endpoint
from deepctx.providers.formats.history import EncodedHistory, Segment
from deepctx.providers.formats.inputs import (
    EMPTY_PLACEHOLDER,
    Input,
    merge_user_inputs,
    move_result_images,
    sanitize_input,
    split_inputs,
)
from deepctx.providers.formats.schemas import move_schema_to_description, normalize_schema
from deepctx.providers.json_values import JsonObject, encode_json
from deepctx.providers.profiles import HOUR_SECONDS, Dialect
from deepctx.providers.response_builder import ResponseBuilder
from deepctx.session.entries import AssistantMessage, ProviderState, ToolResult, ToolSpec, Usage, UserMessage
from deepctx.util.text import sanitize_text

# These stand in for the missing side where two messages of one role would be adjacent.
USER_FILLER = UserMessage(text="(continue)")
ASSISTANT_FILLER = AssistantMessage(text="(results received)")
# Kimi's chat template takes the tool's name from the call id.
_INDEXED_CALL_ID = re.compile(r"functions\.[\w-]+:\d+")


class StreamParser(ABC):
    """Applies the events of one stream to `builder`."""

    def __init__(self, builder: ResponseBuilder) -> None:
        self.builder = builder

    @abstractmethod
    def handle_event(self, event: JsonObject) -> bool:
        """Apply `event`, and return whether it ends the stream. Raises AttemptError for an error event."""

    @abstractmethod
    def get_replay_data(self) -> Any:
        """Return what the server requires back with this reply, such as signatures, or a falsy value."""

    @staticmethod
    @abstractmethod
    def parse_usage(response: JsonObject) -> Usage:
        """Return the token counts of a response object, streamed or not."""


class EncodedRequest(Struct, frozen=True):
    """A request body, with what is needed to interpret the reply to it."""

    body: bytes
    digest: int  # the checksum of the prompt, to which the reply's reasoning may be bound
    max_output_tokens: int


class RequestEncoder(ABC):
    """Encodes requests for one model. It keeps the last request's encoded messages and reuses the unchanged ones."""

    path: ClassVar[str]
    parser_class: ClassVar[type[StreamParser]]
    messages_field: ClassVar[str] = "messages"
    system_field: ClassVar[str | None] = None
    supports_result_images: ClassVar[bool] = True

    def __init__(self, endpoint: Endpoint, info: ModelInfo, dialect: Dialect) -> None:
        self.endpoint = endpoint
        self.info = info
        self.dialect = dialect
        self.url = endpoint.base_url + self.path
        self.used_call_ids: set[str] = set()
        self._state_source = f"{info.provider}/{info.name}"
        if dialect.chat_tools_workaround == "responses":
            self._state_source += "#responses"  # the two formats cannot read each other's state
        self._reset_history("", ())

    @abstractmethod
    def build_options(self, request: Request, max_output_tokens: int) -> JsonObject:
        """Return the body's fields other than the model, the tools and the messages."""

    @abstractmethod
    def encode_tool(self, tool: ToolSpec) -> JsonObject:
        """Return the definition of one tool, whose schema is already normalized."""

    @abstractmethod
    def encode_system_prompt(self, system: str, has_breakpoint: bool) -> JsonObject:
        """Return the first message, or the only element of `system_field` if the format has one."""

    @abstractmethod
    def encode_inputs(self, inputs: Sequence[Input]) -> list[JsonObject]:
        """Encode consecutive tool results and user messages."""

    @abstractmethod
    def encode_reply(self, message: AssistantMessage, replay_data: Any, has_breakpoint: bool) -> list[JsonObject]:
        """Encode an assistant message. `replay_data` is from `StreamParser.get_replay_data`, or None."""

    def plan_breakpoints(self, request: Request) -> BreakpointPlan:
        """Return the positions to mark for the prompt cache. By default there are none."""
        return BreakpointPlan()

    def strip_reasoning(self, replay_data: Any) -> Any:
        """Return the part of `replay_data` that is still sent once its reasoning is invalid. By default, none."""
        return None

    @property
    def thinking_enabled(self) -> bool | None:
        """The `thinkingEnabled` setting, or None if it is unset or the server rejects it."""
        if self.dialect.chat_tools_workaround == "no-reasoning":
            return False
        is_enabled = self.endpoint.settings.thinking_enabled
        if not self.dialect.supports_reasoning_options:
            return None
        if is_enabled is False and not self.dialect.supports_disabled_thinking:
            return None
        return is_enabled

    @property
    def reasoning_effort(self) -> str | None:
        """The `reasoningEffort` setting, lowered to a value that the server accepts."""
        effort = self.endpoint.settings.reasoning_effort
        if not self.dialect.supports_reasoning_options:
            return None
        if effort in ("xhigh", "max") and self.dialect.max_effort == "high":
            return "high"
        return effort

    def encode_request(self, request: Request) -> EncodedRequest:
        """Build the body. The same request always gives the same bytes, which prompt caches depend on."""
        if request.system != self._system or request.tools != self._tools:
            self._reset_history(request.system, request.tools)
        self._history.update(request.messages)
        plan = self.plan_breakpoints(request)
        chunks = self._history.render(length - 1 for length in sorted(plan.prefix_lengths))
        max_output_tokens = max(1, min(request.max_output_tokens, self.info.max_output_tokens))
        fields = {"model": self.info.name, **self.build_options(request, max_output_tokens)}
        if request.system.strip():
            system_prompt = self.encode_system_prompt(sanitize_text(request.system), plan.marks_system_prompt)
            if self.system_field:
                fields[self.system_field] = [system_prompt]
            else:
                chunks.insert(0, encode_json(system_prompt))
        options = encode_json(fields)
        # The envelope is attached to the first and last chunks, so that the history is copied only once.
        chunks[0] = options.removesuffix(b"}") + self._tools_field + f',"{self.messages_field}":['.encode() + chunks[0]
        chunks[-1] += b"]}"
        return EncodedRequest(b",".join(chunks), self._history.digest, max_output_tokens)

    def build_provider_state(self, parser: StreamParser, request: EncodedRequest) -> ProviderState | None:
        """Return the parser's replay data for the log, with the model and the prompt that it belongs to."""
        replay_data = parser.get_replay_data()
        data = {"after": request.digest, "parts": msgspec.json.decode(encode_json(replay_data))}
        if any(_INDEXED_CALL_ID.fullmatch(call.id) for call in parser.builder.tool_calls):
            data["has_indexed_call_ids"] = True
        elif not replay_data:
            return None
        return ProviderState(self._state_source, data)

    def _reset_history(self, system: str, tools: Sequence[ToolSpec]) -> None:
        self._system = system
        self._tools = tools
        self._tools_field = b""
        if sent_tools := [self._adapt_tool(tool) for tool in tools if tool.name not in self.dialect.omitted_tools]:
            self._tools_field = b',"tools":' + encode_json([self.encode_tool(tool) for tool in sent_tools])
        self._history = EncodedHistory(self._encode_segment, crc32(encode_json(system) + self._tools_field))

    def _adapt_tool(self, tool: ToolSpec) -> ToolSpec:
        if tool.name in self.dialect.schemaless_tools:
            tool = move_schema_to_description(tool)
        return replace(tool, parameters=normalize_schema(tool.parameters))

    def _encode_segment(self, segment: Segment, breakpoints: tuple[int, ...]) -> bytes:
        wire_call_ids = self._map_call_ids(segment)
        if segment.reply and segment.is_reply:
            self.used_call_ids.update(call.id for call in segment.reply.calls)
            reply = _sanitize_reply(segment.reply, wire_call_ids)
            replay_data = self._get_valid_replay_data(reply, segment.prefix_digest)
            return _encode_elements(self.encode_reply(reply, replay_data, bool(breakpoints)))
        inputs = []
        for index, message in enumerate(segment.messages or [USER_FILLER]):
            assert not isinstance(message, AssistantMessage)
            if isinstance(message, ToolResult) and message.call_id in wire_call_ids:
                message = replace(message, call_id=wire_call_ids[message.call_id])
            inputs.append(Input(sanitize_input(message, self.info.supports_images), index in breakpoints))
        return _encode_elements(self._encode_adapted_inputs(inputs))

    def _encode_adapted_inputs(self, inputs: Sequence[Input]) -> list[JsonObject]:
        if not self.supports_result_images:
            inputs = move_result_images(inputs)
        results, user_inputs = split_inputs(inputs)
        if not (user_inputs and self.dialect.requires_alternating_roles):
            return self.encode_inputs(inputs)
        encoded = []
        if results:
            # Mistral's templates skip calls and results, so they see two user messages unless a reply comes between.
            encoded += self.encode_inputs(results)
            encoded += self.encode_reply(ASSISTANT_FILLER, None, has_breakpoint=False)
        return encoded + self.encode_inputs([merge_user_inputs(user_inputs)])

    def _map_call_ids(self, segment: Segment) -> dict[str, str]:
        """Return the ids to send in place of the logged ones, where the model's template needs a particular form."""
        if segment.reply is None:
            return {}
        numbered_calls = enumerate(segment.reply.calls, segment.first_call_index)
        if self.dialect.call_id_style == "alphanumeric":
            return {call.id: f"c{index:08}" for index, call in numbered_calls}
        if self.dialect.call_id_style == "indexed" or self._get_state_data(segment.reply).get("has_indexed_call_ids"):
            return {call.id: f"functions.{call.name}:{index}" for index, call in numbered_calls}
        return {}

    def _get_state_data(self, message: AssistantMessage) -> JsonObject:
        """Provider state is sent only to the model that produced it."""
        if message.replay is None or message.replay.source != self._state_source:
            return {}
        data: JsonObject = message.replay.data
        return data

    def _get_valid_replay_data(self, message: AssistantMessage, prefix_digest: int) -> Any:
        """Bound reasoning is sent only after exactly the prefix that it followed."""
        data = self._get_state_data(message)
        if not data.get("parts"):
            return None
        is_prefix_changed = message.rewritten or data["after"] != prefix_digest
        if message.id < self.dialect.min_reasoning_message_id or (self.info.binds_reasoning and is_prefix_changed):
            return self.strip_reasoning(data["parts"])
        return data["parts"]


def add_cache_control(block: JsonObject, info: ModelInfo) -> JsonObject:
    """Return `block` with an Anthropic-style cache breakpoint of the model's TTL."""
    cache_control = {"type": "ephemeral"}
    if info.cache_ttl_seconds >= HOUR_SECONDS:
        cache_control["ttl"] = "1h"
    return block | {"cache_control": cache_control}


def _encode_elements(elements: list[JsonObject]) -> bytes:
    """Encode the elements of a JSON array, without its brackets."""
    return encode_json(elements)[1:-1]


def _sanitize_reply(message: AssistantMessage, wire_call_ids: dict[str, str]) -> AssistantMessage:
    if not (message.calls or message.text.strip()):
        return replace(message, text=EMPTY_PLACEHOLDER)
    calls = tuple(replace(call, id=wire_call_ids.get(call.id, call.id)) for call in message.calls)
    return replace(message, text=sanitize_text(message.text), calls=calls)
