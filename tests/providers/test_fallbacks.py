"""A rejected option costs one request, and is not sent again."""

import pytest
from msgspec.structs import replace

from deepctx.providers.base import ProviderError
from deepctx.session.entries import ProviderState, UserMessage
from tests.providers.conversation import READ_CALL, Conversation
from tests.support.server import Reply


@pytest.mark.parametrize(
    ("provider", "settings", "is_rejected", "message"),
    [
        ("openai-compatible", {}, lambda body: "max_tokens" in body,
         "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
        ("openai-compatible", {}, lambda body: "stream_options" in body,
         "Extra inputs are not permitted: stream_options"),
        ("openai-compatible", {}, lambda body: body["max_tokens"] > 1024,
         "the valid range of max_tokens is [1, 1024]"),
        ("openai-compatible", {}, lambda body: len(body["messages"]) % 2, "Conversation roles must alternate"),
        ("anthropic", {}, lambda body: body["max_tokens"] > 1024,
         "max_tokens: 2000 > 1024, which is the maximum allowed"),
        ("anthropic", {"thinking_enabled": False, "reasoning_effort": "low"},
         lambda body: body["thinking"]["type"] == "disabled" or "output_config" not in body,
         '"thinking.type.disabled" is not supported for this model.'),
        ("openai", {"reasoning_effort": "max"}, lambda body: body["reasoning"]["effort"] != "high",
         "Unsupported value: 'max' is not supported with this model. Supported values are: 'low' and 'high'."),
        ("openai", {}, lambda body: "reasoning" in body,
         "Your organization must be verified to generate reasoning summaries."),
        ("openai", {}, lambda body: body["input"][0]["role"] == "developer", "Unexpected message role."),
        ("openai-compatible", {"model": "claude-sonnet-5-6"}, lambda body: "cache_control" in str(body),
         "Extra inputs are not permitted: cache_control"),
        ("ollama", {"thinking_enabled": True}, lambda body: "think" in body,
         '"test-model" does not support thinking'),
    ],
)  # fmt: skip
async def test_a_rejected_option_is_adjusted_for_the_rest_of_the_run(
    server, start_conversation, provider, settings, is_rejected, message
):
    server.script = lambda request: Reply(message, status=400) if is_rejected(request.body) else "Fine."
    conversation = start_conversation(provider, **settings)
    conversation.append_messages(UserMessage(text="A summary"))
    assert [(await conversation.send_message(text)).text for text in ("One", "Two")] == ["Fine."] * 2
    [retry] = conversation.retries
    assert message in retry.reason
    assert "now sending" in retry.reason


async def test_reasoning_is_sent_back_once_a_gateway_to_deepseek_requires_it(server, start_conversation):
    server.queue_replies(Reply(calls=[READ_CALL]))
    conversation = start_conversation("openai-compatible", base_url=server.get_url("deepseek"))
    await conversation.send_message("Read")
    await conversation.send_results()
    await conversation.send_message("More")
    assert len(server.rejections) == len(conversation.retries) == 1


async def test_an_invalid_signature_drops_old_reasoning_but_not_new(server, start_conversation):
    server.script = lambda request: Reply(calls=[READ_CALL], reasoning=f"Thought {len(request.messages)}.")
    conversation = start_conversation("anthropic")
    reply = await conversation.send_message("Read")
    parts = [reply.replay.data["parts"][0] | {"thinking": "masked"}, *reply.replay.data["parts"][1:]]
    conversation.messages[-1] = replace(
        conversation.messages[-1], replay=ProviderState(reply.replay.source, reply.replay.data | {"parts": parts})
    )
    await conversation.send_results()
    await conversation.send_results()
    assert len(server.rejections) == 1
    assert [message.reasoning for message in server.requests[-1].messages if message.calls] == ["", "Thought 3."]


async def test_a_fallback_that_would_change_nothing_is_not_tried(server, connect_provider):
    server.queue_replies(Reply("image input is not supported, and the signature is invalid", status=400))
    provider = connect_provider()
    with pytest.raises(ProviderError, match="refused the request"):
        await Conversation(provider).send_message("No image here")
    assert len(server.requests) == 1
    assert provider.info.supports_images


async def test_a_model_that_rejects_tools_with_reasoning_is_moved_to_responses(server, connect_provider):
    server.script = lambda request: Reply(calls=[READ_CALL], reasoning="Read it.")
    conversation = Conversation(connect_provider(model="gpt-6.2-sol"))
    await conversation.send_message("Read")
    await conversation.send_results()
    conversation.provider = connect_provider(model="gpt-6.2-sol")  # as after a restart
    await conversation.send_results()
    paths = [request.path.removeprefix("/v1/") for request in server.requests]
    assert paths == ["chat/completions", "responses", "responses", "chat/completions", "responses"]
    assert [message.reasoning for message in server.requests[-1].messages if message.calls] == ["Read it."] * 2


async def test_without_a_responses_endpoint_such_a_model_runs_with_reasoning_off(server, start_conversation):
    server.script = lambda request: Reply("Not Found", status=404) if "responses" in request.path else None
    conversation = start_conversation(model="gpt-5.6-sol", reasoning_effort="high")
    assert (await conversation.send_message("Hello")).text == "Done."
    assert server.requests[-1].body["reasoning_effort"] == "none"
    assert conversation.retries[-1].reason.endswith("(now sending with reasoning off)")
