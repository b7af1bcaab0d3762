"""OpenAI's Responses API, with nothing stored."""

from itertools import pairwise
from typing import NamedTuple

from tests.support.server import anthropic, chat
from tests.support.server.recording import RecordedCall, RecordedMessage
from tests.support.server.rules import compute_signature, parse_arguments, parse_gpt_version, require, validate_schema
from tests.support.server.script import EventStream

INCOMPLETE_REASONS = {"length": "max_output_tokens", "refused": "content_filter"}
# The id of an item that follows reasoning ends with this and the reasoning item's id.
REASONING_ID_SEPARATOR = "_after_"

build_error_body = chat.build_error_body
format_event = anthropic.format_event


class OutputItem(NamedTuple):
    initial: dict
    events: list  # those between `output_item.added` and `output_item.done`
    final_fields: dict


def get_overflow_template(provider):
    return "Your input exceeds the context window of this model. Please adjust your input and try again."


def parse_request(request):
    body = request.body
    request.system = body.get("instructions", "")
    request.max_output_tokens = body.get("max_output_tokens")
    require(body.get("store") is False, "this server stores nothing: send store: false")
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens: expected a value >= 16")
    for tool_index, tool in enumerate(body.get("tools", [])):
        require("strict" in tool, "strict must be set")
        validate_schema(tool["parameters"], tool_index)
        request.tools.append(tool["name"])
    if b'"prompt_cache_breakpoint":' in request.raw:
        require(parse_gpt_version(request.model) >= (5, 6), "prompt_cache_breakpoint is not supported on this model")
    _validate_reasoning_pairs(body["input"])
    for item in body["input"]:
        _parse_item(request, item)


def _validate_reasoning_pairs(items):
    reasoning_id = ""
    for item, next_item in pairwise([*items, {}]):
        if item.get("type") == "reasoning":
            reasoning_id = item["id"]
            error = f"Item '{reasoning_id}' was provided without its required following item"
            require(next_item.get("id", "").endswith(reasoning_id), error)
        required_id = item.get("id", "").partition(REASONING_ID_SEPARATOR)[2]
        require(required_id in ("", reasoning_id), f"Item '{item.get('id')}' was provided without its 'reasoning' item")


def _parse_item(request, item):
    if item.get("type") == "function_call_output":
        request.messages.append(_parse_content("tool", item["output"], item["call_id"]))
    elif item.get("role") in ("developer", "system"):
        require(not request.messages, "the developer message must come first")
        message = _parse_content("developer", item["content"])
        request.system = message.text
        request.has_system_breakpoint = message.has_cache_breakpoint
    elif item.get("role") == "user":
        request.messages.append(_parse_content("user", item["content"]))
    else:
        if not request.messages or request.messages[-1].role != "assistant":
            request.messages.append(RecordedMessage("assistant"))
        _parse_output_item(request, item, request.messages[-1])


def _parse_output_item(request, item, message):
    match item.get("type", "message"):
        case "function_call":
            message.calls.append(RecordedCall(item["call_id"], item["name"], parse_arguments(item["arguments"])))
        case "message":
            content = _parse_content("assistant", item["content"])
            require(not content.has_cache_breakpoint, "Unknown parameter: prompt_cache_breakpoint on output text")
            message.text += content.text
        case _:
            signature, _, prefix_hash = item.get("encrypted_content", "").partition(".")
            require(signature == compute_signature(item["id"], request.model), "The encrypted content is not valid")
            is_bound = parse_gpt_version(request.model) >= (6, 2)
            if is_bound and prefix_hash != _hash_prefix(request, request.messages[:-1]):
                request.dropped_reasoning_ids.append(item["id"])
            else:
                message.reasoning += "".join(part["text"] for part in item["summary"])


def _hash_prefix(request, messages):
    history = [(message.role, message.text, message.calls, message.image_count) for message in messages]
    return compute_signature(request.system, request.tools, history)


def _parse_content(role, content, call_id=""):
    parts = [{"text": content}] if isinstance(content, str) else content
    return RecordedMessage(
        role=role,
        text="".join(part.get("text", "") for part in parts),
        call_id=call_id,
        image_count=len([part for part in parts if "image_url" in part]),
        has_cache_breakpoint=any("prompt_cache_breakpoint" in part for part in parts),
    )


def build_error_event(message, code):
    return {"type": "error", "code": code or "server_error", "message": message, "param": None, "sequence_number": 1}


