"""Chat Completions, as DeepSeek, OpenRouter, Gemini and compatible servers implement it."""

from typing import Any, override

from msgspec import Struct

from deepctx.providers.base import Request
from deepctx.providers.caching import BreakpointPlan, plan_anthropic_breakpoints
from deepctx.providers.errors import parse_stream_error
from deepctx.providers.formats.base import StreamParser, add_cache_control
from deepctx.providers.formats.content_parts import Content, ContentPartEncoder
from deepctx.providers.json_values import JsonObject, get_nested, get_token_count
from deepctx.providers.response_builder import PartialToolCall, ResponseBuilder
from deepctx.providers.sse import DONE_EVENT
from deepctx.providers.stop_reasons import is_abnormal_stop_reason
from deepctx.session.entries import AssistantMessage, ToolSpec, Usage

MAX_PLAUSIBLE_COST = 1e6
MIN_OPENROUTER_OUTPUT_TOKENS = 16  # some routes reject a lower limit
# Google's documented placeholder for a call that another model made.
PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_TEXT_FIELD_BY_DETAIL_TYPE = frozendict({"reasoning.text": "text", "reasoning.summary": "summary"})


class _ReasoningDetail(Struct):
    """One of OpenRouter's `reasoning_details`, which arrives in fragments and must be sent back whole."""

    fields: JsonObject
    fragments: list[str] = []

    def is_continued_by(self, delta: JsonObject) -> bool:
        is_same_block = all(self.fields.get(key) == delta.get(key) for key in ("type", "index"))
        return is_same_block and bool(self.fragments) and not self.fields.get("signature")

    def extend(self, delta: JsonObject) -> None:
        self.fields |= {name: value for name, value in delta.items() if value}
        if text_field := _TEXT_FIELD_BY_DETAIL_TYPE.get(delta.get("type", "")):
            self.fragments.append(str(delta.get(text_field) or ""))

    def to_json(self) -> JsonObject:
        if not self.fragments:
            return self.fields
        return self.fields | {_TEXT_FIELD_BY_DETAIL_TYPE[self.fields["type"]]: "".join(self.fragments)}


