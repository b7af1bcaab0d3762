"""OpenAI's Responses API, used statelessly: nothing is stored on the server."""

from collections.abc import Sequence
from typing import override

from deepctx.providers.base import Request
from deepctx.providers.caching import BreakpointPlan, plan_openai_breakpoints
from deepctx.providers.errors import parse_stream_error
from deepctx.providers.families import get_gpt_version, is_openai_reasoning_model
from deepctx.providers.formats.base import StreamParser
from deepctx.providers.formats.content_parts import Content, ContentPartEncoder
from deepctx.providers.formats.layout import CALL_BLOCK, TEXT_BLOCK, Block, Layout, arrange_blocks, is_reasoning_block
from deepctx.providers.json_values import JsonObject, get_nested, get_objects, get_token_count
from deepctx.providers.profiles import MINUTE_SECONDS
from deepctx.providers.response_builder import PartialToolCall, ResponseBuilder
from deepctx.session.entries import AssistantMessage, ToolSpec, Usage

MIN_OUTPUT_TOKENS = 16
MAX_CACHE_KEY_CHARS = 64
MAX_DEFAULT_CACHE_TTL_SECONDS = 30 * MINUTE_SECONDS  # a longer TTL has to be requested
_REASONING_ITEM_FIELDS = ("type", "id", "summary", "content", "encrypted_content")


