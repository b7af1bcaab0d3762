"""Anthropic's Messages API, with each thinking block bound to everything before it."""

import json
from typing import NamedTuple

from tests.support.server.recording import RecordedCall, RecordedMessage
from tests.support.server.rules import compute_signature, require, validate_schema
from tests.support.server.script import EventStream

MAX_BREAKPOINTS = 4
THINKING_TYPES = ("thinking", "redacted_thinking")
ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error", 529: "overloaded_error"}
STOP_REASONS = {"length": "max_tokens", "refused": "refusal"}


class ThinkingChain(NamedTuple):
    """What the next thinking block is bound to."""

    prefix_hash: str  # of the prompt without its thinking blocks
    previous_signature: str  # of the last thinking block, so that a gap is detected too


def get_overflow_template(provider):
    return "prompt is too long: {prompt} tokens > {limit} maximum"


def parse_request(request):
    body = request.body
    require("anthropic-version" in request.headers, "anthropic-version: header is required")
    require("max_tokens" in body, "max_tokens: Field required")
    request.max_output_tokens = body["max_tokens"]
    _validate_options(body)
    system_blocks = _get_blocks(body.get("system", []))
    request.system = "".join(block["text"] for block in system_blocks)
    request.has_system_breakpoint = _has_breakpoint(system_blocks)
    for tool_index, tool in enumerate(body.get("tools", [])):
        validate_schema(tool["input_schema"], tool_index)
        request.tools.append(tool["name"])
    for message in body["messages"]:
        request.messages += _parse_message(message)
    require(body["messages"][0]["role"] == "user", "the first message must use the user role")
    require(body["messages"][-1]["role"] == "user", "This model does not support assistant message prefill")
    _validate_breakpoints(body)
    _verify_thinking_chain(body)


def _is_legacy_model(body):
    """Claude 4.5 takes a thinking budget, and does not bind its thinking."""
    return "-4-5" in body["model"]


def _validate_options(body):
    require(not {"temperature", "top_p", "top_k"} & set(body), "sampling parameters are not accepted")
    require(body["max_tokens"] or not body.get("stream"), "max_tokens: 0 cannot be streamed")
    thinking = body.get("thinking", {})
    if thinking.get("type") == "enabled":
        require(_is_legacy_model(body), '"thinking.type.enabled" is not supported for this model')
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens is out of range")
    elif thinking.get("type") == "adaptive":
        require(not _is_legacy_model(body), "adaptive thinking is not supported on this model")


def _get_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _has_breakpoint(blocks):
    return any("cache_control" in block for block in blocks)


def _parse_message(message):
    blocks = _get_blocks(message["content"])
    require(blocks, "messages must have non-empty content")
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    require(all(text.strip() for text in texts), "text content blocks must contain non-whitespace text")
    if message["role"] == "user":
        return _parse_user_blocks(blocks)
    return [_parse_assistant_blocks(blocks)]


def _parse_user_blocks(blocks):
    """Return one message for each tool result, and for each text block with the images before it."""
    messages = []
    image_count = 0
    for block in blocks:
        if block["type"] == "image":
            image_count += 1
            continue
        if block["type"] == "text":
            messages.append(RecordedMessage("user", block["text"], image_count=image_count))
            image_count = 0
        else:
            messages.append(_parse_tool_result(block))
        messages[-1].has_cache_breakpoint = "cache_control" in block
    return messages


def _parse_tool_result(block):
    parts = _get_blocks(block.get("content", []))
    text = "".join(part["text"] for part in parts if part["type"] == "text")
    image_count = len([part for part in parts if part["type"] == "image"])
    require(not block.get("is_error") or (text and not image_count), "an is_error result must be text")
    return RecordedMessage("tool", text, call_id=block["tool_use_id"], image_count=image_count)


