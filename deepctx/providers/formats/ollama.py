"""Ollama's native chat API. Its OpenAI-compatible endpoint can neither set the window nor disable truncation."""

from collections.abc import Sequence
from typing import override

from deepctx.providers.base import Request
from deepctx.providers.errors import parse_stream_error
from deepctx.providers.formats.base import RequestEncoder, StreamParser
from deepctx.providers.formats.chat import encode_function_tool
from deepctx.providers.formats.inputs import Input, InputMessage
from deepctx.providers.json_values import JsonObject, get_token_count
from deepctx.session.entries import AssistantMessage, ToolResult, ToolSpec, Usage
from deepctx.session.history import decode_arguments


class OllamaParser(StreamParser):
    """Parses Ollama's JSON lines, in which each tool call arrives whole."""

    @override
    def handle_event(self, event: JsonObject) -> bool:
        if event.get("error"):
            raise parse_stream_error(event)
        builder = self.builder
        message = event.get("message") or {}
        builder.append_reasoning(message.get("thinking"))
        builder.append_text(message.get("content"))
        for raw_call in message.get("tool_calls") or ():
            function = raw_call["function"]
            call = builder.start_tool_call(raw_call.get("id"), function.get("name"))
            builder.append_arguments(call, function.get("arguments"))
        if not event.get("done"):
            return False
        builder.finish(event.get("done_reason") or "stop")
        builder.usage = self.parse_usage(event)
        return True

    @override
    def get_replay_data(self) -> bool:
        return self.builder.has_reasoning

    @override
    @staticmethod
    def parse_usage(response: JsonObject) -> Usage:
        return Usage(
            input=get_token_count(response, "prompt_eval_count"),
            output=get_token_count(response, "eval_count"),
        )


class OllamaEncoder(RequestEncoder):
    """Encodes `/api/chat` requests, each of which sets the window and disables truncation."""

    path = "/api/chat"
    parser_class = OllamaParser

    @override
    def build_options(self, request: Request, max_output_tokens: int) -> JsonObject:
        is_heartbeat = request.purpose == "heartbeat"
        options: JsonObject = {
            "stream": not is_heartbeat,
            "options": {"num_ctx": self.info.window, "num_predict": 1 if is_heartbeat else max_output_tokens},
            "truncate": False,
            "shift": False,
        }
        if self.reasoning_effort and self.thinking_enabled is not False:
            options["think"] = self.reasoning_effort
        elif self.thinking_enabled is not None:
            options["think"] = self.thinking_enabled
        return options

    @override
    def encode_tool(self, tool: ToolSpec) -> JsonObject:
        return encode_function_tool(tool)

    @override
    def encode_system_prompt(self, system: str, has_breakpoint: bool) -> JsonObject:
        return {"role": "system", "content": system}

    @override
    def encode_inputs(self, inputs: Sequence[Input]) -> list[JsonObject]:
        return [_encode_input(item.message) for item in inputs]

    @override
    def encode_reply(
        self, message: AssistantMessage, replay_data: bool | None, has_breakpoint: bool
    ) -> list[JsonObject]:
        encoded: JsonObject = {"role": "assistant", "content": message.text}
        if replay_data:
            encoded["thinking"] = message.reasoning
        if message.calls:
            encoded["tool_calls"] = [
                {"id": call.id, "function": {"name": call.name, "arguments": decode_arguments(call)}}
                for call in message.calls
            ]
        return [encoded]


def _encode_input(message: InputMessage) -> JsonObject:
    encoded: JsonObject = {"role": "user", "content": message.text}
    if isinstance(message, ToolResult):
        encoded |= {"role": "tool", "tool_name": message.name, "tool_call_id": message.call_id}
    if message.images:
        encoded["images"] = [image.data for image in message.images]
    return encoded