class ChatParser(StreamParser):
    """Parses a Chat Completions stream, or an unstreamed completion."""

    def __init__(self, builder: ResponseBuilder) -> None:
        super().__init__(builder)
        self._calls_by_index: dict[Any, PartialToolCall] = {}
        self._extra_content: dict[PartialToolCall, JsonObject] = {}
        self._reasoning_details: list[_ReasoningDetail] = []
        self._reasoning_field = ""

    @override
    def handle_event(self, event: JsonObject) -> bool:
        if event is DONE_EVENT:
            self.builder.stop_reason = self.builder.stop_reason or "end"
            return True
        if event.get("error") or event.get("object") == "error":
            raise parse_stream_error(event)
        if event.get("usage"):
            self._handle_usage(event)
        if choices := event.get("choices"):
            self._handle_choice(choices[0])
        return False

    @override
    def get_replay_data(self) -> JsonObject:
        data: JsonObject = {}
        if self._reasoning_field:
            data["field"] = self._reasoning_field
        if self._reasoning_details:
            data["details"] = [detail.to_json() for detail in self._reasoning_details]
        if self._extra_content:
            data["extras"] = [self._extra_content.get(call) for call in self.builder.tool_calls]
        return data

    @override
    @staticmethod
    def parse_usage(response: JsonObject) -> Usage:
        usage = response.get("usage")
        prompt_tokens = get_token_count(usage, "prompt_tokens")
        output_tokens = get_token_count(usage, "completion_tokens")
        total_tokens = get_token_count(usage, "total_tokens")
        cache_read = (
            get_token_count(usage, "prompt_tokens_details", "cached_tokens")
            or get_token_count(usage, "prompt_cache_hit_tokens")
            or get_token_count(usage, "cached_tokens")
            or get_token_count(usage, "cache_read_input_tokens")
        )
        cache_write = get_token_count(usage, "prompt_tokens_details", "cache_write_tokens")
        cache_write = cache_write or get_token_count(usage, "cache_creation_input_tokens")
        cached_tokens = cache_read + cache_write
        if cached_tokens > prompt_tokens or total_tokens == prompt_tokens + cached_tokens + output_tokens:
            prompt_tokens += cached_tokens  # some gateways to Claude exclude them from `prompt_tokens`
        output_tokens = max(output_tokens, total_tokens - prompt_tokens)  # Gemini counts reasoning only in the total
        return Usage(input=prompt_tokens, output=output_tokens, cache_read=cache_read, cache_write=cache_write)

    def _handle_usage(self, event: JsonObject) -> None:
        usage = event["usage"]
        if get_token_count(usage, "prompt_tokens"):
            self.builder.usage = self.parse_usage(event)
        cost = usage.get("cost")
        # With the user's own upstream key (BYOK), OpenRouter's figure is only its fee.
        if isinstance(cost, float) and 0 < cost < MAX_PLAUSIBLE_COST and not usage.get("is_byok"):
            self.builder.billed_cost = cost

    def _handle_choice(self, choice: JsonObject) -> None:
        if choice.get("error"):
            raise parse_stream_error(choice)
        self._handle_delta(choice.get("delta") or choice.get("message") or {})
        # OpenRouter may normalize an upstream failure or refusal to "stop".
        native_reason = choice.get("native_finish_reason")
        if native_reason and is_abnormal_stop_reason(native_reason):
            self.builder.finish(native_reason)
        elif reason := choice.get("finish_reason"):
            self.builder.finish(reason, _describe_content_filter(choice))

    def _handle_delta(self, delta: JsonObject) -> None:
        for field in ("reasoning_content", "reasoning"):
            if delta.get(field):
                self._reasoning_field = field
                self.builder.append_reasoning(delta[field])
                break  # some servers send the same text in both
        content = delta.get("content")
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        self.builder.append_text(content)
        self.builder.append_refusal(delta.get("refusal"))
        for detail_delta in delta.get("reasoning_details") or ():
            self._handle_reasoning_detail(detail_delta)
        for call_delta in delta.get("tool_calls") or ():
            self._handle_call_delta(call_delta)

    def _handle_reasoning_detail(self, delta: JsonObject) -> None:
        details = self._reasoning_details
        if not (details and details[-1].is_continued_by(delta)):
            details.append(_ReasoningDetail(dict(delta)))
        details[-1].extend(delta)

    def _handle_call_delta(self, delta: JsonObject) -> None:
        function = delta.get("function") or {}
        index = delta.get("index")
        call = self._calls_by_index.get(index)
        if call is None or _starts_new_call(call, index, delta.get("id"), function.get("name")):
            call = self.builder.start_tool_call()
            self._calls_by_index[index] = call
        call.id = call.id or str(delta.get("id") or "")
        call.name = call.name or str(function.get("name") or "")
        self.builder.append_arguments(call, function.get("arguments"))
        if delta.get("extra_content"):
            self._extra_content[call] = delta["extra_content"]


def _describe_content_filter(choice: JsonObject) -> str | None:
    """Name the categories that Azure's content filter blocked."""
    results = choice.get("content_filter_results") or {}
    categories = [category for category in results if get_nested(results, category, "filtered")]
    return f"content_filter: {', '.join(categories)}" if categories else None


def _starts_new_call(current: PartialToolCall, index: int | None, call_id: str | None, name: str | None) -> bool:
    """Some servers give every call the same index, or none; others give every fragment a new id."""
    if not current.name:
        return False
    if not call_id:
        return index is None and bool(name)
    return call_id != current.id and (index is None or bool(name))


