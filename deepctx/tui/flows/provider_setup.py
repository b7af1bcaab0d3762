"""The flow that sets up a provider: its address, key and model. No server is contacted before the user confirms it."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec.structs import replace

from deepctx.providers.base import AuthenticationError
from deepctx.providers.http_provider import create_provider
from deepctx.providers.profiles import PROFILES
from deepctx.settings import validators
from deepctx.settings.credentials import API_KEY_VARIABLE, validate_key
from deepctx.settings.load import load_settings
from deepctx.settings.save import save_key, save_user_settings
from deepctx.settings.schema import ProviderName, Settings
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.choice import ChoiceDialog, Option
from deepctx.tui.dialogs.models import ModelChoice, ModelPicker
from deepctx.tui.dialogs.text_input import TextInputDialog
from deepctx.tui.dialogs.widgets import TextField
from deepctx.tui.flows.host import FlowHost
from deepctx.tui.render.documents import create_text_document
from deepctx.util.errors import DeepctxError
from deepctx.util.redaction import Redactor


async def run_provider_flow(host: FlowHost, *, is_local: bool | None = None) -> bool:
    """Offer the local providers, the hosted ones or (None) all, and return whether one is now in use."""
    options = [
        Option(name, profile.label, _get_host(profile.base_url) or "any address")
        for name, profile in PROFILES.items()
        if is_local in (None, profile.is_local) or not profile.base_url
    ]
    options.sort(key=lambda option: option.value != host.agent.settings.provider)  # Enter then replaces its key
    title = "Which server?" if is_local else "Which provider?"
    document = create_text_document(("Nothing is contacted until you confirm on the next page.", "muted"))
    while name := await show_dialog(host.app, ChoiceDialog(title, document, options, escape_label="back")):
        if await _ProviderSetup(host, name).run_dialogs():
            return True
    return False


async def switch_model(host: FlowHost, provider_name: str, choice: ModelChoice) -> None:
    """Switch the agent to `choice`, and report its window in the chat."""
    agent = host.agent

    async def switch_and_report() -> None:
        await agent.switch_model(provider_name, choice.model, choice.effort)
        effort = f", effort {choice.effort}" if choice.effort else ""
        window = agent.get_context_usage().window
        host.chat.show_notice(f"Now using {agent.model.name}{effort}, with a window of {window:,} tokens.")

    await host.run_in_order(f"/model {choice.model}", switch_and_report())


def save_default_model(host: FlowHost, fields: Mapping[str, str]) -> None:
    """Write `fields` to the user's settings, and report the file in the chat."""
    path = save_user_settings(dict(fields))
    host.chat.show_notice(f"Saved as your default in {path}")


def _get_host(url: str) -> str:
    """Return the host and port of `url`, without any credentials."""
    return urlsplit(url).netloc.rpartition("@")[2]


