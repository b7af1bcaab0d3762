"""Setting up a provider, and changing the model."""

import pytest
from msgspec.structs import replace
from textual.events import Key

from deepctx.providers.profiles import PROFILES
from deepctx.settings.load import load_settings
from deepctx.settings.storage import get_keys_path
from tests.support.screen import open_screen

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture(autouse=True)
def redirect_providers_to_test_server(server, monkeypatch):
    for name, profile in PROFILES.items():
        monkeypatch.setitem(PROFILES, name, replace(profile, base_url=profile.base_url and server.get_url(name)))


async def test_enter_on_the_welcome_screen_starts_the_demo(server):
    async with open_screen(size=(80, 24)) as screen:
        await screen.wait_for_text("Watch the demo", "Use an API key", "Use a local server")
        await screen.press("enter")
        await screen.wait_for_text("DEMO")
        await screen.wait_until(lambda: screen.agent.context.requests)
    assert screen.agent.is_demo
    assert not server.connections


async def test_a_key_is_checked_stored_safely_and_never_shown(server, project, home):
    async with open_screen(first_prompt="hello there") as screen:
        await screen.wait_for_text("Welcome to deepctx")
        await screen.press("2", "enter")
        await screen.wait_for_text("Which provider?")
        await screen.press("enter")
        await screen.wait_for_text("Paste your API key")
        await screen.paste("a-wrong-key-0123456789")
        await screen.press("enter")
        await screen.wait_for_text("refused the API key")
        assert not get_keys_path().exists()
        assert "0123456789" not in screen.text
        await screen.press("ctrl+u")
        await screen.paste(f" {server.key}\n")
        assert "0123456789" not in screen.text
        await screen.press("enter")
        await screen.wait_for_text("deepseek-flash", "suggested")
        await screen.press("enter")
        await screen.wait_for_text("Done.")
    assert "hello there" in server.requests[-1].text
    assert get_keys_path().stat().st_mode & 0o777 == 0o600
    assert [path for path in home.rglob("*") if path.is_file() and server.key.encode() in path.read_bytes()] == [
        get_keys_path()
    ]
    settings = load_settings(project).settings
    assert (settings.provider, settings.api_key) == ("deepseek", server.key)


async def test_a_local_server_is_contacted_only_once_it_is_picked(server, project):
    async with open_screen() as screen:
        await screen.wait_for_text("Welcome to deepctx")
        await screen.press("3", "enter")
        await screen.wait_for_text("Which server?")
        await screen.press("2", "enter")
        await screen.wait_for_text(server.get_url("llamacpp"))
        assert not server.connections
        await screen.press("enter")
        await screen.wait_for_text("This server requires a key")
        await screen.submit_text(server.key)
        await screen.wait_for_text("Models · llama.cpp", "test-model")
        await screen.press("enter")
        await screen.wait_for_text("Saved as your default")
        await screen.run_turn("hello")
    assert server.requests[-1].provider == "llamacpp"
    assert load_settings(project).settings.model == "test-model"


async def test_a_compatible_server_is_saved_with_its_address_and_key(server, project):
    async with open_screen() as screen:
        await screen.wait_for_text("Welcome to deepctx")
        await screen.press("3", "enter")
        await screen.wait_for_text("Which server?")
        await screen.press("end", "enter")
        await screen.wait_for_dialog("TextInputDialog")
        await screen.submit_text("ftp://x")
        await screen.wait_for_text("The address")
        await screen.press("ctrl+u")
        await screen.submit_text(server.url.removeprefix("http://"))
        await screen.wait_for_text("Paste your API key")
        await screen.submit_text(server.key)
        await screen.wait_for_text("test-model")
        await screen.press("enter")
        await screen.wait_for_text("Saved as your default")
    settings = load_settings(project).settings
    assert (settings.base_url, settings.api_key) == (server.url, server.key)


async def test_with_no_model_a_message_stays_in_the_prompt():
    async with open_screen() as screen:
        await screen.wait_for_text("Welcome")
        await screen.press("escape")
        await screen.wait_for_dialog(None)
        await screen.submit_text("hello")
        await screen.wait_for_text("Welcome")
        assert screen.draft == "hello"


async def test_the_model_picker_lists_takes_a_typed_name_and_sets_the_effort(model, project):
    async with open_screen() as screen:
        await screen.submit_text("/model")
        await screen.wait_for_text("test-model", "in use")
        for key in (Key("x", "x"), Key("backspace", None), Key("b", "b")):  # in one burst
            screen.app.post_message(key)
        await screen.press(*"igger", "tab", "tab")
        await screen.wait_for_text("as typed", "effort: medium")
        await screen.press("enter")
        await screen.wait_for_text("bigger · medium")
        await screen.run_turn("hello")
    assert model.requests[-1].body["model"] == "bigger"


async def test_the_provider_list_starts_on_the_current_provider(model):
    async with open_screen() as screen:
        await screen.submit_text("/model")
        await screen.wait_for_dialog("ModelPicker")
        await screen.press("ctrl+n")
        await screen.wait_for_text("Which provider?", "❯ 1  OpenAI-compatible server")
