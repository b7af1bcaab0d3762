"""Chat Completions, with the variations of each provider that implements it."""

import json

from tests.support.server.chat_templates import render_chat_templates
from tests.support.server.recording import RecordedCall, RecordedMessage
from tests.support.server.rules import compute_signature, parse_arguments, parse_gpt_version, require, validate_schema
from tests.support.server.script import EventStream

FINISH_REASONS = {"refused": "content_filter"}
OVERFLOW_TEMPLATES = {
    "openai-compatible": "This model's maximum context length is {limit} tokens. However, your messages resulted in "
    "{prompt} tokens.",
    "deepseek": "This model's maximum context length is {limit} tokens. However, you requested {total} tokens "
    "({prompt} in the messages, {output} in the completion).",
    "openrouter": "This endpoint's maximum context length is {limit} tokens. However, you requested about {total} "
    "tokens",
    "gemini": "The input token count ({prompt}) exceeds the maximum number of tokens allowed ({limit}).",
    "llamacpp": "request ({prompt} tokens) exceeds the available context size ({limit} tokens), try increasing it",
    "vllm": "This model's maximum context length is {limit} tokens. However, you requested {output} output tokens and "
    "your prompt contains at least {lower_bound} input tokens",
    "lmstudio": "The number of tokens to keep from the initial prompt is greater than the context length.",
}


def get_overflow_template(provider):
    return OVERFLOW_TEMPLATES.get(provider, OVERFLOW_TEMPLATES["openai-compatible"])


