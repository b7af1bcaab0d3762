import pytest

from deepctx.settings.save import save_key
from deepctx.util.errors import UsageError

GATEWAY_URL = "https://gateway.example/v1"
LOCAL_URL = "http://localhost:4000"


def get_connection(loaded):
    return loaded.settings.provider, loaded.settings.base_url, loaded.settings.api_key


@pytest.mark.parametrize("provider", ["deepseek", "anthropic", "openai", "openrouter", "gemini"])
def test_key_variable_selects_its_provider(load_sources, provider):
    assert get_connection(load_sources(env={f"{provider.upper()}_API_KEY": " key\r\n"})) == (provider, "", "key")


def test_only_the_auth_token_variable_sets_auth_token(load_sources):
    assert load_sources(env={"ANTHROPIC_AUTH_TOKEN": "t"}).settings.auth_token
    assert not load_sources(env={"ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_API_KEY": "k"}).settings.auth_token


def test_provider_setting_then_model_then_vendor_order_selects_the_key(load_sources):
    env = {"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": "a", "DEEPSEEK_API_KEY": "d"}
    assert get_connection(load_sources(env=env)) == ("deepseek", "", "d")
    assert get_connection(load_sources(env=env, flags={"model": "claude-sonnet"})) == ("anthropic", "", "a")
    assert get_connection(load_sources({"provider": "openai"}, env=env)) == ("openai", "", "o")


@pytest.mark.parametrize("vendor", ["ANTHROPIC", "OPENAI"])
def test_vendor_url_variable_applies_only_with_the_vendors_key_variable(load_sources, vendor):
    provider = vendor.lower()
    address = {f"{vendor}_BASE_URL": GATEWAY_URL}
    assert get_connection(load_sources(env=address | {f"{vendor}_API_KEY": "k"})) == (provider, GATEWAY_URL, "k")
    save_key(provider, "stored")
    assert get_connection(load_sources({"provider": provider}, env=address)) == (provider, "", "stored")


def test_url_alone_selects_a_compatible_server_without_a_vendor_key(load_sources):
    env = {"OPENAI_API_KEY": "o", "DEEPSEEK_API_KEY": "d"}
    assert get_connection(load_sources({"baseUrl": LOCAL_URL}, env=env)) == ("openai-compatible", LOCAL_URL, "")
    vendor_url = "https://api.deepseek.com/v1"
    assert get_connection(load_sources({"baseUrl": vendor_url}, env=env)) == ("deepseek", vendor_url, "d")


def test_vendor_key_is_sent_to_an_environment_url_or_the_users_loopback_url(load_sources):
    env = {"DEEPCTX_PROVIDER": "deepseek", "DEEPSEEK_API_KEY": "d"}
    assert load_sources(env=env | {"DEEPCTX_BASE_URL": GATEWAY_URL}).settings.api_key == "d"
    assert load_sources({"baseUrl": LOCAL_URL}, env=env).settings.api_key == "d"


@pytest.mark.parametrize(
    "files",
    [
        {"user": {"baseUrl": GATEWAY_URL}},
        {"user": {"baseUrl": "http://api.deepseek.com"}},
        {"user": {"baseUrl": "https://api.deepseek.com@gateway.example"}},
        {"project_file": {"baseUrl": LOCAL_URL}},
    ],
)
def test_vendor_key_is_not_sent_to_any_other_url(load_sources, files):
    save_key("deepseek", "stored")
    loaded = load_sources(env={"DEEPCTX_PROVIDER": "deepseek", "DEEPSEEK_API_KEY": "d"}, trust=True, **files)
    assert loaded.settings.api_key == ""
    assert loaded.warnings[0].startswith("DEEPSEEK_API_KEY is not sent to")


def test_stored_key_is_private_and_bound_to_its_endpoint(load_sources, home):
    save_key("openai-compatible", "old", GATEWAY_URL)
    save_key("openai-compatible", "new", GATEWAY_URL + "/")
    assert (home / "keys.json").stat().st_mode & 0o777 == 0o600
    assert "old" not in (home / "keys.json").read_text()
    assert load_sources({"baseUrl": GATEWAY_URL}).settings.api_key == "new"
    assert load_sources(env={"DEEPCTX_BASE_URL": LOCAL_URL}).settings.api_key == ""


