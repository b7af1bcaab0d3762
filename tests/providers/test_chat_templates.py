"""Role alternation and call ids, as the chat templates of open models require them."""

import random

import pytest

from deepctx.session.entries import AssistantMessage, ToolCall, ToolResult, UserMessage
from tests.providers.conversation import READ_CALL, create_image
from tests.support.server import Reply
from tests.support.server.rules import KIMI_ALIAS


def build_random_history(rng):
    """Return a history with paired calls and results, and otherwise any order of roles."""
    messages = []
    for step in range(rng.randint(1, 8)):
        kind = rng.choice(["user", "answer", "calls"])
        if kind == "user":
            messages.append(UserMessage(text=f"user {step}"))
        elif kind == "answer":
            messages.append(AssistantMessage(text=f"answer {step}"))
        else:
            calls = tuple(ToolCall(f"toolu_{step}_{index}", "read", "{}") for index in range(rng.randint(1, 3)))
            images = rng.choice([(), (create_image(),)])
            messages.append(AssistantMessage(calls=calls))
            messages += [ToolResult(call_id=call.id, name="read", text=call.id, images=images) for call in calls]
    return messages


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("llamacpp", "test-model"),
        ("ollama", "test-model"),
        ("openai-compatible", "devstral-medium"),
        ("vllm", "moonshotai/Kimi-K3"),
        ("anthropic", "claude-sonnet-5-6"),
    ],
)
async def test_any_order_of_roles_is_accepted_at_the_first_attempt(server, start_conversation, provider, model):
    conversation = start_conversation(provider, model=model)
    rng = random.Random(provider)
    for _ in range(25):
        conversation.messages = build_random_history(rng)
        texts = [message.text for message in conversation.messages if message.text]
        await conversation.request_reply()
        positions = [server.requests[-1].text.index(text) for text in texts]
        assert positions == sorted(positions)
    assert not server.rejections


async def test_a_filler_message_does_not_invalidate_the_cache_or_bound_reasoning(server, start_conversation):
    server.queue_replies("Half a reply", Reply("The rest", reasoning="Go on."))
    conversation = start_conversation("anthropic")
    await conversation.send_message("Hello")
    await conversation.request_reply()
    await conversation.send_message("Thanks")
    assert server.requests[-1].messages[-2].reasoning == "Go on."
    assert server.requests[-1].cache_read
    assert not server.rejections


async def test_an_unknown_server_with_a_strict_template_costs_one_rejection(server, start_conversation):
    server.queue_replies(Reply(calls=[READ_CALL]))
    conversation = start_conversation("openai-compatible", base_url=server.get_url("llamacpp"))
    await conversation.send_message("Read")
    conversation.append_results()
    await conversation.send_message("Stop that")
    await conversation.send_message("More")
    assert len(server.rejections) == len(conversation.retries) == 1
    assert [message.role for message in server.requests[-1].messages[:5]] == [
        *("user", "assistant", "tool"),
        *("assistant", "user"),
    ]


async def test_a_template_that_requires_nine_character_ids_gets_them(server, start_conversation):
    def build_reply(request):
        if any(len(call.id) != 9 for message in request.messages for call in message.calls):
            return Reply("Jinja Exception: Tool call IDs should be alphanumeric strings with length 9!", status=500)
        return Reply(calls=[READ_CALL])

    server.script = build_reply
    conversation = start_conversation("llamacpp")
    await conversation.send_message("Read")
    await conversation.send_results()
    await conversation.send_results()
    assert len(conversation.retries) == 1


async def test_kimis_call_ids_go_back_to_kimi_and_to_no_other_model(server, start_conversation, connect_provider):
    server.script = lambda request: Reply(calls=[READ_CALL, READ_CALL])
    conversation = start_conversation("vllm", model="kimi-k3")
    await conversation.send_message("Read")
    await conversation.send_results()
    await conversation.send_results()
    call_ids = [message.call_id for message in server.requests[-1].messages if message.role == "tool"]
    assert call_ids == [f"functions.read:{index}" for index in range(4)]
    for provider in (connect_provider("anthropic"), connect_provider("vllm", model="kimi-k3")):
        conversation.provider = provider
        await conversation.send_results()
    assert not server.rejections


async def test_kimis_call_ids_are_recognised_under_a_model_alias(server, start_conversation):
    server.queue_replies(Reply(calls=[READ_CALL]))
    conversation = start_conversation(model=KIMI_ALIAS)
    await conversation.send_message("Read")
    await conversation.send_results()
    assert server.requests[1].body["messages"][-1]["tool_call_id"] == "functions.read:0"