def parse_request(request):
    body = request.body
    request.max_output_tokens = body.get("max_tokens", body.get("max_completion_tokens"))
    require(body.get("tools") != [], "tools: [] is too short")
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
    for tool_index, tool in enumerate(body.get("tools", [])):
        validate_schema(tool["function"]["parameters"], tool_index)
        request.tools.append(tool["function"]["name"])
    require(request.raw.count(b'"cache_control":') <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    for index, raw_message in enumerate(body["messages"]):
        message = _parse_message(raw_message)
        if message.role == "system":
            require(index == 0, "a system message must come first")
            request.system = message.text
            request.has_system_breakpoint = message.has_cache_breakpoint
            continue
        if message.role == "assistant":
            _validate_reasoning(request, raw_message, index)
        request.messages.append(message)
    _validate_tools_with_reasoning(request)
    render_chat_templates(request)


def _validate_tools_with_reasoning(request):
    is_bridged = request.provider == "openrouter"  # which uses Responses upstream
    if request.tools and parse_gpt_version(request.model) >= (5, 6) and not is_bridged:
        require(
            request.body.get("reasoning_effort") == "none",
            f"Function tools with reasoning_effort are not supported for {request.model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        )


def _parse_message(raw_message):
    content = raw_message.get("content") or ""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    details_text = "".join(detail["text"] for detail in raw_message.get("reasoning_details", []))
    message = RecordedMessage(
        role=raw_message["role"],
        text="\n".join(part["text"] for part in parts if part["type"] == "text"),
        calls=[_parse_call(call) for call in raw_message.get("tool_calls", [])],
        call_id=raw_message.get("tool_call_id", ""),
        image_count=len([part for part in parts if part["type"] == "image_url"]),
        reasoning=raw_message.get("reasoning_content") or raw_message.get("reasoning") or details_text,
        has_cache_breakpoint=any("cache_control" in part for part in parts),
    )
    require(message.role == "user" or not message.image_count, f"a {message.role} message takes no images")
    require(raw_message.get("tool_calls") != [], "tool_calls: [] is too short")
    if message.role == "assistant":
        require(message.calls or message.text, "an assistant message needs content or tool_calls")
    return message


def _parse_call(call):
    return RecordedCall(call["id"], call["function"]["name"], parse_arguments(call["function"]["arguments"]))


def _validate_reasoning(request, raw_message, index):
    if request.provider == "deepseek" and request.tools and request.body.get("thinking") != {"type": "disabled"}:
        error = "The reasoning_content in the thinking mode must be passed back to the API."
        require("reasoning_content" in raw_message, error)
    if request.provider == "gemini" and "tool_calls" in raw_message:
        first_call = raw_message["tool_calls"][0]
        signature = first_call.get("extra_content", {}).get("google", {}).get("thought_signature")
        valid_signatures = (compute_signature(first_call["id"]), "skip_thought_signature_validator")
        require(signature in valid_signatures, "Function call is missing a thought_signature")
    for detail in raw_message.get("reasoning_details", []):
        is_valid = detail.get("signature") == _sign_reasoning(request, detail["text"])
        error = f"messages.{index}: Invalid `signature` in `thinking` block"
        require(request.provider == "openrouter" and is_valid, error)


def _sign_reasoning(request, text):
    """Bind `text` to the messages that have been parsed so far."""
    history = [(message.role, message.full_text, message.image_count) for message in request.messages]
    return compute_signature(request.system, request.tools, history, text)


def build_error_body(request, error):
    error_type = "invalid_request_error" if error.status < 500 else "server_error"
    body = {"error": {"message": error.message, "type": error_type, "code": error.code}}
    return [body] if request.provider == "gemini" else body


def build_error_event(message, code):
    return {"error": {"message": message, "code": code or 502}, "choices": []}


def _build_usage(request, completion):
    uncached_tokens = completion.input_tokens - request.cache_read
    usage = {
        "prompt_tokens": completion.input_tokens,
        "completion_tokens": completion.output_tokens,
        "total_tokens": completion.input_tokens + completion.output_tokens,
    }
    if completion.reply.usage == "outside":
        return usage | {"prompt_tokens": uncached_tokens, "cache_read_input_tokens": request.cache_read}
    if request.provider == "deepseek":
        return usage | {"prompt_cache_hit_tokens": request.cache_read, "prompt_cache_miss_tokens": uncached_tokens}
    details = {"cached_tokens": request.cache_read, "cache_write_tokens": request.cache_write}
    return usage | {"prompt_tokens_details": details}


def build_response(request, completion):
    message = {"role": "assistant", "content": completion.reply.text}
    return {
        "id": "chat",
        "object": "chat.completion",
        "created": 1,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": "length"}],
        "usage": _build_usage(request, completion),
    }


def _build_chunk(request, delta, finish_reason=None):
    return {
        "id": "chat",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": request.model,
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
    }


def _iter_reasoning_deltas(request, completion):
    reasoning = completion.reply.reasoning
    if request.provider != "openrouter":
        yield from ({"reasoning_content": text} for text in completion.split_text(reasoning))
    elif reasoning:
        detail = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
        for text in completion.split_text(reasoning):
            yield {"reasoning": text, "reasoning_details": [detail | {"text": text}]}
        yield {"reasoning_details": [detail | {"signature": _sign_reasoning(request, reasoning)}]}


def _iter_call_deltas(request, completion):
    for index, call in enumerate(completion.calls):
        delta = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
        if request.provider == "gemini":  # each call arrives whole and without an index; only the first is signed
            delta["function"]["arguments"] = call.arguments
            if index == 0:
                delta["extra_content"] = {"google": {"thought_signature": compute_signature(call.id)}}
            yield delta
        else:
            yield delta | {"index": index}
            for text in completion.split_text(call.arguments):
                yield {"index": index, "function": {"arguments": text}}


def build_stream(request, completion):
    reply = completion.reply
    deltas = [{"role": "assistant", "content": None}, *_iter_reasoning_deltas(request, completion)]
    deltas += [{"content": text} for text in completion.split_text(reply.text)]
    deltas += [{"tool_calls": [delta]} for delta in _iter_call_deltas(request, completion)]
    if reply.explanation:  # the model's own refusal, which ends normally
        deltas.append({"refusal": reply.explanation})
    normal_reason = "tool_calls" if completion.calls and request.provider != "gemini" else "stop"
    finish_reason = normal_reason if reply.explanation else completion.get_stop_reason(FINISH_REASONS, normal_reason)
    terminal = [_build_chunk(request, {}, finish_reason)]
    if reply.usage != "none" and request.body.get("stream_options", {}).get("include_usage"):
        if request.provider != "deepseek":  # which puts the usage in the chunk with the finish reason
            terminal.append(_build_chunk(request, {}) | {"choices": []})
        terminal[-1]["usage"] = _build_usage(request, completion)
    return EventStream([_build_chunk(request, delta) for delta in deltas], [*terminal, "[DONE]"])


def format_event(event):
    return f"data: {event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)}\n\n"