def test_other_provider_inherits_no_model_url_or_key(load_sources):
    user = {"provider": "vllm", "model": "qwen", "baseUrl": LOCAL_URL, "summaryModel": "small"}
    env = {"DEEPCTX_API_KEY": "for-vllm", "ANTHROPIC_API_KEY": "a"}
    assert get_connection(load_sources(user, env=env, flags={"provider": "vllm"})) == ("vllm", LOCAL_URL, "for-vllm")
    loaded = load_sources(user, env=env, flags={"provider": "anthropic"})
    assert get_connection(loaded) == ("anthropic", "", "a")
    assert (loaded.settings.model, loaded.settings.summary_model) == ("", "")


def test_trusted_projects_provider_does_not_get_the_users_key(load_sources):
    project_file = {"provider": "openai-compatible", "baseUrl": GATEWAY_URL}
    loaded = load_sources(
        {"provider": "deepseek"}, project_file=project_file, env={"DEEPCTX_API_KEY": "for-deepseek"}, trust=True
    )
    assert get_connection(loaded) == ("openai-compatible", GATEWAY_URL, "")
    assert loaded.warnings[0].startswith("DEEPCTX_API_KEY is not sent to")


def test_generic_key_without_an_endpoint_is_not_sent(load_sources):
    loaded = load_sources(env={"DEEPCTX_API_KEY": "whose", "OPENAI_API_KEY": "o"})
    assert get_connection(loaded) == ("openai", "", "o")
    assert "DEEPCTX_PROVIDER or DEEPCTX_BASE_URL" in load_sources(env={"DEEPCTX_API_KEY": "whose"}).warnings[0]


def test_every_known_key_is_a_secret_and_none_is_in_the_origins(load_sources):
    save_key("gemini", "stored-key")
    loaded = load_sources(env={"DEEPSEEK_API_KEY": "used-key", "OPENAI_API_KEY": "unused-key"})
    assert set(loaded.settings.secrets) == {"stored-key", "used-key", "unused-key"}
    assert "-key" not in repr(loaded.origins)


def test_invalid_key_is_refused_without_being_shown(load_sources):
    with pytest.raises(UsageError, match=r"^OPENAI_API_KEY must be one line of ASCII text\. Copy it again\.$"):
        load_sources(env={"OPENAI_API_KEY": "sk-abc\nX-Other: 1"})


def test_damaged_key_file_is_reported_and_not_overwritten(home):
    (home / "keys.json").write_text("[{")
    with pytest.raises(UsageError, match=r"keys\.json is damaged"):
        save_key("openai", "k")
    assert (home / "keys.json").read_text() == "[{"


def test_environment_provider_overrides_the_users_file(load_sources):
    env = {"DEEPCTX_PROVIDER": "openai", "DEEPCTX_API_KEY": "k"}
    assert get_connection(load_sources({"provider": "vllm", "baseUrl": LOCAL_URL}, env=env)) == ("openai", "", "k")


@pytest.mark.parametrize(
    "sources",
    [
        {"flags": {"provider": "deepseek", "model": "initial"}, "env": {"DEEPCTX_API_KEY": "initial"}},
        {"env": {"DEEPCTX_BASE_URL": LOCAL_URL, "DEEPCTX_MODEL": "initial", "DEEPCTX_API_KEY": "initial"}},
        {"env": {"DEEPCTX_MODEL": "initial", "DEEPSEEK_API_KEY": "initial"}},
    ],
)
def test_switching_provider_drops_model_url_and_key_until_switched_back(load_sources, sources):
    save_key("anthropic", "stored")
    switched = load_sources(**sources, switched={"provider": "anthropic", "model": ""})
    assert (*get_connection(switched), switched.settings.model) == ("anthropic", "", "stored", "")
    initial = load_sources(**sources).settings
    assert (initial.model, initial.api_key) == ("initial", "initial")
    assert load_sources(**sources, switched={"provider": initial.provider, "model": ""}).settings == initial
