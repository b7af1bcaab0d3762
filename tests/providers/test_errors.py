"""Classifying each provider's errors, and retrying the transient ones."""

import asyncio
import json
import socket
from email.utils import formatdate

import pytest

from deepctx.providers.base import ContextOverflowError, ProviderError
from deepctx.providers.endpoint import resolve_endpoint
from deepctx.providers.error_messages import format_attempt_error
from deepctx.providers.errors import AttemptError
from deepctx.providers.http_provider import create_provider
from deepctx.providers.retries import MAX_ATTEMPTS
from deepctx.session.entries import UserMessage
from deepctx.settings.schema import Settings
from tests.providers.conversation import Conversation
from tests.support.clock import FakeClock
from tests.support.server import Reply

OVERFLOWS = [
    ("prompt is too long: 213462 tokens > 200000 maximum", 200_000, 213_462),
    ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", 200_000, 190_000),
    ("Input tokens exceed the configured limit of 272,000 tokens. Your messages resulted in 300,100 tokens.",
     272_000, 300_100),
    ("This model's maximum context length is 65536 tokens. However, you requested 70000 tokens (62000 in the "
     "messages, 8000 in the completion).", 65_536, 62_000),
    ("This endpoint's maximum context length is 8192 tokens. However, you requested about 9000 tokens", 8192, None),
    ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", 1_048_576, 1_200_000),
    ("request (900 tokens) exceeds the available context size (512 tokens), try increasing it", 512, 900),
    ("This model's maximum context length is 4096 tokens. However, you requested 1000 output tokens and your prompt "
     "contains at least 3097 input tokens", 4096, None),
    ("'max_tokens' is too large: 32000. This model's maximum context length is 8192 tokens and your request has 120 "
     "input tokens", 8192, 120),
    ("This model's maximum prompt length is 131072 but the request contains 140000 tokens.", 131_072, None),
    ("The number of tokens to keep from the initial prompt is greater than the context length", None, None),
    ("the input length exceeds the context length", None, None),
    ("Input length 300000 exceeds the maximum allowed input length of 262144 tokens.", 262_144, 300_000),
    ("Input length (265330) exceeds model's maximum context length (262144).", 262_144, 265_330),
    ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192, 9000),
    ("Range of input length should be [1, 129024]", 129_024, None),
    ("prompt token count of 140000 exceeds the limit of 128000", 128_000, 140_000),
    ("Prompt has 9000 tokens, but the configured context size is 8192 tokens", 8192, 9000),
    ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768, 40_000),
    ("Prompt exceeds max length", None, None),
    ("invalid params, context window exceeds limit", None, None),
    ("litellm.ContextWindowExceededError: the pre-call check failed", None, None),
    ("Too many tokens in the request", None, None),
]  # fmt: skip


def build_error_reply(body, status=400):
    return Reply(raw=json.dumps(body).encode(), status=status)


@pytest.fixture
def conversation(start_conversation):
    return start_conversation()


@pytest.mark.parametrize(("message", "limit", "prompt_tokens"), OVERFLOWS)
async def test_overflow_is_detected_in_each_wording(server, conversation, message, limit, prompt_tokens):
    server.queue_replies(Reply(message, status=400))
    with pytest.raises(ContextOverflowError) as exc_info:
        await conversation.send_message("Hello")
    assert (exc_info.value.limit, exc_info.value.prompt_tokens) == (limit, prompt_tokens)


UPSTREAM = json.dumps({"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}})


@pytest.mark.parametrize(
    "reply",
    [
        Reply("<html><title>413 Request Entity Too Large</title>", status=413),
        Reply("Too much.", status=400, code="context_length_exceeded"),
        Reply("Context size has been exceeded.", status=500),
        Reply("Half", error_event="prompt is too long: 9 tokens > 8 maximum"),
        build_error_reply({"error": {"message": "Provider returned error", "metadata": {"raw": UPSTREAM}}}),
        build_error_reply(
            [{"error": {"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)"}}]
        ),
    ],
)
async def test_overflow_is_detected_in_each_envelope(server, conversation, reply):
    server.queue_replies(reply)
    with pytest.raises(ContextOverflowError):
        await conversation.send_message("Hello")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "expected_pattern"),
    [
        (Reply("Insufficient Balance", status=402), "billing limit"),
        (Reply("You exceeded your quota", status=429, code="insufficient_quota"), "billing limit"),
        (
            build_error_reply(
                {"error": {"message": "", "details": {"error_code": "enforced_spend_limit_reached"}}}, 429
            ),
            "billing",
        ),
        (Reply("Do not", status=500, headers={"x-should-retry": "false"}), r"failed \(500\): Do not"),
        (Reply("Tomorrow", status=429, headers={"retry-after": "7200"}), "a wait of 120 minutes"),
        (Reply("API key not valid. Please pass a valid API key.", status=400), "refused the API key"),
        (Reply("No\nway \x1b[31m" + "x" * 10_000, status=403), "No way ␛"),
        (Reply(raw=b"<html><title>Gone away</title><p>...", status=410), r"\(410\): Gone away$"),
        (Reply(raw=b"<html>", headers={"Content-Type": "text/html"}), "a web page; check baseUrl"),
        (Reply("ThrottlingException: Too many tokens, please wait before trying again.", status=400), "Throttling"),
        (Reply("Jinja Exception: System message must be at the beginning", status=500), "Jinja Exception"),
        (Reply(raw=b'data: {"choices": [7]}\n\n'), "malformed event"),
    ],
)
async def test_a_permanent_error_is_one_short_line_and_is_not_retried(server, conversation, reply, expected_pattern):
    server.queue_replies(reply)
    with pytest.raises(ProviderError, match=expected_pattern) as exc_info:
        await conversation.send_message("Hello")
    assert not isinstance(exc_info.value, ContextOverflowError)
    assert str(exc_info.value).isprintable()
    assert len(str(exc_info.value)) < 450
    assert len(server.requests) == 1