class ResponsesParser(StreamParser):
    """Parses a Responses stream, and records the order of its output items as a layout."""

    def __init__(self, builder: ResponseBuilder) -> None:
        super().__init__(builder)
        self._calls_by_id: dict[str, PartialToolCall] = {}
        self._layout: Layout = []
        self._streamed_chars = 0  # of the message item that is not done yet

    @override
    def handle_event(self, event: JsonObject) -> bool:
        builder = self.builder
        event_type = str(event.get("type")).removeprefix("response.")
        match event_type:
            case "refusal.delta":
                builder.append_refusal(event["delta"])
                self._streamed_chars += len(event["delta"])
            case "output_text.delta":
                builder.append_text(event["delta"])
                self._streamed_chars += len(event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                builder.append_reasoning(event["delta"])
            case "reasoning_summary_part.added":
                builder.start_reasoning_block()
            case "output_item.added" if event["item"].get("type") == "function_call":
                self._find_or_start_call(event["item"])
            case "function_call_arguments.delta" if builder.tool_calls:
                call = self._calls_by_id.get(event.get("item_id", ""), builder.tool_calls[-1])
                builder.append_arguments(call, event["delta"])
            case "output_item.done":
                self._finish_item(event["item"])
            case "completed" | "incomplete":
                self._finish_response(event["response"], is_incomplete=event_type == "incomplete")
                return True
            case "failed":
                raise parse_stream_error(event["response"])
            case _ if event_type == "error" or event.get("error"):
                raise parse_stream_error(event)
        return False

    @override
    def get_replay_data(self) -> Layout | None:
        layout = [fields for fields in self._layout if _is_replayable(fields)]
        if any(is_reasoning_block(fields) or "phase" in fields for fields in layout):
            return layout
        return None

    @override
    @staticmethod
    def parse_usage(response: JsonObject) -> Usage:
        usage = response.get("usage")
        cache_read = get_token_count(usage, "input_tokens_details", "cached_tokens")
        cache_write = get_token_count(usage, "input_tokens_details", "cache_write_tokens")
        return Usage(
            input=max(get_token_count(usage, "input_tokens"), cache_read + cache_write),
            output=get_token_count(usage, "output_tokens"),
            cache_read=cache_read,
            cache_write=cache_write,
        )

    def _find_or_start_call(self, item: JsonObject) -> PartialToolCall:
        """Some servers identify a call by `id` in one event, and by `call_id` alone in the next."""
        call_id = item.get("call_id")
        call = self._calls_by_id.get(item.get("id") or call_id or "")
        if call is None and self.builder.tool_calls:
            last_call = self.builder.tool_calls[-1]
            if not last_call.is_complete and last_call.id == call_id:
                call = last_call
        if call is None:
            call = self.builder.start_tool_call(call_id, item.get("name"))
        for identifier in filter(None, (item.get("id"), call_id)):
            self._calls_by_id[identifier] = call
        return call

    def _finish_item(self, item: JsonObject) -> None:
        attributes = _select_fields(item, ("id", "phase"))
        match item.get("type"):
            case "function_call":
                call = self._find_or_start_call(item)
                call.is_complete = True
                if item.get("arguments"):
                    call.fragments = [str(item["arguments"])]
                self._layout.append({"type": CALL_BLOCK, **attributes})
            case "message":
                self._layout.append({"type": TEXT_BLOCK, "length": self._finish_text(item), **attributes})
            case "reasoning":
                self._layout.append({"summary": []} | _select_fields(item, _REASONING_ITEM_FIELDS))

    def _finish_text(self, item: JsonObject) -> int:
        """Append the item's text unless it was streamed, and return its length."""
        length = self._streamed_chars
        self._streamed_chars = 0
        if length:
            return length
        for part in item.get("content") or ():
            self.builder.append_text(part.get("text"))
            self.builder.append_refusal(part.get("refusal"))
            length += len(part.get("text") or part.get("refusal") or "")
        return length

    def _update_encrypted_content(self, final_items: list[JsonObject]) -> None:
        """Azure may send a reasoning item's `encrypted_content` only with the final response."""
        encrypted_content_by_id = {item.get("id"): item.get("encrypted_content") for item in final_items}
        for fields in filter(is_reasoning_block, self._layout):
            if encrypted_content := encrypted_content_by_id.get(fields.get("id")):
                fields.setdefault("encrypted_content", encrypted_content)

    def _finish_response(self, response: JsonObject, is_incomplete: bool) -> None:
        if not self._layout:  # the server sent no `output_item.done` events
            for item in response.get("output") or ():
                self._finish_item(item)
        self._update_encrypted_content(get_objects(response, "output"))
        self.builder.usage = self.parse_usage(response)
        reason = get_nested(response, "incomplete_details", "reason")
        self.builder.finish(reason or ("max_output_tokens" if is_incomplete else "completed"))


class ResponsesEncoder(ContentPartEncoder):
    """Encodes Responses requests, each with the whole history."""

    path = "/responses"
    parser_class = ResponsesParser
    messages_field = "input"

    @override
    def plan_breakpoints(self, request: Request) -> BreakpointPlan:
        return plan_openai_breakpoints(request) if self.info.caches_at_breakpoints else BreakpointPlan()

    @override
    def strip_reasoning(self, replay_data: Layout) -> Layout:
        return [fields for fields in replay_data if not is_reasoning_block(fields)]  # which keeps each `phase`

    @override
    def build_options(self, request: Request, max_output_tokens: int) -> JsonObject:
        is_heartbeat = request.purpose == "heartbeat"
        options: JsonObject = {
            "store": False,
            "stream": not is_heartbeat,
            "max_output_tokens": MIN_OUTPUT_TOKENS if is_heartbeat else max(MIN_OUTPUT_TOKENS, max_output_tokens),
        }
        options |= self._build_reasoning_options()
        if self.dialect.supports_cache_options:
            options |= self._build_cache_options(request)
        return options

    @override
    def encode_tool(self, tool: ToolSpec) -> JsonObject:
        return {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": False,
        }

    @override
    def encode_system_prompt(self, system: str, has_breakpoint: bool) -> JsonObject:
        # Not `instructions`, which GPT-6.2 and later place after the input, outside the cache.
        return {"role": self.dialect.system_role, "content": self.encode_content(system, (), has_breakpoint)}

    @override
    def encode_text_part(self, text: str, has_breakpoint: bool) -> JsonObject:
        part: JsonObject = {"type": "input_text", "text": text}
        if has_breakpoint:
            part["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return part

    @override
    def encode_image_part(self, data_url: str) -> JsonObject:
        return {"type": "input_image", "image_url": data_url, "detail": "high"}

    @override
    def encode_tool_result(self, call_id: str, content: Content) -> JsonObject:
        return {"type": "function_call_output", "call_id": call_id, "output": content}

    @override
    def encode_reply(
        self, message: AssistantMessage, replay_data: Layout | None, has_breakpoint: bool
    ) -> list[JsonObject]:
        items = []
        follows_reasoning = False
        for block in arrange_blocks(message, replay_data):
            if is_reasoning_block(block.fields):
                items.append(block.fields)
                follows_reasoning = True
            else:
                # An item's id is rejected without the reasoning item that preceded it.
                items.append(_encode_output_item(block, block.fields.get("id") if follows_reasoning else None))
        return items

    def _build_reasoning_options(self) -> JsonObject:
        if not (is_openai_reasoning_model(self.info.name) or self.thinking_enabled or self.reasoning_effort):
            return {}
        options: JsonObject = {"include": ["reasoning.encrypted_content"]}
        if self.thinking_enabled is False:
            options["reasoning"] = {"effort": "none"}
        elif self.dialect.supports_reasoning_options:
            options["reasoning"] = {"summary": "auto"}
            if self.reasoning_effort:
                options["reasoning"]["effort"] = self.reasoning_effort
        return options

    def _build_cache_options(self, request: Request) -> JsonObject:
        options: JsonObject = {}
        if request.session_id:
            options["prompt_cache_key"] = request.session_id[:MAX_CACHE_KEY_CHARS]
        has_long_ttl = self.info.cache_ttl_seconds > MAX_DEFAULT_CACHE_TTL_SECONDS
        if get_gpt_version(self.info.name) < (5, 6):
            if has_long_ttl:
                options["prompt_cache_retention"] = "24h"
            return options
        cache_options: JsonObject = {}
        if has_long_ttl:
            cache_options["ttl"] = "12h"
        if request.purpose == "heartbeat":
            cache_options["prewarm"] = True
        if cache_options:
            options["prompt_cache_options"] = cache_options
        return options


def _is_replayable(fields: JsonObject) -> bool:
    """Nothing is stored on the server, so a reasoning item with only an id refers to nothing."""
    return not is_reasoning_block(fields) or "encrypted_content" in fields or "content" in fields


def _select_fields(item: JsonObject, names: Sequence[str]) -> JsonObject:
    return {name: item[name] for name in names if item.get(name)}


def _encode_output_item(block: Block, item_id: str | None) -> JsonObject:
    item: JsonObject
    if call := block.call:
        item = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
    else:
        item = {"type": "message", "role": "assistant", "content": block.text}
        item |= _select_fields(block.fields, ("phase",))
        if item_id:
            item["status"] = "completed"
            item["content"] = [{"type": "output_text", "text": block.text, "annotations": []}]
    if item_id:
        item["id"] = item_id
    return item
