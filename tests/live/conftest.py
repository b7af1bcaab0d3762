"""These tests need the llama.cpp server at DEEPCTX_LIVE_URL. docs/providers.md says how to start one."""

import os

import httpx
import pytest

from deepctx.providers.http_provider import create_provider
from deepctx.settings.schema import Settings
from deepctx.util.clock import Clock
from tests.providers.conversation import Conversation

# Read at import, before a fixture clears the environment.
SERVER_URL = os.environ.get("DEEPCTX_LIVE_URL", "").rstrip("/").removesuffix("/v1")


@pytest.fixture(scope="session")
def server_properties():
    if not SERVER_URL:
        pytest.exit("Set DEEPCTX_LIVE_URL to a running llama.cpp server: see docs/providers.md.", 2)
    return httpx.get(f"{SERVER_URL}/props", trust_env=False, timeout=60).raise_for_status().json()


@pytest.fixture
def window(server_properties):
    return server_properties["default_generation_settings"]["n_ctx"]


@pytest.fixture
async def connect_provider(server_properties):
    providers = []

    def connect_provider(provider_name, **overrides):
        model = server_properties["model_alias"]
        settings = Settings(provider=provider_name, base_url=f"{SERVER_URL}/v1", model=model, **overrides)
        providers.append(create_provider(settings, Clock()))
        return providers[-1]

    yield connect_provider
    for provider in providers:
        await provider.close()


@pytest.fixture
def start_conversation(connect_provider):
    return lambda provider_name: Conversation(connect_provider(provider_name))


@pytest.fixture(params=["llamacpp", "anthropic", "openai"], ids=["chat", "messages", "responses"])
def provider_name(request):
    """A provider for each of the three wire formats that llama.cpp serves."""
    return request.param