@pytest.mark.parametrize("provider", ["openai", "openai-compatible", "anthropic"])
@pytest.mark.parametrize(
    "code",
    ["bio_policy", "misalignment_policy_violation", "data_residency_mismatch", "image_too_large", "content_filter"],
)
async def test_a_policy_error_in_a_stream_is_not_retried(server, start_conversation, provider, code):
    server.queue_replies(Reply("Half", error_event="This was blocked.", code=code))
    with pytest.raises(ProviderError, match=r"refused the request \(400\): This was blocked"):
        await start_conversation(provider).send_message("Hello")
    assert len(server.requests) == 1


async def test_a_failed_response_shows_its_policy_explanation(server, start_conversation):
    error = {"code": "misalignment_policy_violation", "message": "Blocked."}
    error["misalignment"] = {"detailed_explanation": "It deletes data."}
    event = {"type": "response.failed", "response": {"error": error}}
    server.queue_replies(Reply(raw=f"data: {json.dumps(event)}\n\n".encode()))
    with pytest.raises(ProviderError, match=r"Blocked\. It deletes data\."):
        await start_conversation("openai").send_message("Hello")


async def test_a_retry_delay_in_the_body_is_honoured(server, conversation, clock):
    details = [{"@type": "google.rpc.QuotaFailure"}, {"@type": "google.rpc.RetryInfo", "retryDelay": "41.5s"}]
    body = {"error": {"code": 429, "message": "Quota exceeded", "details": details}}
    forwarded_body = {"error": {"message": "Provider returned error", "metadata": {"raw": json.dumps(body)}}}
    server.queue_replies(build_error_reply([body], 429), build_error_reply(forwarded_body, 429))
    await conversation.send_message("Hello")
    assert clock.sleep_durations == [41.5, 41.5]


async def test_delays_double_and_attempts_are_bounded(server, conversation, clock):
    server.script = lambda request: Reply("Boom", status=500)
    with pytest.raises(ProviderError, match=f"Boom.*tried {MAX_ATTEMPTS} times"):
        await conversation.send_message("Hello")
    assert len(server.requests) == MAX_ATTEMPTS
    assert [retry.attempt for retry in conversation.retries] == list(range(1, MAX_ATTEMPTS))
    assert all(0.375 * 2**index <= seconds <= 0.5 * 2**index for index, seconds in enumerate(clock.sleep_durations))


async def test_retry_after_is_honoured_in_each_form(server, conversation, clock):
    header_sets = [
        {"retry-after": formatdate(clock.now() + 40, usegmt=True)},
        {"retry-after": "17"},
        {"retry-after-ms": "1500", "retry-after": "2"},
        {"retry-after": "soon", "retry-after-ms": "nan"},
    ]
    server.queue_replies(*(Reply("Slow down", status=429, headers=headers) for headers in header_sets))
    await conversation.send_message("Hello")
    assert clock.sleep_durations[:3] == [40, 17, 1.5]
    assert 3 <= clock.sleep_durations[3] <= 4


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Try again", status=400, headers={"x-should-retry": "true"}),
        Reply("In flight", status=402, headers={"retry-after": "1"}),
        Reply("Rate limit: reduce the length of the messages", status=413, code="rate_limit_exceeded"),
        Reply(raw=b'data: {"choices": [{"delta": {}, "finish_reason": "insufficient_system_resource"}]}\n\n'),
        Reply(raw=b'data: {"choices": [{"delta": {"content": "cut in the midd'),
        Reply(raw=b""),
    ],
)
async def test_other_transient_errors_are_retried(server, conversation, reply):
    server.queue_replies(reply, "Whole.")
    assert (await conversation.send_message("Hello")).text == "Whole."
    assert len(conversation.retries) == 1


async def test_the_retry_delay_can_be_cancelled(server):
    server.queue_replies(Reply("Slow down", status=429, headers={"retry-after": "60"}))
    conversation = Conversation(create_provider(server.build_settings(), FakeClock()))
    waiting = asyncio.Event()
    conversation.append_messages(UserMessage(text="Hello"))
    task = asyncio.create_task(conversation.provider.complete(conversation.build_request(), lambda _: waiting.set()))
    await waiting.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await conversation.provider.close()
    assert len(server.requests) == 1


async def test_a_server_that_never_answered_is_not_retried(connect_provider, clock, provider_name):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        provider = connect_provider(provider_name, base_url=f"http://user:hunter2@{address}", model="")
        await provider.discover_model()
        with pytest.raises(
            ProviderError, match=f"^Cannot reach .*http://{address}.*: connection refused. Is the server"
        ):
            await Conversation(provider).send_message("Hello")
    assert not clock.sleep_durations


async def test_a_server_that_stops_answering_is_retried(server, conversation):
    await conversation.send_message("Hello")
    server.queue_replies(Reply("Restarting", status=503, headers={"Connection": "close"}))
    server.shutdown()
    server.socket.close()
    with pytest.raises(ProviderError, match=r"Cannot reach .*tried 7 times"):
        await conversation.send_message("Still there?")


def test_a_part_of_a_key_that_a_server_quotes_is_masked():
    key = "sk-test-0123456789abcdefghij"
    endpoint = resolve_endpoint(Settings(provider="deepseek", api_key=key))
    assert format_attempt_error(AttemptError(f"Bad key {key[:-4]}****", 401), endpoint, "m").endswith(
        "Bad key [key]****"
    )
