import json
import re

import pytest

from deepctx.session.entries import AssistantMessage, Rewind, ToolCall, ToolResult, UserMessage
from deepctx.session.session import Session
from tests.support.agent import make_tool_call, make_tool_reply
from tests.support.clock import FakeClock


def log_step(session, tool, output, **arguments):
    call = make_tool_call(tool, **arguments)
    session.append(make_tool_reply(call))
    return session.append(ToolResult(call_id=call.id, name=tool, text=output))


async def search_ids(harness, query, **arguments):
    lines = (await harness.call_tool("recall", query=query, **arguments)).text.split("\n")
    return [int(line.split()[0]) for line in lines[:-1]]


async def test_recall_returns_a_range_with_decoded_arguments(harness):
    code = 'print("a")\nprint("b")'
    call = ToolCall("c", "write", json.dumps({"path": "a", "content": code}))
    message = harness.session.append(AssistantMessage(calls=(call,)))
    result = harness.session.append(ToolResult(call_id="c", name="write", text="Created."))
    text = (await harness.call_tool("recall", id=f"{message.id}-99")).text
    assert text.startswith(f"[{message.id} assistant]\nCalled write\npath: a\ncontent: {code}")
    assert f"[{result.id} write result]\nCreated." in text
    assert (await harness.call_tool("recall", id="99")).failed


async def test_recall_pages_add_up_to_the_exact_text(harness):
    expected = "строка\n" * 900
    entry = harness.session.append(ToolResult(call_id="c", name="bash", text=expected))
    text = ""
    offset = 0
    while offset is not None:
        result = await harness.call_tool("recall", id=entry.id, offset=offset, budget=2000)
        page, _, footer = result.text.partition("\n[deepctx")
        text += page
        offset = int(re.search(r"\d+", footer)[0]) if footer else None
    assert text == expected


async def test_recall_query_does_not_match_its_own_call(harness):
    entry = harness.session.append(ToolResult(call_id="c", name="bash", text="a\nthe Port is 8123\nb"))
    log_step(harness.session, "recall", "the port is not known", query="port is")
    result = await harness.call_tool("recall", query="port is")
    assert result.text.split("\n")[:-1] == [f"{entry.id} bash: the Port is 8123"]


async def test_all_words_match_in_any_order_and_the_closest_match_comes_first(harness):
    texts = ["retry timeout = 5", "timeout applies to each retry", "retry\n" + "x\n" * 500 + "timeout", "retry only"]
    phrase, same_line, far_apart, _ = (log_step(harness.session, "bash", text, command="x").id for text in texts)
    assert await search_ids(harness, "Retry TIMEOUT") == [phrase, same_line, far_apart]
    assert set(await search_ids(harness, 'timeout, "retry"')) == {phrase, same_line, far_apart}
    assert await search_ids(harness, "retry timeout", id=f"{same_line}-{far_apart}") == [same_line, far_apart]
    assert f"{far_apart} bash: retry … timeout" in (await harness.call_tool("recall", query="timeout retry")).text


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("数据库连接的超时时间是三十秒", "超时\u3000数据库"),
        ("Ошибка подключения к БАЗЕ", "базе ошибка"),
        ("Die Straße zum Cafe\u0301", "CAFÉ strasse"),
        ("İstanbul sunucusu", "sunucu istanbul"),
        ('print("a\\b") if x[0]', "x[0] a\\b"),
    ],
)
async def test_words_match_in_any_script_and_form(harness, text, query):
    entry = log_step(harness.session, "bash", f"{'ß' * 300}\n{text}\nlast", command="x")
    assert (await harness.call_tool("recall", query=query)).text.startswith(f"{entry.id} bash: {text}\n")


async def test_a_search_without_matches_names_the_missing_word(harness):
    log_step(harness.session, "bash", "alpha", command="x")
    request = harness.session.append(UserMessage(text="beta"))
    assert "no message holds them all" in (await harness.call_tool("recall", query="alpha beta")).text
    harness.session.append(Rewind(target=request.id))
    assert (await harness.call_tool("recall", query="alpha beta")).text == "[nothing in this session holds: beta]"


async def test_a_large_range_gives_an_index_whose_pages_cover_every_call(harness):
    results = [log_step(harness.session, "grep", "hit\n" * 500, pattern=f"name_{n}") for n in range(300)]
    id_range = f"1-{results[-1].id}"
    pages = []
    while id_range:
        pages.append((await harness.call_tool("recall", id=id_range)).text)
        id_range = "".join(re.findall(r"continue with id (\S+)]", pages[-1]))
    assert f"{results[3].id} grep: name_3 (2,000 chars)\n" in pages[0]
    assert [int(number) for number in re.findall(r"(?m)^(\d+) grep", "\n".join(pages))] == [r.id for r in results]


async def test_only_the_sessions_of_own_subagents_can_be_named_even_while_they_run(harness):
    session = harness.session
    subagent = Session.create(session.cwd, FakeClock(), session.subagent_store)
    unrelated = Session.create(session.cwd, FakeClock(), session.store)
    request = subagent.append(UserMessage(text="Find the parser."))
    unrelated.append(UserMessage(text="Find the parser."))
    assert await search_ids(harness, "parser", session=subagent.id) == [request.id]
    assert (
        f"with session {subagent.id}" in (await harness.call_tool("recall", query="parser", session=subagent.id)).text
    )
    for name in (unrelated.id, f"../../{unrelated.id}"):
        assert (await harness.call_tool("recall", query="parser", session=name)).failed


async def test_an_index_that_starts_at_a_result_names_its_call(harness):
    first, last = [log_step(harness.session, "grep", "hit\n" * 1500, pattern=name) for name in ("alpha", "beta")]
    result = await harness.call_tool("recall", id=f"{first.id}-{last.id}")
    assert result.text.startswith(f"{first.id} grep: alpha (6,000 chars)\n")
