"""Ollama's native chat API."""

import json

from tests.support.server.chat_templates import render_chat_templates
from tests.support.server.recording import RecordedCall, RecordedMessage
from tests.support.server.rules import require
from tests.support.server.script import EventStream

DONE_REASONS = {"refused": "content_filter"}


def get_overflow_template(provider):
    return "the prompt is longer than the context length currently available to the model"


def parse_request(request):
    body = request.body
    require(body.get("truncate") is False, "without truncate: false, old messages would be dropped silently")
    require(body.get("options", {}).get("num_ctx"), "without num_ctx, the window would be 4,096 tokens")
    require(body.get("think") in (None, True, False, "low", "medium", "high"), "invalid think value")
    request.max_output_tokens = body["options"].get("num_predict")
    request.tools = [tool["function"]["name"] for tool in body.get("tools", [])]
    for message in body["messages"]:
        require(isinstance(message["content"], str), "content must be a string")
        if message["role"] == "system":
            request.system = message["content"]
        else:
            request.messages.append(_parse_message(message))
    render_chat_templates(request)


def _parse_message(message):
    return RecordedMessage(
        role=message["role"],
        text=message["content"],
        calls=[_parse_call(call) for call in message.get("tool_calls", [])],
        call_id=message.get("tool_call_id", ""),
        image_count=len(message.get("images", [])),
        reasoning=message.get("thinking", ""),
    )


def _parse_call(call):
    require(isinstance(call["function"]["arguments"], dict), "arguments must be an object")
    return RecordedCall(call["id"], call["function"]["name"], call["function"]["arguments"])


def build_error_body(request, error):
    return {"error": error.message}


def build_error_event(message, code):
    return {"error": message}


def _build_line(request, **message_fields):
    return {"model": request.model, "message": {"role": "assistant", "content": ""} | message_fields, "done": False}


def build_response(request, completion):
    reply = completion.reply
    response = _build_line(request) | {"done": True, "done_reason": completion.get_stop_reason(DONE_REASONS, "stop")}
    if reply.usage != "none":
        response |= {"prompt_eval_count": completion.input_tokens, "eval_count": completion.output_tokens}
    return response


def build_stream(request, completion):
    lines = [_build_line(request, thinking=text) for text in completion.split_text(completion.reply.reasoning)]
    lines += [_build_line(request, content=text) for text in completion.split_text(completion.reply.text)]
    for call in completion.calls:
        try:
            arguments = json.loads(call.arguments)
        except ValueError:
            arguments = call.arguments
        lines.append(_build_line(request, tool_calls=[{"function": {"name": call.name, "arguments": arguments}}]))
    return EventStream(lines, [build_response(request, completion)])


def format_event(event):
    return json.dumps(event, ensure_ascii=False) + "\n"
