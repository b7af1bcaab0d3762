import pytest

from deepctx.providers.http_provider import create_provider
from tests.providers.conversation import Conversation
from tests.support.clock import FakeClock
from tests.support.server import MODELS


@pytest.fixture
def clock():
    return FakeClock(instant=True)


@pytest.fixture
async def connect_provider(server, clock):
    """A factory of providers that talk to `server`. Its keywords override the settings."""
    providers = []

    def connect_provider(provider_name="openai-compatible", **overrides):
        providers.append(create_provider(server.build_settings(provider_name, **overrides), clock))
        return providers[-1]

    yield connect_provider
    for provider in providers:
        await provider.close()


@pytest.fixture
def start_conversation(connect_provider):
    return lambda *arguments, **overrides: Conversation(connect_provider(*arguments, **overrides))


@pytest.fixture(params=MODELS)
def provider_name(request):
    return request.param


@pytest.fixture
def conversation(start_conversation, provider_name):
    """A conversation with each provider in turn."""
    return start_conversation(provider_name)