def build_response(request, completion):
    usage = {
        "input_tokens": completion.input_tokens,
        "input_tokens_details": {"cached_tokens": request.cache_read, "cache_write_tokens": request.cache_write},
        "output_tokens": completion.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": completion.input_tokens + completion.output_tokens,
    }
    return {
        "id": "resp",
        "object": "response",
        "created_at": 1,
        "model": request.model,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "status": "completed",
        "input_transformations": [
            {"type": "reasoning", "id": item_id, "action": "removed", "reason": "prefix_mismatch"}
            for item_id in request.dropped_reasoning_ids
        ],
        "usage": None if completion.reply.usage == "none" else usage,
    }


def _build_reasoning_item(request, completion, item_id):
    part = {"type": "summary_text", "text": completion.reply.reasoning}
    events = [{"type": "reasoning_summary_part.added", "summary_index": 0, "part": part | {"text": ""}}]
    for text in completion.split_text(part["text"]):
        events.append({"type": "reasoning_summary_text.delta", "summary_index": 0, "delta": text})
    initial = {"type": "reasoning", "id": item_id, "summary": [], "encrypted_content": "partial"}
    encrypted_content = f"{compute_signature(item_id, request.model)}.{_hash_prefix(request, request.messages)}"
    return OutputItem(initial, events, {"summary": [part], "encrypted_content": encrypted_content})


def _build_message_item(completion, item_id):
    part = {"type": "output_text", "text": completion.reply.text, "annotations": []}
    events = [{"type": "content_part.added", "content_index": 0, "part": part | {"text": ""}}]
    for text in completion.split_text(part["text"]):
        events.append({"type": "output_text.delta", "content_index": 0, "delta": text, "logprobs": []})
    initial = {"type": "message", "id": item_id, "role": "assistant", "status": "in_progress", "content": []}
    phase = "commentary" if completion.calls else "final_answer"
    return OutputItem(initial, events, {"content": [part], "status": "completed", "phase": phase})


def _build_refusal_item(explanation, item_id):
    initial = {"type": "message", "id": item_id, "role": "assistant", "status": "in_progress", "content": []}
    events = [{"type": "refusal.delta", "content_index": 0, "delta": explanation}]
    return OutputItem(
        initial, events, {"content": [{"type": "refusal", "refusal": explanation}], "status": "completed"}
    )


def _build_call_item(completion, call, item_id):
    initial = {"type": "function_call", "id": item_id, "call_id": call.id, "name": call.name, "arguments": ""}
    fragments = completion.split_text(call.arguments)
    events = [{"type": "function_call_arguments.delta", "delta": text} for text in fragments]
    return OutputItem(initial, events, {"arguments": call.arguments, "status": "completed"})


def _iter_output_items(request, completion):
    reply = completion.reply
    reply_id = compute_signature(request.tokens, completion.calls, reply.text)[:12]
    id_suffix = ""
    if reply.reasoning:
        yield _build_reasoning_item(request, completion, f"rs_{reply_id}")
        id_suffix = f"{REASONING_ID_SEPARATOR}rs_{reply_id}"
    if reply.text:
        yield _build_message_item(completion, f"msg_{reply_id}{id_suffix}")
    if reply.explanation:
        yield _build_refusal_item(reply.explanation, f"msg_refusal_{reply_id}{id_suffix}")
    for call in completion.calls:
        yield _build_call_item(completion, call, f"fc_{call.id}{id_suffix}")


def build_stream(request, completion):
    response = build_response(request, completion)
    events = [{"type": "created", "response": response | {"status": "in_progress", "usage": None, "output": []}}]
    for index, item in enumerate(_iter_output_items(request, completion)):
        final_item = item.initial | item.final_fields
        events.append({"type": "output_item.added", "output_index": index, "item": item.initial})
        events += [event | {"output_index": index, "item_id": final_item["id"]} for event in item.events]
        done_item = final_item.copy()
        if completion.reply.defers_encrypted_content:
            done_item.pop("encrypted_content", None)
        events.append({"type": "output_item.done", "output_index": index, "item": done_item})
        response["output"].append(final_item)
    reason = completion.get_stop_reason(INCOMPLETE_REASONS, None)
    if reason and not completion.reply.explanation:  # the model's own refusal ends normally
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    events.append({"type": response["status"], "response": response})
    for sequence_number, event in enumerate(events):
        event |= {"type": f"response.{event['type']}", "sequence_number": sequence_number}
    return EventStream(events[:-1], events[-1:])
