"""Reasoning and tool calls that a server leaves in the reply's text."""

import pytest

from deepctx.providers.base import ReasoningDelta, TextDelta
from deepctx.providers.inline_markup import contains_written_call
from deepctx.providers.retries import MAX_WRITTEN_CALL_ATTEMPTS
from tests.providers.conversation import READ_CALL
from tests.support.cli import run_cli
from tests.support.server import Reply

JSON_CALL = '{"name": "read", "arguments": {"path": "a.py"}}'
WRITTEN_CALL = f"<tool_call>\n{JSON_CALL}\n</tool_call>"


@pytest.mark.parametrize("provider", ["llamacpp", "ollama"])
@pytest.mark.parametrize("chunk_size", [1, 5, 100])
@pytest.mark.parametrize(
    ("sent_text", "reasoning", "text"),
    [
        ("\n<think>Is a < b?</think>\n\nYes, as <think> shows.", "Is a < b?", "Yes, as <think> shows."),
        ("[THINK]Hm.[/THINK]Yes.", "Hm.", "Yes."),
        ("<think>Never finished</thi", "Never finished</thi", ""),
        (" <thin> is a word", "", " <thin> is a word"),
        ("<thi", "", "<thi"),
        ("Strip `<think>` and the </think> tag.", "", "Strip `<think>` and the </think> tag."),
        ("```\n</think>\n```", "", "```\n</think>\n```"),
    ],
)
async def test_a_leading_think_block_is_streamed_as_reasoning(
    server, start_conversation, provider, chunk_size, sent_text, reasoning, text
):
    server.queue_replies(Reply(sent_text, chunk_size=chunk_size))
    conversation = start_conversation(provider)
    reply = await conversation.send_message("Hello")
    assert (reply.reasoning, reply.text) == (reasoning, text)
    assert conversation.get_streamed_text(ReasoningDelta) == reasoning
    assert conversation.get_streamed_text(TextDelta) == text


@pytest.mark.parametrize("sent_text", ["<think>\nHm.\n</think>\n\nYes.", "Hm.\n</think>\n\nYes."])
def test_a_headless_run_prints_the_answer_without_its_reasoning(server, project, sent_text):
    server.queue_replies(sent_text)
    assert run_cli("-p", "Hello", env=server.build_environment("llamacpp")).stdout == "Yes.\n"


@pytest.mark.parametrize(
    "text",
    [
        WRITTEN_CALL,
        f"I will read it.\n{WRITTEN_CALL}",
        JSON_CALL,
        f"```json\n{JSON_CALL}\n```",
        '[TOOL_CALLS]read[ARGS]{"path": "a.py"}',
        "<function=read>\n<parameter=path>a.py</parameter>\n</function>",
        "<tool_call>read<arg_key>path</arg_key><arg_value>a.py</arg_value></tool_call>",
        '<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{"path": "a"}',
        '<｜DSML｜function_calls><｜DSML｜invoke name="read">',
        '<|python_tag|>{"name": "read", "parameters": {}}',
        "<tool_call>\nread\n<arg_key>path</arg_key></tool_call>",
        '<|tool_call_start|>[read(path="a.py")]<|tool_call_end|>',
        WRITTEN_CALL.replace("read", "Read"),
    ],
)
def test_a_written_call_is_detected_in_each_syntax(text):
    assert contains_written_call(text, {"read"})


@pytest.mark.parametrize(
    "text",
    [
        f"Qwen writes a call like this:\n```\n{WRITTEN_CALL}\n```\nThe server parses it.",
        "The tag is `<function=read>`.",
        "A <tool_call> tag tells the server to read what follows.",
        '{"name": "my-package", "parameters": {}}',
        WRITTEN_CALL.replace("read", "get_weather"),
    ],
)
def test_an_answer_about_tool_calls_is_not_a_call(text):
    assert not contains_written_call(text, {"read"})


async def test_a_written_call_is_requested_again_with_a_reminder(server, start_conversation):
    server.queue_replies(WRITTEN_CALL, Reply(calls=[READ_CALL]))
    conversation = start_conversation("vllm")
    reply = await conversation.send_message("Read it")
    assert (reply.text, [call.name for call in reply.calls]) == ("", ["read"])
    assert "written as text does not run" in server.requests[1].text
    await conversation.send_results()
    assert "written as text" not in server.requests[2].text


def test_a_server_that_never_parses_calls_fails_with_the_cause(server, project):
    server.script = lambda request: WRITTEN_CALL
    result = run_cli("-p", "Read it", env=server.build_environment("vllm"))
    assert result.returncode == 1
    assert "--tool-call-parser" in result.stderr
    assert "<tool_call>" not in result.stdout
    assert len(server.requests) == MAX_WRITTEN_CALL_ATTEMPTS
