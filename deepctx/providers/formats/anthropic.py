"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import override

from deepctx.providers.base import Request
from deepctx.providers.caching import BreakpointPlan, plan_anthropic_breakpoints
from deepctx.providers.errors import parse_stream_error
from deepctx.providers.families import is_claude, uses_thinking_budget
from deepctx.providers.formats.base import RequestEncoder, StreamParser, add_cache_control
from deepctx.providers.formats.inputs import Input, InputMessage
from deepctx.providers.formats.layout import CALL_BLOCK, TEXT_BLOCK, Block, Layout, arrange_blocks, is_reasoning_block
from deepctx.providers.json_values import JsonObject, get_nested, get_token_count
from deepctx.providers.response_builder import PartialToolCall, ResponseBuilder
from deepctx.session.entries import AssistantMessage, Image, ToolResult, ToolSpec, Usage
from deepctx.session.history import decode_arguments

THINKING_BUDGET_TOKENS = frozendict(low=2048, medium=8192, high=16_384, xhigh=24_576, max=30_000)
MIN_THINKING_BUDGET_TOKENS = 1024
MAX_THINKING_BUDGET_FRACTION = 0.75  # of the output limit


class AnthropicParser(StreamParser):
    """Parses a Messages stream, and records the order of its blocks as a layout."""

    def __init__(self, builder: ResponseBuilder) -> None:
        super().__init__(builder)
        self._usage_fields: JsonObject = {}
        # Each of these is keyed by the block's index in the stream.
        self._blocks: dict[int, JsonObject] = {}
        self._calls: dict[int, PartialToolCall] = {}
        self._thinking_fragments: dict[int, list[str]] = {}

    @override
    def handle_event(self, event: JsonObject) -> bool:
        match event.get("type"):
            case "message_start":
                self._update_usage(event["message"].get("usage"))
            case "content_block_start":
                self._start_block(event["index"], event["content_block"])
            case "content_block_delta" if event["index"] in self._blocks:
                self._extend_block(event["index"], event["delta"])
            case "message_delta":
                self._update_usage(event.get("usage"))
                if reason := get_nested(event, "delta", "stop_reason"):
                    details = event["delta"].get("stop_details")
                    self.builder.finish(reason, get_nested(details, "explanation") or get_nested(details, "category"))
            case "message_stop":
                self.builder.stop_reason = self.builder.stop_reason or "end"
                return True
            case _ if event.get("error"):
                raise parse_stream_error(event)
        return False

    @override
    def get_replay_data(self) -> Layout | None:
        for index, fragments in self._thinking_fragments.items():
            self._blocks[index]["thinking"] = "".join(fragments)
        layout = list(self._blocks.values())
        return layout if any(map(is_reasoning_block, layout)) else None

    @override
    @staticmethod
    def parse_usage(response: JsonObject) -> Usage:
        cache_read = get_token_count(response, "usage", "cache_read_input_tokens")
        cache_write = get_token_count(response, "usage", "cache_creation_input_tokens")
        return Usage(
            input=get_token_count(response, "usage", "input_tokens") + cache_read + cache_write,
            output=get_token_count(response, "usage", "output_tokens"),
            cache_read=cache_read,
            cache_write=cache_write,
        )

    def _start_block(self, index: int, block: JsonObject) -> None:
        match block.get("type"):
            case "text":
                self._blocks[index] = {"type": TEXT_BLOCK, "length": 0}
            case "thinking":
                self.builder.start_reasoning_block()
                self._blocks[index] = {"type": "thinking", "thinking": "", "signature": ""}
                self._thinking_fragments[index] = []
            case "redacted_thinking":
                self._blocks[index] = {"type": "redacted_thinking", "data": block["data"]}
            case "tool_use":
                self._blocks[index] = {"type": CALL_BLOCK}
                self._calls[index] = self.builder.start_tool_call(block.get("id"), block.get("name"))
            case _:
                return
        self._extend_block(index, block)  # a block may start with content

    def _extend_block(self, index: int, delta: JsonObject) -> None:
        block = self._blocks[index]
        if block["type"] == TEXT_BLOCK:
            text = delta.get("text") or ""
            self.builder.append_text(text)
            block["length"] += len(text)
        elif block["type"] == CALL_BLOCK:
            self._extend_call(self._calls[index], delta)
        elif block["type"] == "thinking":
            thinking = delta.get("thinking") or ""
            self.builder.append_reasoning(thinking)
            self._thinking_fragments[index].append(thinking)
            block["signature"] += delta.get("signature") or ""

    def _extend_call(self, call: PartialToolCall, delta: JsonObject) -> None:
        if fragment := delta.get("partial_json"):
            if call.is_complete:  # some servers send the arguments whole, and then again in fragments
                call.fragments.clear()
                call.is_complete = False
            self.builder.append_arguments(call, fragment)
        elif arguments := delta.get("input"):
            call.is_complete = True
            self.builder.append_arguments(call, arguments)

    def _update_usage(self, usage: JsonObject | None) -> None:
        """Each count is cumulative, and a missing or null one keeps its earlier value."""
        self._usage_fields |= {name: value for name, value in (usage or {}).items() if value is not None}
        self.builder.usage = self.parse_usage({"usage": self._usage_fields})