class _ProviderSetup:
    """The state of one provider's setup. Nothing is saved until a model is chosen."""

    def __init__(self, host: FlowHost, name: ProviderName) -> None:
        self._host = host
        self._name = name
        self._profile = PROFILES[name]
        self._saved_settings = load_settings(host.agent.cwd, {"provider": name}).settings
        self._base_url = self._saved_settings.base_url  # empty for the profile's default
        self._typed_key = ""
        self._needs_key = not self._profile.is_local
        self._models: list[str] = []
        self._failed_settings: Settings | None = None

    async def run_dialogs(self) -> bool:
        """Ask for whichever of the address, key and model apply. Return False if the user goes back."""
        app = self._host.app
        has_fixed_address = bool(self._profile.key_variable)
        if not has_fixed_address and await show_dialog(app, self._create_address_dialog()) is None:
            return False
        if self._needs_key and await show_dialog(app, self._create_key_dialog()) is None:
            return False
        suggested_model = self._saved_settings.model or self._profile.default_model
        if self._models and suggested_model not in self._models:
            suggested_model = ""
        picker = ModelPicker(self._profile.label, self._get_models, suggested_model, is_connected=False)
        choice = await show_dialog(app, picker)
        if not isinstance(choice, ModelChoice):
            return False
        await self._apply_choice(choice)
        return True

    async def _get_models(self) -> list[str]:
        return self._models

    def _create_address_dialog(self) -> TextInputDialog:
        document = create_text_document(("At which address does it listen?", ""))
        field = TextField("http://127.0.0.1:8080/v1", self._base_url or self._profile.base_url)
        return TextInputDialog(self._profile.label, document, field, validate=self._validate_address)

    def _create_key_dialog(self) -> TextInputDialog:
        has_key = bool(self._build_settings().api_key)
        request = "Paste your API key.\n"
        if self._profile.is_local:
            request = f"This server requires a key. {request}"
        hostname = _get_host(self._base_url or self._profile.base_url)
        variable = self._profile.key_variable or API_KEY_VARIABLE
        notice = f"It is stored where only you can read it, and sent to {hostname} alone. Or quit and set {variable}."
        if has_key:
            placeholder = "Enter alone keeps the key that you have"
        elif self._profile.base_url:
            placeholder = "It stays hidden"
        else:
            placeholder = "Leave it empty if the server needs none"
        return TextInputDialog(
            self._profile.label,
            create_text_document((request, ""), (notice, "muted")),
            TextField(placeholder, password=True),
            allow_empty=has_key or not self._profile.key_variable,
            validate=self._validate_key,
        )

    async def _validate_address(self, address: str) -> None:
        if "://" not in address:
            address = f"http://{address}"
        base_url = validators.URL.validate(address, "The address")
        is_default = base_url == self._profile.base_url and not self._saved_settings.base_url
        self._base_url = "" if is_default else base_url
        if not self._needs_key:
            await self._check_connection()

    async def _validate_key(self, key: str) -> None:
        self._typed_key = validate_key(key, "A key") if key else ""
        await self._check_connection()

    def _build_settings(self) -> Settings:
        """Return the settings to test. A saved key is sent only to the address that it was saved for."""
        saved = self._saved_settings
        saved_key = saved.api_key if self._base_url == saved.base_url else ""
        return replace(
            saved,
            base_url=self._base_url,
            api_key=self._typed_key or saved_key,
            auth_token=saved.auth_token and not self._typed_key,
        )

    async def _check_connection(self) -> None:
        """List the models. A repeated failure is accepted, since some servers work but list nothing."""
        settings = self._build_settings()
        provider = create_provider(settings, self._host.agent.runtime.clock)
        try:
            self._models = await provider.list_models()
        except DeepctxError as error:
            if isinstance(error, AuthenticationError) and not self._needs_key:
                self._needs_key = True
            elif settings != self._failed_settings:
                self._failed_settings = settings
                self._models = []
                reason = Redactor([settings.api_key]).redact(str(error))
                raise DeepctxError(f"{reason} Change it, or press Enter again to use it anyway.") from None
        finally:
            await provider.close()

    async def _apply_choice(self, choice: ModelChoice) -> None:
        agent = self._host.agent
        if self._typed_key:
            save_key(self._name, self._typed_key, self._base_url)
        has_new_address = self._base_url != self._saved_settings.base_url  # only the settings file can hold one
        if choice.save_as_default or agent.settings.provider is None or has_new_address:
            fields = {"provider": self._name, "baseUrl": self._base_url, "model": choice.model}
            if choice.effort:
                fields["reasoningEffort"] = choice.effort
            save_default_model(self._host, fields)
        await switch_model(self._host, self._name, choice)
        self._warn_if_overridden("baseUrl", self._base_url, agent.settings.base_url)
        self._warn_if_overridden("apiKey", self._typed_key, agent.settings.api_key)

    def _warn_if_overridden(self, field: str, typed_value: str, effective_value: str) -> None:
        if typed_value and typed_value != effective_value:
            source = self._host.agent.runtime.loaded_settings.origins[field].source
            self._host.chat.show_notice(f"{source} overrides the {field} that you gave.", level="warning")
