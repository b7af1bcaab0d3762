"""URLs, keys, proxies, certificates, timeouts and size limits."""

import datetime
import gc
import ipaddress
import ssl
import subprocess
import sys
import threading

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from deepctx.providers import response_builder, sse, transport
from deepctx.providers.base import ProviderError
from deepctx.providers.endpoint import resolve_endpoint
from deepctx.providers.http_provider import create_provider
from deepctx.settings.schema import Settings
from deepctx.util.errors import UsageError
from tests.providers.conversation import Conversation
from tests.support.cli import run_cli
from tests.support.server import ModelServer, Reply


@pytest.mark.parametrize(
    ("provider", "configured", "expected"),
    [
        ("anthropic", "https://gate.test/claude/v1/", "https://gate.test/claude"),
        ("ollama", "http://box:11434/v1", "http://box:11434"),
        ("llamacpp", " http://box:8080 ", "http://box:8080/v1"),
        ("openai-compatible", "https://gate.test/api/?api-version=1", "https://gate.test/api"),
        ("deepseek", "", "https://api.deepseek.com"),
    ],
)
def test_a_base_url_is_normalized(provider, configured, expected):
    assert resolve_endpoint(Settings(provider=provider, base_url=configured)).base_url == expected


@pytest.mark.parametrize("url", ["", "localhost:8080", "ftp://box", "http://", "http://box:port", "http://[::1"])
def test_an_invalid_base_url_is_rejected(url, clock):
    with pytest.raises(UsageError, match="baseUrl"):
        create_provider(Settings(provider="openai-compatible", base_url=url), clock)


@pytest.mark.parametrize("key", ["sk-secret\nX-Other: 1", "sk-secret…"])
def test_an_invalid_key_is_rejected_without_being_shown(key, clock):
    with pytest.raises(UsageError, match="Copy it again") as exc_info:
        create_provider(Settings(provider="openai", api_key=key), clock)
    assert "secret" not in str(exc_info.value)


async def test_a_missing_key_is_named_before_anything_is_sent(clock, monkeypatch):
    monkeypatch.delattr(transport, "Transport")
    with pytest.raises(ProviderError, match="Anthropic needs an API key: set ANTHROPIC_API_KEY"):
        await Conversation(create_provider(Settings(provider="anthropic"), clock)).send_message("Hello")


async def test_a_token_is_sent_as_a_bearer_and_a_key_in_its_own_header(server, start_conversation):
    for token in (False, True):
        await start_conversation("anthropic", auth_token=token).send_message("Hello")
    assert [{"x-api-key", "authorization"} & set(request.headers) for request in server.requests] == [
        {"x-api-key"},
        {"authorization"},
    ]


async def test_a_redirect_is_not_followed(server, start_conversation):
    with ModelServer() as redirect_target:
        server.queue_replies(Reply(status=307, headers={"Location": f"{redirect_target.url}/chat/completions"}))
        with pytest.raises(ProviderError, match="redirect"):
            await start_conversation().send_message("Hello")
        assert redirect_target.connections == 0


async def test_a_proxy_carries_requests_for_other_machines(server, start_conversation, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.address)
    assert (await start_conversation(base_url="http://models.test/vllm/v1").send_message("Hello")).text == "Done."
    assert server.requests[0].headers["host"] == "models.test"


async def test_loopback_and_no_proxy_hosts_are_reached_directly(start_conversation, monkeypatch):
    with ModelServer() as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.address)
        monkeypatch.setenv("NO_PROXY", "::1/128, .inside.test")
        await start_conversation().send_message("Hello")
        assert proxy.connections == 0
    endpoints = (
        resolve_endpoint(Settings(provider="vllm", base_url=f"https://a.{side}.test:1")) for side in ("inside", "out")
    )
    assert list(map(transport.get_proxy_url, endpoints)) == [None, proxy.address]


async def test_an_unsupported_proxy_scheme_is_reported(start_conversation, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "gopher://user:hunter2@127.0.0.1:1")
    with pytest.raises(ProviderError, match=r"^The proxy variables must hold"):
        await start_conversation(base_url="http://models.test").send_message("Hello")


