"""Replies that end as a refusal or a failure: no call runs, and the cause is shown."""

import json

import pytest

from deepctx.providers.base import ProviderError
from deepctx.providers.retries import MAX_ATTEMPTS
from tests.providers.conversation import ONE_OF_EACH_FORMAT, READ_CALL
from tests.support.cli import run_cli
from tests.support.server import Reply

WRITE_CALL = ("write", {"path": "created.txt", "content": "text"})
EXPLANATION = "This request could enable harm."


def build_chat_reply(*choices):
    return Reply(raw="".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices).encode())


@pytest.mark.parametrize("text", ["", "I will write it."])
async def test_a_refused_reply_has_no_calls_and_the_history_stays_valid(server, conversation, text):
    server.queue_replies(Reply(text, [READ_CALL, ("write", '{"path": "a')], reasoning="Hm.", stop="refused"))
    reply = await conversation.send_message("Hello")
    assert (reply.stop, reply.calls, reply.text) == ("refused", (), text)
    assert reply.usage.input
    await conversation.send_message("Something else")
    assert not server.rejections


@pytest.mark.parametrize(
    ("provider", "explanation", "expected"),
    [
        ("anthropic", EXPLANATION, EXPLANATION),
        ("openai", EXPLANATION, EXPLANATION),
        ("openai-compatible", EXPLANATION, EXPLANATION),
        ("openai", None, "content_filter"),
        ("openai-compatible", None, "content_filter"),
        ("ollama", None, "content_filter"),
    ],
)
def test_a_headless_refusal_runs_no_call_and_shows_the_explanation(server, project, provider, explanation, expected):
    server.queue_replies(Reply(calls=[WRITE_CALL], stop="refused", explanation=explanation))
    result = run_cli("-p", "Write it", "--allow-all", env=server.build_environment(provider))
    assert not (project / "created.txt").exists()
    assert result.returncode == 1
    assert "refused" in result.stderr
    assert expected in result.stdout + result.stderr
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("choice", "expected_detail"),
    [
        ({"finish_reason": "SAFETY"}, "SAFETY"),
        ({"finish_reason": "content_filter: PROHIBITED_CONTENT"}, "content_filter: PROHIBITED_CONTENT"),
        ({"finish_reason": "guardrail_intervened"}, "guardrail_intervened"),
        ({"finish_reason": "stop", "native_finish_reason": "refusal"}, "refusal"),
        (
            {
                "finish_reason": "content_filter",
                "content_filter_results": {"hate": {"filtered": False}, "violence": {"filtered": True}},
            },
            "content_filter: violence",
        ),
    ],
)
async def test_a_gateways_refusal_is_not_undone_by_a_later_stop(server, start_conversation, choice, expected_detail):
    call = {"index": 0, "id": "c", "function": {"name": "read", "arguments": "{}"}}
    server.queue_replies(build_chat_reply({"delta": {"tool_calls": [call]}}, choice, {"finish_reason": "stop"}))
    reply = await start_conversation().send_message("Hello")
    assert (reply.stop, reply.calls, reply.stop_detail) == ("refused", (), expected_detail)


@pytest.mark.parametrize(
    ("provider", "reason"),
    [
        ("gemini", "MALFORMED_FUNCTION_CALL"),
        ("gemini", "function_call_filter: MALFORMED_FUNCTION_CALL"),
        ("deepseek", "aborted"),
        ("deepseek", "insufficient_system_resource"),
        ("vllm", "abort"),
        ("openrouter", "error"),
        ("anthropic", "schema_enforcement_failed"),
        ("openai", "reasoning_deadline_exceeded"),
        ("ollama", "error"),
    ],
)
async def test_an_aborted_reply_is_retried_and_then_fails(server, start_conversation, provider, reason):
    server.script = lambda request: Reply("Half a rep", [READ_CALL], stop=reason)
    with pytest.raises(ProviderError, match=rf"aborted the reply \({reason}\)"):
        await start_conversation(provider).send_message("Hello")
    assert len(server.requests) == MAX_ATTEMPTS


@pytest.mark.parametrize("provider", ONE_OF_EACH_FORMAT)
def test_an_unknown_stop_reason_runs_no_call_and_exits_with_an_error(server, project, provider):
    server.queue_replies(Reply("Half a rep", [WRITE_CALL], stop="future_reason"))
    result = run_cli("-p", "Write it", "--allow-all", env=server.build_environment(provider))
    assert result.returncode == 1
    assert "unknown reason (future_reason)" in result.stderr
    assert not (project / "created.txt").exists()


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("STOP", "end"), ("eos_token", "end"), ("end_turn", "end"), ("model_length", "length"), ("MAX_TOKENS", "length")],
)
async def test_other_vendors_names_for_a_stop_reason_are_understood(server, start_conversation, reason, expected):
    server.queue_replies(Reply("Hi", stop=reason))
    assert (await start_conversation().send_message("Hello")).stop == expected
