"""Windows, capabilities and prices: from the settings, the server, the catalog, or a default."""

import datetime

import pytest

from deepctx.providers import pricing
from deepctx.providers.base import Prices, ProviderError
from deepctx.session.entries import Usage
from deepctx.settings.schema import Heartbeat
from tests.providers.conversation import Conversation
from tests.support.server import MODELS, Reply


async def discover_info(provider):
    await provider.discover_model()
    return provider.info


async def test_the_window_is_the_one_that_the_server_has_loaded(server, connect_provider, provider_name):
    server.window = 24_576
    info = await discover_info(connect_provider(provider_name))
    assert (info.window, info.window_source) == (
        (922_000, "catalog") if provider_name == "openai" else (24_576, "server")
    )


async def test_a_configured_window_applies_before_discovery(server, connect_provider, provider_name):
    provider = connect_provider(provider_name, context_window=5000)
    assert (provider.info.window, server.connections) == (5000, 0)
    assert (await discover_info(provider)).window_source == "settings"


@pytest.mark.parametrize(
    ("provider", "model", "window", "source"),
    [
        ("anthropic", "claude-haiku-4-5", 200_000, "catalog"),
        ("openai", "gpt-5.2", 272_000, "catalog"),
        ("openai-compatible", "openai/gpt-5.2", 272_000, "catalog"),
        ("deepseek", "deepseek-v4-pro", 1_000_000, "catalog"),
        ("anthropic", "anthropic.claude-sonnet-5-6", 1_000_000, "catalog"),
        ("openai-compatible", "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000, "catalog"),
        ("anthropic", "unheard-of", 77_000, "default"),
        ("lmstudio", "test-model", 77_000, "default"),
        ("llamacpp", "deepseek-v4-pro", 77_000, "default"),
    ],
)
async def test_an_unreported_window_comes_from_the_catalog_then_the_default(
    server, connect_provider, provider, model, window, source
):
    server.reports_window = False
    info = await discover_info(connect_provider(provider, model=model, unknown_model_window=77_000))
    assert (info.window, info.window_source) == (window, source)
    assert bool(info.prices) == (source == "catalog")


@pytest.mark.parametrize("provider", ["openai-compatible", "openai", "anthropic"])
async def test_llamacpp_is_recognised_under_another_name(server, connect_provider, provider):
    server.window = 6144
    assert (
        await discover_info(connect_provider(provider, base_url=server.get_url("llamacpp"), model="test-model"))
    ).window == 6144


@pytest.mark.parametrize("provider", ["ollama", "llamacpp", "lmstudio", "vllm", "openai-compatible"])
async def test_with_no_model_set_the_servers_first_is_used(server, start_conversation, provider):
    conversation = start_conversation(provider, model="")
    reply = await conversation.send_message("Hello")
    assert (reply.model, reply.cost, conversation.provider.info.may_truncate) == (MODELS[provider], None, True)


async def test_a_server_without_models_is_reported(server, start_conversation):
    server.models["vllm"] = ""
    with pytest.raises(ProviderError, match="vLLM lists no model"):
        await start_conversation("vllm").send_message("Hello")


@pytest.mark.parametrize(
    ("trained", "setting", "expected"), [(8192, None, 8192), (262_144, None, 32_768), (8192, 6000, 6000)]
)
async def test_ollama_requests_set_the_window(server, connect_provider, trained, setting, expected):
    server.reports_window = False
    server.trained_window = trained
    provider = connect_provider("ollama", context_window=setting)
    await Conversation(provider).send_message("Hello")
    assert server.requests[0].body["options"]["num_ctx"] == provider.info.window == expected


@pytest.mark.parametrize("model", ["gpt-oss:120b-cloud", "glm-5.3:cloud"])
async def test_an_ollama_cloud_model_gets_its_whole_window(server, connect_provider, model):
    server.models["ollama"] = model
    server.trained_window = 262_144
    assert (await discover_info(connect_provider("ollama"))).window == 262_144


async def test_a_model_that_is_loaded_on_demand_has_its_window_read_after_the_first_reply(server, start_conversation):
    server.reports_window = False
    server.window = 4096
    server.script = lambda request: setattr(server, "reports_window", True)
    conversation = start_conversation("lmstudio")
    await conversation.send_message("Hello")
    assert conversation.provider.info.window == 4096
    query_count = len(server.metadata_paths)
    await conversation.send_message("Again")
    assert len(server.metadata_paths) == query_count


@pytest.mark.parametrize("provider", ["anthropic", "openrouter", "ollama", "llamacpp", "lmstudio"])
async def test_image_support_is_discovered(server, connect_provider, provider):
    server.supports_images = False
    assert not (await discover_info(connect_provider(provider))).supports_images


async def test_deepseeks_text_only_model_is_known_by_name(connect_provider):
    assert [
        connect_provider("deepseek", model=f"deepseek-{kind}").info.supports_images for kind in ("flash", "v4-pro")
    ] == [
        True,
        False,
    ]


async def test_cost_uses_the_catalog_prices(server, start_conversation):
    conversation = start_conversation("anthropic", model="claude-haiku-4-5")
    await conversation.send_message("word " * 400)
    reply = await conversation.send_message("word " * 400)
    usage = reply.usage
    assert usage.input == usage.cache_read + usage.cache_write
    assert reply.cost == pytest.approx((usage.cache_read * 0.1 + usage.cache_write * 1.25 + usage.output * 5) / 1e6)


async def test_a_long_cache_ttl_has_a_higher_write_price(connect_provider):
    info = await discover_info(connect_provider("anthropic", model="claude-haiku-4-5", heartbeat=Heartbeat(every=1800)))
    assert (info.cache_ttl_seconds, info.prices) == (3600, Prices(1, 5, 0.1, 2))
    info = await discover_info(connect_provider("openai", heartbeat=Heartbeat(every=3600)))
    assert [prices.cache_write / prices.input for prices in (info.prices, info.long_context_prices)] == [2.5, 2.5]


async def test_a_long_prompt_uses_the_long_context_prices(connect_provider):
    info = await discover_info(connect_provider("openai", model="gpt-5.4"))
    assert info.long_context_threshold == 272_000
    assert info.calculate_cost(Usage(input=400_000)) == pytest.approx(4 * info.calculate_cost(Usage(input=200_000)))


async def test_prices_follow_the_time_of_day(start_conversation, clock):
    conversation = start_conversation("deepseek")
    rates = []
    for day, hour in ((13, 0), (13, 2), (16, 2)):  # a Wednesday and a Saturday
        clock.time = datetime.datetime(2027, 1, day, hour, 30, tzinfo=datetime.UTC).timestamp()
        await conversation.send_message("Hello")
        rates.append(conversation.provider.info.prices.input)
    assert rates == pytest.approx([rates[0], 2 * rates[0], rates[0]])


async def test_openrouters_prices_and_billed_cost_take_precedence(server, start_conversation):
    server.models["openrouter"] = "openai/gpt-5.2"
    server.queue_replies(Reply(raw=b'data: {"usage": {"prompt_tokens": 5, "cost": 0.25}}\n\ndata: [DONE]\n\n'))
    conversation = start_conversation("openrouter")
    assert (await conversation.send_message("Hello")).cost == 0.25
    assert conversation.provider.info.prices == pytest.approx(Prices(2, 10, 2, 2))


async def test_a_catalog_entry_is_cached_on_disk_and_rebuilt_if_corrupt(connect_provider, home, monkeypatch):
    first = await discover_info(connect_provider("openai"))
    [cache_file] = home.rglob("catalog/*")
    cache_file.write_text('{"question": 7')
    assert await discover_info(connect_provider("openai")) == first
    monkeypatch.delattr(pricing, "_run_lookup_process")
    assert await discover_info(connect_provider("openai")) == first


async def test_each_default_model_is_in_the_catalog(server, connect_provider):
    server.reports_window = False
    for provider in ("deepseek", "anthropic", "openai", "openrouter", "gemini"):
        info = await discover_info(connect_provider(provider, model=""))
        assert info.prices
        assert info.window_source == "catalog"


async def test_reading_the_catalog_runs_none_of_the_projects_code(connect_provider, project):
    (project / "genai_prices.py").write_text("open('ran', 'w')")
    pricing._run_lookup_process.cache_clear()
    assert (await discover_info(connect_provider("openai"))).prices and not (project / "ran").exists()
