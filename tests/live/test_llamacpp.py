"""The protocols against a real server. A tiny model is enough: no test judges what it says."""

import inspect
import json

import pytest
from msgspec.structs import replace

from deepctx.context.tokenizer import get_vocabulary_path
from deepctx.providers.base import ContextOverflowError, TextDelta, ToolCallDelta
from deepctx.session.entries import AssistantMessage, ToolSpec, WindowLimit
from tests.support.agent import get_entries, get_notices, make_agent, run_turn
from tests.support.vocabulary import install_vocabulary

pytestmark = pytest.mark.live

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "Gets the current weather in a city.", CITY)
SENTENCES = {
    "english": "The nightly build failed again. Nobody had changed the parser, so we looked at the cache first. "
    "It held an entry from last week. Clearing it helped for a day. The real cause was a clock that ran slow. "
    "We now compare contents instead of dates. Releases have gone out on time since then",
    "russian": "Ночная сборка снова упала. Парсер никто не менял, поэтому сначала мы проверили кэш. "
    "В нём лежала запись недельной давности. Очистка помогла на один день. Настоящей причиной оказались часы. "
    "Теперь мы сравниваем содержимое, а не даты. С тех пор выпуски выходят вовремя",
    "japanese": "夜間ビルドがまた失敗しました. パーサーは誰も変更していないので、まずキャッシュを調べました. "
    "先週のデータが残っていました. 削除しても効果は一日だけでした. 本当の原因は遅れている時計でした. "
    "今は日付ではなく内容を比べています. それ以来、リリースは予定どおりです",
}


class ShortReplyProvider:
    """Reports a small output limit, because a CPU generates slowly."""

    def __init__(self, provider):
        self._provider = provider

    def __getattr__(self, name):
        return getattr(self._provider, name)

    @property
    def info(self):
        return replace(self._provider.info, max_output_tokens=16)


async def test_the_window_is_discovered(connect_provider, provider_name, window):
    provider = connect_provider(provider_name)
    await provider.discover_model()
    assert (provider.info.window, provider.info.window_source) == (window, "server")
    assert await provider.list_models() == [provider.info.name]


async def test_text_streams_and_cached_tokens_are_counted_once(start_conversation, provider_name):
    conversation = start_conversation(provider_name)
    conversation.tools = ()
    first = await conversation.send_message("Count from one to twenty in words.", max_output_tokens=16)
    assert first.text == conversation.get_streamed_text(TextDelta)
    assert (first.stop == "length") == (first.usage.output == 16)
    assert len(conversation.events) > 1
    second = await conversation.send_message("Go on.", max_output_tokens=16)
    assert first.usage.input <= second.usage.cache_read < second.usage.input < first.usage.input + 50
    assert (await conversation.provider.refresh_cache(conversation.build_request())).cache_read >= second.usage.input
    assert not conversation.retries


async def test_a_tool_call_round_trips(start_conversation, provider_name):
    conversation = start_conversation(provider_name)
    conversation.tools = (WEATHER,)
    for _ in range(5):  # a small model does not always call
        conversation.messages.clear()
        conversation.events.clear()
        reply = await conversation.send_message("Use the tool to get the weather in Paris.", max_output_tokens=64)
        if reply.stop == "calls" and not reply.calls[-1].parse_error:
            break
    assert reply.calls[0].name == "get_weather"
    assert list(json.loads(reply.calls[0].arguments)) == ["city"]
    assert "city" in conversation.get_streamed_text(ToolCallDelta)
    conversation.append_results("Sunny, 21 degrees.")
    after = await conversation.request_reply(max_output_tokens=16)
    assert after.usage.input > reply.usage.input
    assert not conversation.retries


async def test_an_overflow_names_the_limit(start_conversation, provider_name, window):
    with pytest.raises(ContextOverflowError) as exc_info:
        await start_conversation(provider_name).send_message("word " * 2 * window)
    assert exc_info.value.limit == window < exc_info.value.prompt_tokens


async def test_the_agent_recovers_from_a_real_overflow(connect_provider, provider_name, window, project):
    agent = make_agent(
        project,
        ShortReplyProvider(connect_provider(provider_name, context_window=20 * window)),
        limits={"max_steps": 1},
    )
    await run_turn(agent, "Say hello.\n" + "word " * 2 * window)
    assert [limit.window for limit in get_entries(agent, WindowLimit)] == [window]
    assert [0 < reply.usage.input <= window for reply in get_entries(agent, AssistantMessage)] == [True], get_notices(
        agent
    )
    await agent.close()


def build_passages(language):
    if language == "code":
        source = inspect.getsource(json.decoder)
        return [source[start : start + 900] for start in range(0, len(source), 900)]
    sentences = SENTENCES[language].split(". ")
    length = 18 if language == "english" else 6
    return [". ".join(sentences[(turn + n) % len(sentences)] for n in range(length + turn % 3)) for turn in range(20)]


@pytest.mark.parametrize("language", ["code", *SENTENCES])
async def test_the_gauge_is_within_three_percent_of_the_servers_count(connect_provider, language, project):
    install_vocabulary(get_vocabulary_path())
    options = {"limits": {"max_steps": 1}, "autoCompactWindow": "off", "contextPruning": {"mode": "off"}}
    agent = make_agent(project, ShortReplyProvider(connect_provider("llamacpp")), **options)
    errors = []
    for turn, passage in enumerate(build_passages(language)):
        agent.send_message(passage)
        estimate = agent.get_context_usage().used
        await agent.wait_until_idle()
        counted = get_entries(agent, AssistantMessage)[-1].usage.input
        if turn >= 2 and counted >= 2000:  # the first count is mostly tool schemas, so it hardly calibrates text
            errors.append(estimate / counted - 1)
        if len(errors) == 3:
            break
    await agent.close()
    print(language, [f"{error:+.1%}" for error in errors])
    assert len(errors) == 3
    assert max(map(abs, errors)) <= 0.03