@pytest.fixture
def tls_server(tmp_path, monkeypatch):
    """A server with a self-signed certificate, and the certificate's path."""
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR", *transport.CA_BUNDLE_VARIABLES):
        monkeypatch.delenv(variable, raising=False)
    key = Ed25519PrivateKey.generate()
    name = x509.Name.from_rfc4514_string("CN=test")
    dates = datetime.datetime(2020, 1, 1), datetime.datetime(2120, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = tmp_path / "certificate.pem"
    key_file = tmp_path / "key.pem"
    certificate.write_bytes(
        builder.add_extension(address, False).sign(key, None).public_bytes(serialization.Encoding.PEM)
    )
    key_file.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key_file)
    with ModelServer(tls=context) as server:
        yield server, certificate


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
async def test_a_private_ca_is_trusted_only_when_configured(tls_server, start_conversation, monkeypatch, variable):
    server, certificate = tls_server
    with pytest.raises(ProviderError, match=r"certificate verification failed.*SSL_CERT_FILE"):
        await start_conversation(base_url=server.url).send_message("Hello")
    monkeypatch.setenv(variable, str(certificate) + ".gone")
    with pytest.raises(ProviderError, match=f"Cannot read the certificates in {variable}"):
        await start_conversation(base_url=server.url).send_message("Hello")
    assert not server.requests
    monkeypatch.setenv(variable, str(certificate))
    assert (await start_conversation(base_url=server.url).send_message("Hello")).text == "Done."


async def test_a_closed_pooled_connection_is_silently_replaced_once(server, start_conversation):
    server.queue_replies(Reply(disconnect=True), "One", Reply(disconnect=True), Reply(disconnect=True), "Two")
    conversation = start_conversation()
    assert ((await conversation.send_message("Hello")).text, conversation.retries) == ("One", [])
    assert (await conversation.send_message("Again")).text == "Two"
    assert ["dropped the connection" in retry.reason for retry in conversation.retries] == [True]


async def test_a_stream_that_times_out_is_retried(server, start_conversation, monkeypatch):
    monkeypatch.setattr(transport, "SELF_HOSTED_READ_TIMEOUT_SECONDS", 0.3)
    server.queue_replies(Reply("Half", end_gate=threading.Event()))
    conversation = start_conversation()
    assert (await conversation.send_message("Hello")).text == "Done."
    assert "sent no data for 0.3 seconds" in conversation.retries[0].reason


@pytest.mark.parametrize(
    ("module", "limit", "reply"),
    [
        (transport, "MAX_STREAM_BYTES", Reply(raw=b": keep-alive\n\n" * 1000)),
        (sse, "MAX_EVENT_BYTES", Reply(raw=b"data: " + b"x" * 5000)),
        (response_builder, "MAX_REPLY_CHARS", Reply("x" * 5000)),
        (response_builder, "MAX_TOOL_CALLS", Reply(calls=[("read", {})] * 1001)),
    ],
)
async def test_a_stream_past_a_limit_fails_without_retries(
    server, start_conversation, monkeypatch, module, limit, reply
):
    monkeypatch.setattr(module, limit, 1000)
    server.queue_replies(reply)
    with pytest.raises(ProviderError, match="more than"):
        await start_conversation().send_message("Hello")
    assert len(server.requests) == 1


def test_nothing_heavy_is_imported_before_it_is_needed(server):
    program = f"""
import asyncio, sys
from deepctx.util.clock import Clock
from deepctx.providers.http_provider import create_provider
from deepctx.settings.schema import Settings
list_heavy_modules = lambda: sorted({{"httpx", "genai_prices", "PIL"}} & set(sys.modules))
settings = Settings(provider="openai-compatible", base_url={server.url!r}, api_key={server.key!r})
provider = create_provider(settings, Clock())
print(list_heavy_modules())
asyncio.run(provider.discover_model())
print(list_heavy_modules(), provider.info.name)
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert output == "[]\n['httpx'] test-model\n"


def test_the_oauth_beta_header_goes_only_to_anthropic_with_a_bearer_token():
    def get_beta_header(**fields):
        return (
            resolve_endpoint(Settings(provider="anthropic", api_key="k", **fields))
            .build_headers()
            .get("anthropic-beta")
        )

    assert get_beta_header(auth_token=True) == "oauth-2025-04-20"
    assert get_beta_header() is None and get_beta_header(auth_token=True, base_url="http://127.0.0.1:1") is None


def test_a_headless_turn_imports_no_ui_library(server, project):
    output = run_cli("-p", "Hello", env=server.build_environment() | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "httpx" in imported and not imported & {"rich", "pygments", "textual", "genai_prices"}


async def test_a_sent_request_is_freed_without_a_garbage_collection(server, start_conversation):
    gc.collect()
    gc.disable()
    try:
        await start_conversation().send_message("Hello")
        requests = [value for value in gc.get_objects() if type(value) is httpx.Request]
    finally:
        gc.enable()
    assert [request for request in requests if str(request.url).startswith(server.url)] == []
