"""A stream gives the same reply however it is chunked, and non-standard streams are tolerated."""

import json
import random
from contextlib import suppress
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepctx.providers.base import ProviderError
from deepctx.providers.formats.chat import ChatParser
from deepctx.providers.http_provider import get_encoder_class
from deepctx.providers.profiles import PROFILES
from deepctx.providers.response_builder import TRUNCATED_ARGUMENTS_ERROR, ResponseBuilder
from deepctx.providers.sse import EventDecoder
from deepctx.session.entries import AssistantMessage, Usage
from tests.providers.conversation import Conversation
from tests.support.server import RecordedRequest, Reply, anthropic, chat, ollama, responses
from tests.support.server.script import Completion, ScriptedCall

SERVER_FORMATS = {"chat": chat, "anthropic": anthropic, "responses": responses, "ollama": ollama}
CORRUPTED_STREAM_COUNT = 30
TEXT = st.text(st.sampled_from('a é\n\r"\\:{}\u2028\u0085\x0c\ufeff日😀'), max_size=30)


def parse_stream(wire_format, chunks):
    builder = ResponseBuilder(lambda event: None)
    parser = get_encoder_class(wire_format).parser_class(builder)
    decoder = EventDecoder()
    events = [event for chunk in chunks for event in decoder.feed(chunk)]
    for event in [*events, *decoder.flush()]:
        parser.handle_event(event)
    return builder.build_message(used_call_ids=())


@pytest.mark.parametrize("wire_format", SERVER_FORMATS)
@settings(max_examples=60)
@given(text=TEXT, reasoning=TEXT, paths=st.lists(TEXT, max_size=3), chunk_size=st.integers(1, 9), data=st.data())
def test_any_chunking_and_any_line_ending_give_the_same_reply(wire_format, text, reasoning, paths, chunk_size, data):
    calls = [
        ScriptedCall(f"c{index}", "read", json.dumps({"path": path}, ensure_ascii=False))
        for index, path in enumerate(paths)
    ]
    body = {"model": "m", "messages": [], "stream_options": {"include_usage": True}}
    server_format = SERVER_FORMATS[wire_format]
    completion = Completion(Reply(text, reasoning=reasoning, chunk_size=chunk_size), calls, 11, 7)
    stream = server_format.build_stream(RecordedRequest("vllm", "", {}, b"", body), completion)
    preamble = data.draw(st.sampled_from([": keep-alive\n\n", "\ufeff"]))
    stream_text = preamble + "".join(map(server_format.format_event, stream.content + stream.terminal))
    line_ending = data.draw(st.sampled_from(["\n", "\r\n", "\r"]))
    raw = stream_text.rstrip("\n").replace("\n", line_ending).encode()
    random_offsets = sorted(data.draw(st.sets(st.integers(0, len(raw)), max_size=40)))
    for offsets in (random_offsets, range(len(raw))):
        reply = parse_stream(wire_format, [raw[start:end] for start, end in pairwise([0, *offsets, None])])
        assert (reply.text, reply.reasoning, reply.usage) == (text, reasoning, Usage(11, 7))
        assert [json.loads(call.arguments)["path"] for call in reply.calls] == paths


def encode_events(*events):
    return [f"data: {json.dumps(event)}\n\n".encode() for event in events]


def encode_deltas(*deltas):
    return [*encode_events(*({"choices": [{"delta": delta}]} for delta in deltas)), b"data: [DONE]\n\n"]


def build_delta(arguments, name=None, **fields):
    return {"tool_calls": [fields | {"function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [build_delta('{"n"', "a", index=0, id="x"), build_delta('{"n"', "b", index=1, id="y"),
         build_delta(":1}", index=0), build_delta(":2}", index=1)],
        [build_delta('{"n":1}', "a", index=0, id="x"), build_delta('{"n":2}', "b", index=0, id="y")],
        [build_delta({"n": 1}, "a", id=""), build_delta({"n": 2}, "b", id="")],
        [build_delta('{"n"', "a", index=0, id="x"), build_delta(":1}", "a", index=0, id="x"),
         build_delta('{"n":2}', "b", index=1, id="x")],
        [build_delta('{"n"', "a", index=0, id="a:0"), build_delta(":1}", "", index=0, id="new"),
         build_delta('{"n":2}', "b", index=1, id="y" * 41)],
    ],
    ids=["interleaved", "one index", "no index or id", "repeated id and name", "invalid and changing ids"],
)  # fmt: skip
def test_calls_are_separated_and_get_valid_unique_ids(deltas):
    reply = parse_stream("chat", encode_deltas(*deltas))
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [("a", {"n": 1}), ("b", {"n": 2})]
    assert len({call.id for call in reply.calls if call.id.isalnum() and len(call.id) <= 40}) == 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("", "{}"), ('{ "a": 1 }', '{ "a": 1 }'), ('{"a": "x\ny"}', '{"a": "x\\ny"}'), ('{"a": NaN}', None),
     ("null", None), ('{"a": 1}{"a": 2}', None), ('{"a": 1e999}', None), ("[" * 100_000, None)],
    ids=range(8),
)  # fmt: skip
def test_arguments_are_a_json_object_or_a_call_error(arguments, expected):
    [call] = parse_stream("chat", encode_deltas(build_delta(arguments, "a", index=0))).calls
    assert (call.arguments, bool(call.parse_error)) == (expected or "{}", expected is None)