def _parse_assistant_blocks(blocks):
    require(blocks[-1]["type"] not in THINKING_TYPES, "The final block in an assistant message cannot be `thinking`.")
    message = RecordedMessage("assistant", has_cache_breakpoint=_has_breakpoint(blocks))
    for block in blocks:
        message.text += block.get("text", "")
        message.reasoning += block.get("thinking", "")
        if block["type"] == "tool_use":
            require(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
            message.calls.append(RecordedCall(block["id"], block["name"], block["input"]))
    return message


def _validate_breakpoints(body):
    blocks = [*body.get("tools", []), *_get_blocks(body.get("system", []))]
    blocks += [block for message in body["messages"] for block in _get_blocks(message["content"])]
    marked = [block for block in blocks if "cache_control" in block]
    require(len(marked) <= MAX_BREAKPOINTS, "A maximum of 4 blocks with cache_control may be provided.")
    require(all(block.get("type") not in THINKING_TYPES for block in marked), "thinking blocks cannot be marked")
    ttls = [block["cache_control"].get("ttl", "5m") for block in marked]
    require(ttls == sorted(ttls), "a ttl='1h' block must not come after a ttl='5m' one")


def _strip_breakpoint(block):
    return {name: value for name, value in block.items() if name != "cache_control"}


def _verify_thinking_chain(body):
    fixed_blocks = [*_get_blocks(body.get("system", [])), *body.get("tools", [])]
    chain = ThinkingChain(compute_signature([_strip_breakpoint(block) for block in fixed_blocks]), "")
    for message_index, message in enumerate(body["messages"]):
        for block_index, block in enumerate(_get_blocks(message["content"])):
            if block["type"] in THINKING_TYPES:
                chain = _verify_thinking_block(body, block, chain, f"messages.{message_index}.content.{block_index}")
            else:
                prefix_hash = compute_signature(chain.prefix_hash, message["role"], _strip_breakpoint(block))
                chain = chain._replace(prefix_hash=prefix_hash)
    return chain


def _verify_thinking_block(body, block, chain, location):
    signature, _, binding = block["signature"].partition(".")
    prefix_hash, _, previous_signature = binding.partition(".")
    error = f"{location}: Invalid `signature` in `thinking` block."
    require(signature == compute_signature(block["thinking"], prefix_hash), error)
    is_in_position = prefix_hash == chain.prefix_hash and chain.previous_signature in ("", previous_signature)
    require(is_in_position or _is_legacy_model(body), f"{error} The block is bound to a different conversation.")
    return chain._replace(previous_signature=signature)


def build_error_body(request, error):
    error_type = ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
    details = {"error_code": error.code}
    return {"type": "error", "error": {"type": error_type, "message": error.message, "details": details}}


def build_error_event(message, code):
    return {"type": "error", "error": {"type": code or "overloaded_error", "message": message}}


def build_response(request, completion):
    usage = {
        "input_tokens": completion.input_tokens - request.cache_read - request.cache_write,
        "output_tokens": 0,
        "cache_read_input_tokens": request.cache_read,
        "cache_creation_input_tokens": request.cache_write,
    }
    return {
        "id": "msg",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [],
        "stop_reason": None,
        "usage": {} if completion.reply.usage == "none" else usage,
    }


def _iter_blocks(request, completion):
    """Yield each block's initial value and its deltas."""
    reply = completion.reply
    if reply.reasoning:
        chain = _verify_thinking_chain(request.body)
        signature = ".".join([compute_signature(reply.reasoning, chain.prefix_hash), *chain])
        deltas = [{"type": "thinking_delta", "thinking": text} for text in completion.split_text(reply.reasoning)]
        deltas.append({"type": "signature_delta", "signature": signature})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if reply.text:
        deltas = [{"type": "text_delta", "text": text} for text in completion.split_text(reply.text)]
        yield {"type": "text", "text": ""}, deltas
    for call in completion.calls:
        deltas = [{"type": "input_json_delta", "partial_json": text} for text in completion.split_text(call.arguments)]
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas


def build_stream(request, completion):
    reply = completion.reply
    events = [{"type": "message_start", "message": build_response(request, completion)}, {"type": "ping"}]
    for index, (block, deltas) in enumerate(_iter_blocks(request, completion)):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    delta = {"stop_reason": completion.get_stop_reason(STOP_REASONS, "tool_use" if completion.calls else "end_turn")}
    if reply.stop == "refused":
        delta["stop_details"] = {"type": "refusal", "category": None, "explanation": reply.explanation}
    usage = {} if reply.usage == "none" else {"output_tokens": completion.output_tokens, "input_tokens": None}
    return EventStream(events, [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}])


def format_event(event):
    return f"event: {event['type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n"
