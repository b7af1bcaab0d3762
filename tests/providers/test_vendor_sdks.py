"""The vendors' own SDKs read the test server's streams, and their types accept our requests."""

import json
from collections.abc import Iterable
from types import UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin, get_type_hints

import anthropic
import openai
import pytest
from anthropic.types.message_create_params import MessageCreateParams
from openai.types.chat.completion_create_params import CompletionCreateParams
from openai.types.responses.response_create_params import ResponseCreateParams
from typing_extensions import is_typeddict

from deepctx.session.entries import UserMessage
from deepctx.settings.schema import Heartbeat
from tests.providers.conversation import create_image
from tests.support.server import MODELS, Reply

REPLY = Reply("Reading it.", [("read", {"path": "a.py"})], reasoning="I should read it.", chunk_size=4)
HELLO = [{"role": "user", "content": "Hello"}]


def matches_type(value, sdk_type):
    """Return whether a JSON value matches an SDK's parameter type, with no field missing or unknown."""
    origin = get_origin(sdk_type)
    arguments = get_args(sdk_type)
    if origin in (Required, Annotated):
        return matches_type(value, arguments[0])
    if origin in (Union, UnionType):
        return any(matches_type(value, choice) for choice in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(sdk_type):
        fields = get_type_hints(sdk_type, include_extras=True)
        required = {name for name, field in fields.items() if get_origin(field) is Required}
        known = isinstance(value, dict) and required <= set(value) <= set(fields)
        return known and all(matches_type(value[name], fields[name]) for name in value)
    if origin is dict:
        return isinstance(value, dict)
    if origin and issubclass(origin, Iterable):
        return isinstance(value, list) and all(matches_type(item, arguments[0]) for item in value)
    return sdk_type is Any or (origin is None and isinstance(value, sdk_type))


@pytest.mark.parametrize(
    ("provider", "sdk_type"),
    [
        ("anthropic", MessageCreateParams),
        ("openai", ResponseCreateParams),
        ("openai-compatible", CompletionCreateParams),
    ],
)
async def test_requests_match_the_sdk_types(server, start_conversation, provider, sdk_type):
    # Chat's `reasoning_content` is an extension, which goes only to a server that sent it.
    server.queue_replies(REPLY if provider != "openai-compatible" else Reply(REPLY.text, REPLY.calls))
    conversation = start_conversation(provider, reasoning_effort="high", heartbeat=Heartbeat(every=3000))
    conversation.append_messages(UserMessage(text="A summary"))
    await conversation.send_message("Look", images=(create_image(),), cache_breakpoints=(1,))
    await conversation.send_results("A picture", images=(create_image(),))
    await conversation.provider.refresh_cache(conversation.build_request())
    assert [matches_type(request.body, sdk_type) for request in server.requests] == [True] * 3
    body = server.requests[1].body
    history = "input" if "input" in body else "messages"
    assert not matches_type(body | {history: [*body[history], {"role": "user", "content": "", "unknown": 1}]}, sdk_type)


@pytest.fixture
def anthropic_client(server):
    with anthropic.Anthropic(base_url=server.get_url("anthropic"), api_key=server.key, max_retries=0) as client:
        yield client


@pytest.fixture
def openai_client(server):
    options = {"api_key": server.key, "max_retries": 0, "_strict_response_validation": True}
    with openai.OpenAI(base_url=server.url, **options) as client:
        yield client


def stream_message(anthropic_client, messages):
    with anthropic_client.messages.stream(model=MODELS["anthropic"], max_tokens=100, messages=messages) as stream:
        return stream.get_final_message()


def test_anthropics_sdk_reads_the_stream(server, anthropic_client):
    server.queue_replies(REPLY)
    message = stream_message(anthropic_client, HELLO)
    anthropic.types.Message.model_validate(message.to_dict())
    thinking, text, call = message.content
    assert (thinking.thinking, text.text, [(call.name, call.input)]) == (REPLY.reasoning, REPLY.text, REPLY.calls)
    assert (message.stop_reason, message.usage.input_tokens) == ("tool_use", server.requests[0].tokens)


def test_the_server_binds_thinking_to_its_prefix(server, anthropic_client):
    server.script = lambda request: Reply("Hi", reasoning=f"Thought {len(request.messages)}")
    history = list(HELLO)
    for _ in range(3):
        thinking, _ = stream_message(anthropic_client, history).content
        history += [{"role": "assistant", "content": [thinking.to_dict(), {"type": "text", "text": "Hi"}]}, *HELLO]

    def remove_thinking(index):
        return [*history[:index], {"role": "assistant", "content": "Hi"}, *history[index + 1 :]]

    for allowed in (history, remove_thinking(1), remove_thinking(5)):
        assert stream_message(anthropic_client, allowed).stop_reason == "end_turn"
    for rejected in (remove_thinking(3), [{"role": "user", "content": "Edited"}, *history[1:]]):
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            stream_message(anthropic_client, rejected)


def test_openais_sdk_reads_the_chat_stream(server, openai_client):
    server.queue_replies(REPLY)
    with openai_client.chat.completions.stream(
        model="m", messages=HELLO, stream_options={"include_usage": True}
    ) as stream:
        completion = stream.get_final_completion()
    message = completion.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
    assert (message.content, calls, completion.usage.prompt_tokens) == (
        REPLY.text,
        REPLY.calls,
        server.requests[0].tokens,
    )


def test_openais_sdk_reads_the_responses_stream(server, openai_client):
    server.queue_replies(REPLY)
    with openai_client.responses.stream(model="m", input=HELLO, store=False) as stream:
        response = stream.get_final_response()
    reasoning, _, call = response.output
    assert (reasoning.summary[0].text, response.output_text) == (REPLY.reasoning, REPLY.text)
    assert ([(call.name, json.loads(call.arguments))], response.usage.input_tokens) == (
        REPLY.calls,
        server.requests[0].tokens,
    )


@pytest.mark.parametrize(
    "last",
    [
        {"role": "tool", "tool_call_id": "orphan", "content": "x"},
        {
            "role": "assistant",
            "tool_calls": [{"id": "open", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
        },
        {"role": "assistant", "content": ""},
    ],
)
def test_the_server_rejects_an_invalid_history(openai_client, last):
    with pytest.raises(openai.BadRequestError):
        openai_client.chat.completions.create(model="m", messages=[*HELLO, last])