def test_a_split_surrogate_pair_is_joined_and_duplicated_reasoning_counts_once():
    reply = parse_stream(
        "chat",
        encode_deltas({"reasoning": "r", "reasoning_content": "r"}, {"content": "\ud83d"}, {"content": "\ude00"}),
    )
    assert (reply.text, reply.reasoning) == ("😀", "r")


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, Usage(100, 10, 60, 30)),
        ({"prompt_cache_hit_tokens": 60, "total_tokens": 110}, Usage(100, 10, 60)),
        ({"cache_read_input_tokens": 900}, Usage(1000, 10, 900)),
        ({"prompt_tokens_details": {"cached_tokens": 60}, "total_tokens": 170}, Usage(160, 10, 60)),
        ({"total_tokens": 150}, Usage(100, 50)),
        ({"prompt_tokens_details": None, "completion_tokens": "ten", "cached_tokens": -1}, Usage(100)),
    ],
    ids=["inside", "deepseek", "outside", "outside by the total", "hidden reasoning", "invalid values"],
)
def test_chat_usage_in_each_dialect(usage, expected):
    response = {"usage": {"prompt_tokens": 100, "completion_tokens": 10} | usage}
    assert ChatParser.parse_usage(response) == expected


def test_anthropic_usage_that_comes_late_overwrites_and_unknown_events_are_ignored():
    late_usage = {
        "input_tokens": 5,
        "cache_read_input_tokens": 90,
        "cache_creation_input_tokens": None,
        "output_tokens": 9,
    }
    reply = parse_stream(
        "anthropic",
        encode_events(
            {"type": "message_start", "message": {"usage": {"input_tokens": 1, "cache_creation_input_tokens": 5}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "future"}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "future_delta", "text": "no"}},
            {"type": "future"},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": late_usage},
        ),
    )
    assert reply == AssistantMessage(usage=Usage(100, 9, 90, 5))


async def test_a_response_that_reaches_the_output_limit_is_truncated_whatever_its_status(server, start_conversation):
    call = {"type": "function_call", "call_id": "c", "name": "write", "arguments": '{"path": "a'}
    response = {"output": [call], "usage": {"input_tokens": 9, "output_tokens": 64}}
    server.queue_replies(Reply(raw=encode_events({"type": "response.completed", "response": response})[0]))
    reply = await start_conversation("openai").send_message("Write", max_output_tokens=64)
    assert (reply.stop, reply.calls[0].parse_error) == ("length", TRUNCATED_ARGUMENTS_ERROR)


def corrupt_value(value, rng):
    """Return `value` with one element, at any depth, replaced by a value of another type."""
    if isinstance(value, dict | list) and value and rng.random() < 0.8:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = corrupt_value(value[key], rng)
        return value
    return rng.choice([None, 7, -1.5, True, "", "\ud800", [], ["x"], {}, {"x": []}, 10**30, float("nan")])


@pytest.mark.parametrize("provider", ["openrouter", "gemini", "anthropic", "openai", "ollama"])
async def test_a_corrupted_event_gives_a_serializable_reply_or_a_provider_error(server, connect_provider, provider):
    server_format = SERVER_FORMATS[PROFILES[provider].wire_format]
    rng = random.Random(provider)
    completion = Completion(Reply("Hi", reasoning="Hm"), [ScriptedCall("c", "read", "{}")], 11, 7)

    def build_reply(request):
        stream = server_format.build_stream(request, completion)
        events = stream.content + stream.terminal
        index = rng.randrange(len(events))
        events[index] = corrupt_value(events[index], rng)
        return Reply(raw=b"".join(encode_events(*events)).replace(b'"[DONE]"', b"[DONE]"))

    server.script = build_reply
    connection = connect_provider(provider)
    success_count = 0
    for _ in range(CORRUPTED_STREAM_COUNT):
        conversation = Conversation(connection)
        with suppress(ProviderError):
            reply = await conversation.send_message("Go")
            assert msgspec.json.decode(msgspec.json.encode(reply), type=AssistantMessage) == reply
            await conversation.send_results()
            success_count += 1
    assert 0 < success_count < CORRUPTED_STREAM_COUNT


async def test_interleaved_and_redacted_thinking_goes_back_in_its_order(server, start_conversation):
    thinking = {"type": "thinking", "thinking": "", "signature": "s"}
    blocks = [
        thinking, {"type": "text", "text": "One. "}, {"type": "redacted_thinking", "data": "d"},
        {"type": "tool_use", "id": "t", "name": "read", "input": {"path": "a"}}, {"type": "text", "text": "Two."},
    ]  # fmt: skip
    starts = (
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate([*blocks, thinking])
    )
    server.queue_replies(Reply(raw=b"".join(encode_events(*starts, {"type": "message_stop"}))))
    conversation = start_conversation("anthropic")
    await conversation.send_message("Go")
    await conversation.send_results()
    assert server.requests[1].body["messages"][1]["content"] == blocks


async def test_a_server_that_gives_every_call_one_id_never_has_it_twice_in_a_request(server, start_conversation):
    server.script = lambda request: Reply(raw=b"".join(encode_deltas(build_delta("{}", "read", index=0, id="call_0"))))
    conversation = start_conversation()
    assert (await conversation.send_message("Go")).calls[0].id == "call_0"
    await conversation.send_results()
    await conversation.send_results()
    assert not server.rejections


@pytest.mark.parametrize(
    "raw",
    [
        json.dumps({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}, indent=2).encode(),
        b"".join(encode_deltas({"content": "Hi"})),
    ],
    ids=["unstreamed", "mislabelled"],
)
async def test_a_response_labelled_as_json_is_parsed(server, start_conversation, raw):
    server.queue_replies(Reply(raw=raw, headers={"Content-Type": "application/json"}))
    assert (await start_conversation().send_message("Hello")).text == "Hi"


def test_a_ping_that_is_not_json_is_skipped():
    assert list(EventDecoder().feed(b'event: ping\ndata: ping\n\ndata: {"a": 1}\n\n')) == [{"a": 1}]
