"""The options that each provider is sent: reasoning settings and replayed reasoning."""

import pytest
from msgspec.structs import replace

from deepctx.session.entries import AssistantMessage, ToolCall, UserMessage
from tests.providers.conversation import READ_CALL, Conversation
from tests.support.server import Reply

REASONING_FIELDS = ("thinking", "reasoning", "reasoning_effort", "output_config", "chat_template_kwargs", "think")
ADAPTIVE = {"thinking": {"type": "adaptive", "display": "summarized"}}


@pytest.mark.parametrize(
    ("provider", "model", "is_enabled", "effort", "expected_fields"),
    [
        ("deepseek", "", None, None, {}),
        ("deepseek", "", True, "max", {"thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
        ("deepseek", "", False, "max", {"thinking": {"type": "disabled"}}),
        ("anthropic", "", None, "xhigh", ADAPTIVE | {"output_config": {"effort": "xhigh"}}),
        ("anthropic", "", False, None, {"thinking": {"type": "disabled"}}),
        ("anthropic", "claude-haiku-4-5-20251001", None, None, {}),
        ("anthropic", "claude-haiku-4-5", True, "low", {"thinking": {"type": "enabled", "budget_tokens": 1500}}),
        ("anthropic", "some-local-model", None, None, {}),
        ("openai", "", None, "low", {"reasoning": {"summary": "auto", "effort": "low"}}),
        ("openai", "", False, None, {"reasoning": {"effort": "none"}}),
        ("openai", "gpt-4.1", None, None, {}),
        ("openrouter", "", None, "high", {"reasoning": {"effort": "high"}}),
        ("openrouter", "", False, "high", {"reasoning": {"enabled": False}}),
        ("gemini", "", None, "max", {"reasoning_effort": "high"}),
        ("llamacpp", "qwen", False, None, {"chat_template_kwargs": {"enable_thinking": False}}),
        ("ollama", "qwen", True, "xhigh", {"think": "high"}),
        ("ollama", "qwen", False, None, {"think": False}),
    ],
)
async def test_thinking_and_effort_use_each_providers_fields(
    server, start_conversation, provider, model, is_enabled, effort, expected_fields
):
    await start_conversation(provider, model=model, thinking_enabled=is_enabled, reasoning_effort=effort).send_message(
        "Hello"
    )
    [request] = server.requests
    assert {field: request.body[field] for field in REASONING_FIELDS if field in request.body} == expected_fields


def list_reasoning(request):
    return [message.reasoning for message in request.messages if message.role == "assistant"]


async def run_three_steps(server, provider):
    server.script = lambda request: Reply("On it.", [READ_CALL], reasoning=f"t{len(server.requests)}")
    conversation = Conversation(provider)
    await conversation.send_message("Start")
    await conversation.send_results()
    await conversation.send_results()
    return conversation


@pytest.mark.parametrize("provider", ["anthropic", "openrouter", "openai"])
@pytest.mark.parametrize("flagged", [True, False])
async def test_an_edit_permanently_drops_only_the_later_thinking(server, connect_provider, provider, flagged):
    conversation = await run_three_steps(server, connect_provider(provider))
    conversation.messages[4] = replace(conversation.messages[4], text="[cleared]")
    conversation.messages[5] = replace(conversation.messages[5], rewritten=flagged)
    await conversation.send_results()
    await conversation.send_results()
    assert list_reasoning(server.requests[-1]) == ["t1", "t2", "", "t4"]
    assert not server.requests[-1].dropped_reasoning_ids
    assert not server.rejections


async def test_a_message_keeps_its_phase_when_its_reasoning_is_dropped(server, connect_provider):
    conversation = await run_three_steps(server, connect_provider("openai"))
    assert conversation.provider.info.binds_reasoning
    conversation.messages[0] = replace(conversation.messages[0], text="Edited")
    await conversation.send_results()
    items = server.requests[-1].body["input"]
    assert [item["phase"] for item in items if item.get("role") == "assistant"] == ["commentary"] * 3
    assert not [item for item in items if item.get("type") == "reasoning" or "id" in item]


async def test_a_new_system_prompt_invalidates_all_bound_thinking(server, connect_provider):
    conversation = await run_three_steps(server, connect_provider("anthropic"))
    conversation.system += " Be brief."
    await conversation.send_results()
    assert (list_reasoning(server.requests[-1]), server.rejections) == (["", "", ""], [])


@pytest.mark.parametrize(
    ("provider", "model"), [("openai", "gpt-6.1-sol"), ("deepseek", ""), ("anthropic", "claude-haiku-4-5")]
)
async def test_unbound_reasoning_is_kept_after_an_edit(server, connect_provider, provider, model):
    conversation = await run_three_steps(server, connect_provider(provider, model=model))
    conversation.messages[1:] = [
        replace(message, rewritten=True, text="Cut") if isinstance(message, AssistantMessage) else message
        for message in conversation.messages[1:]
    ]
    await conversation.send_results()
    assert (list_reasoning(server.requests[-1]), server.rejections) == (["t1", "t2", "t3"], [])


async def test_a_conversation_passes_through_every_provider_twice(server, connect_provider):
    conversation = await run_three_steps(server, connect_provider())
    for provider in [*server.models] * 2:
        conversation.provider = connect_provider(provider)
        await conversation.send_results()
        await conversation.send_results()
    assert not server.rejections
    assert not conversation.retries


@pytest.mark.parametrize(
    ("provider", "content"), [("openai-compatible", None), ("gemini", None), ("deepseek", ""), ("llamacpp", "")]
)
async def test_a_reply_without_text_has_null_content_where_blank_text_is_rejected(
    server, start_conversation, provider, content
):
    conversation = start_conversation(provider)
    conversation.append_messages(UserMessage(text="Look"), AssistantMessage(calls=(ToolCall("c", "read", "{}"),)))
    await conversation.send_results()
    assert server.requests[0].body["messages"][2]["content"] == content


async def test_encrypted_reasoning_that_arrives_only_at_the_end_is_sent_back(server, start_conversation):
    server.queue_replies(Reply(calls=[READ_CALL], reasoning="Read it.", defers_encrypted_content=True))
    conversation = start_conversation("openai")
    await conversation.send_message("Start")
    await conversation.send_results()
    assert (list_reasoning(server.requests[-1]), server.rejections) == (["Read it."], [])