class ChatEncoder(ContentPartEncoder):
    """Encodes Chat Completions requests in the server's dialect."""

    path = "/chat/completions"
    parser_class = ChatParser
    supports_result_images = False

    @override
    def plan_breakpoints(self, request: Request) -> BreakpointPlan:
        return plan_anthropic_breakpoints(request) if self.info.caches_at_breakpoints else BreakpointPlan()

    @override
    def build_options(self, request: Request, max_output_tokens: int) -> JsonObject:
        dialect = self.dialect
        options: JsonObject = {}
        if request.purpose == "heartbeat":
            options[dialect.max_tokens_field] = MIN_OPENROUTER_OUTPUT_TOKENS if dialect.is_openrouter else 1
        else:
            options |= {dialect.max_tokens_field: max_output_tokens, "stream": True}
            if dialect.supports_stream_options:
                options["stream_options"] = {"include_usage": True}
        if dialect.is_openrouter:
            options["plugins"] = [{"id": "context-compression", "enabled": False}]  # it truncates prompts silently
            if request.session_id:
                options["session_id"] = request.session_id
        return options | self._build_reasoning_options()

    @override
    def encode_tool(self, tool: ToolSpec) -> JsonObject:
        return encode_function_tool(tool)

    @override
    def encode_system_prompt(self, system: str, has_breakpoint: bool) -> JsonObject:
        return {"role": "system", "content": self.encode_content(system, (), has_breakpoint)}

    @override
    def encode_text_part(self, text: str, has_breakpoint: bool) -> JsonObject:
        part = {"type": "text", "text": text}
        return add_cache_control(part, self.info) if has_breakpoint else part

    @override
    def encode_image_part(self, data_url: str) -> JsonObject:
        return {"type": "image_url", "image_url": {"url": data_url}}

    @override
    def encode_tool_result(self, call_id: str, content: Content) -> JsonObject:
        return {"role": "tool", "tool_call_id": call_id, "content": content}

    @override
    def encode_reply(
        self, message: AssistantMessage, replay_data: JsonObject | None, has_breakpoint: bool
    ) -> list[JsonObject]:
        replay_data = replay_data or {}
        encoded: JsonObject = {"role": "assistant", "content": self._encode_reply_content(message, has_breakpoint)}
        if self.dialect.requires_reasoning_content:
            encoded["reasoning_content"] = message.reasoning
        elif "details" in replay_data:
            encoded["reasoning_details"] = replay_data["details"]
        elif "field" in replay_data:
            encoded[replay_data["field"]] = message.reasoning
        if message.calls:
            encoded["tool_calls"] = self._encode_tool_calls(message, replay_data.get("extras", []))
        return [encoded]

    def _build_reasoning_options(self) -> JsonObject:
        is_enabled = self.thinking_enabled
        effort = None if is_enabled is False else self.reasoning_effort
        style = self.dialect.thinking_style
        if style == "object" and effort:
            return {"reasoning": {"effort": effort}}
        options: JsonObject = {"reasoning_effort": effort} if effort else {}
        if is_enabled is None:
            return options
        match style:
            case "object":
                options["reasoning"] = {"enabled": is_enabled}
            case "switch":
                options["thinking"] = {"type": "enabled" if is_enabled else "disabled"}
            case "template":
                options["chat_template_kwargs"] = {"enable_thinking": is_enabled}
            case "effort" if not is_enabled:
                options["reasoning_effort"] = "none"
        return options

    def _encode_reply_content(self, message: AssistantMessage, has_breakpoint: bool) -> Content | None:
        if message.text.strip():
            return self.encode_content(message.text, (), has_breakpoint)
        if self.endpoint.profile.is_local or self.dialect.requires_reasoning_content:
            return message.text
        return None  # a gateway to Claude would turn "" into a blank text block, which is rejected

    def _encode_tool_calls(self, message: AssistantMessage, extras: list[JsonObject | None]) -> list[JsonObject]:
        calls: list[JsonObject] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
        if not extras and self.dialect.requires_thought_signatures:
            extras = [PLACEHOLDER_SIGNATURE]
        for call, extra_content in zip(calls, extras, strict=False):
            if extra_content:
                call["extra_content"] = extra_content
        return calls


def encode_function_tool(tool: ToolSpec) -> JsonObject:
    """Return the tool definition that Chat Completions and Ollama share."""
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}