class AnthropicEncoder(RequestEncoder):
    """Encodes Messages requests."""

    path = "/v1/messages"
    parser_class = AnthropicParser
    system_field = "system"

    @override
    def plan_breakpoints(self, request: Request) -> BreakpointPlan:
        # A gateway may serve Claude under any name, and other models ignore the marks.
        return plan_anthropic_breakpoints(request) if self.dialect.supports_cache_options else BreakpointPlan()

    @override
    def build_options(self, request: Request, max_output_tokens: int) -> JsonObject:
        if uses_thinking_budget(self.info.name):
            options = self._build_budget_options(max_output_tokens)
        else:
            options = self._build_adaptive_options()
        if request.purpose == "heartbeat":
            options["max_tokens"] = self._get_heartbeat_output_limit(options)
        else:
            options |= {"max_tokens": max_output_tokens, "stream": True}
        return options

    @override
    def encode_tool(self, tool: ToolSpec) -> JsonObject:
        return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}

    @override
    def encode_system_prompt(self, system: str, has_breakpoint: bool) -> JsonObject:
        block = _encode_text(system)
        return add_cache_control(block, self.info) if has_breakpoint else block

    @override
    def encode_inputs(self, inputs: Sequence[Input]) -> list[JsonObject]:
        blocks = []
        for message, has_breakpoint in inputs:
            if isinstance(message, ToolResult):
                blocks.append(_encode_tool_result(message))
            else:
                blocks += _encode_content(message)
            if has_breakpoint:
                blocks[-1] = add_cache_control(blocks[-1], self.info)
        return [{"role": "user", "content": blocks}]

    @override
    def encode_reply(
        self, message: AssistantMessage, replay_data: Layout | None, has_breakpoint: bool
    ) -> list[JsonObject]:
        blocks = [_encode_reply_block(block) for block in arrange_blocks(message, replay_data)]
        if has_breakpoint:
            blocks[-1] = add_cache_control(blocks[-1], self.info)
        return [{"role": "assistant", "content": blocks}]

    def _build_budget_options(self, max_output_tokens: int) -> JsonObject:
        is_enabled = self.thinking_enabled
        if is_enabled is None:
            is_enabled = bool(self.reasoning_effort)
        max_budget = int(max_output_tokens * MAX_THINKING_BUDGET_FRACTION)
        budget = min(THINKING_BUDGET_TOKENS[self.reasoning_effort or "medium"], max_budget)
        if not is_enabled or budget < MIN_THINKING_BUDGET_TOKENS:
            return {}
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}

    def _build_adaptive_options(self) -> JsonObject:
        options: JsonObject = {}
        if self.reasoning_effort:
            options["output_config"] = {"effort": self.reasoning_effort}
        is_enabled_by_default = self.dialect.supports_reasoning_options and is_claude(self.info.name)
        if self.thinking_enabled is False:
            options["thinking"] = {"type": "disabled"}
        elif self.thinking_enabled or is_enabled_by_default:
            options["thinking"] = {"type": "adaptive", "display": "summarized"}
        return options

    def _get_heartbeat_output_limit(self, options: JsonObject) -> int:
        # The limit must exceed the thinking budget, and changing the budget would miss the cache.
        if budget := get_token_count(options, "thinking", "budget_tokens"):
            return budget + 1
        return 0 if is_claude(self.info.name) else 1


def _encode_text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _encode_image(image: Image) -> JsonObject:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def _encode_content(message: InputMessage) -> list[JsonObject]:
    return [*map(_encode_image, message.images), _encode_text(message.text)]


def _encode_tool_result(result: ToolResult) -> JsonObject:
    block: JsonObject = {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text}
    if result.images:
        block["content"] = _encode_content(result)
    elif result.failed:
        block["is_error"] = True  # rejected together with an image
    return block


def _encode_reply_block(block: Block) -> JsonObject:
    if call := block.call:
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": decode_arguments(call)}
    if block.text:
        return _encode_text(block.text)
    return block.fields
