"""One agent's model: its provider, how it was selected, and the window limits learned about it."""

import asyncio
import os

from msgspec.structs import replace

from deepctx.agent.events import StateChanged
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.runtime import NO_OVERRIDES, SettingOverrides
from deepctx.context.budget import Budget
from deepctx.providers.base import ModelInfo, Provider
from deepctx.providers.http_provider import create_provider
from deepctx.session.entries import ModelChange, WindowLimit
from deepctx.settings.schema import Settings
from deepctx.util.clock import Clock
from deepctx.util.errors import UsageError

NO_PROVIDER_MESSAGE = (
    "No model is set up. Set a key such as DEEPSEEK_API_KEY, run deepctx to choose one, or try --demo."
)


class ModelManager:
    """Owns the providers and the model discovery task. A `fixed_provider` is used whatever the settings say."""

    def __init__(
        self, recorder: SessionRecorder, settings: Settings, clock: Clock, fixed_provider: Provider | None = None
    ) -> None:
        self._recorder = recorder
        self._clock = clock
        self._fixed_provider = fixed_provider
        self._provider: Provider | None = None
        self._summary_provider: Provider | None = None
        self._open_providers: list[Provider] = []  # a replaced provider may still be streaming a reply
        self._discovery: asyncio.Task[None] | None = None
        self._window_ceiling: int | None = None
        self.connect(settings, NO_OVERRIDES)

    @property
    def settings(self) -> Settings:
        """The settings that the provider was created from."""
        return self._settings

    @property
    def selection(self) -> SettingOverrides:
        """The provider, model and effort that `/model` or a resumed session chose over the settings."""
        return self._selection

    @property
    def provider(self) -> Provider | None:
        """The current provider, or None if none is configured."""
        return self._provider

    @property
    def info(self) -> ModelInfo:
        """The current model, or a placeholder with the configured window if there is no provider."""
        if self._provider:
            return self._provider.info
        window = self._settings.context_window or self._settings.unknown_model_window
        return ModelInfo(provider="", name="no model", window=window)

    @property
    def window_ceiling(self) -> int | None:
        """A temporary cap on the window, in force while the token estimate is known to be too low."""
        return self._window_ceiling

    def set_window_ceiling(self, tokens: int | None) -> None:
        """Cap the window at `tokens`; None removes the cap."""
        self._window_ceiling = tokens

    def get_budget(self) -> Budget:
        """Return the token budget of the current context on the current model."""
        return Budget(self._recorder.context, self.info, self._settings, self._window_ceiling)

    def connect(self, settings: Settings, selection: SettingOverrides) -> None:
        """Switch to the provider of `settings`, which were loaded with `selection`. On error nothing changes."""
        provider = self._fixed_provider
        if provider is None and settings.provider:
            provider = create_provider(settings, self._clock)
        if provider:
            self._open_providers.append(provider)
        self._cancel_discovery()
        self._settings = settings
        self._selection = selection
        self._provider = provider
        self._summary_provider = None
        self._window_ceiling = None

    def find_session_selection(self, overrides: SettingOverrides) -> SettingOverrides | None:
        """Return the session's last model, unless it is in use or flags or the environment now select another."""
        recorded = self._recorder.context.model
        if self._fixed_provider or recorded is None or _is_same_model(recorded, self._build_model_change()):
            return None
        if "provider" in overrides or "model" in overrides or recorded.environment != _get_environment_selection():
            return None
        selection = {"provider": recorded.provider, "model": recorded.model}
        if recorded.effort and "reasoningEffort" not in overrides:
            selection["reasoningEffort"] = recorded.effort
        return selection

    def start_discovery(self) -> asyncio.Task[None]:
        """Query the server for the model's limits, once for each provider, and return the task."""
        if self._discovery is None:
            self._discovery = asyncio.create_task(self._discover_model())
        return self._discovery

    async def wait_until_ready(self) -> None:
        """Wait for discovery, also that of a provider selected during the wait, and raise its error."""
        while not self.start_discovery().done():
            await asyncio.wait([self.start_discovery()])
        self.start_discovery().result()

    def require_provider(self) -> Provider:
        """Return the provider, or raise `UsageError` if none is configured."""
        if self._provider is None:
            raise UsageError(NO_PROVIDER_MESSAGE)
        return self._provider

    async def get_summary_provider(self) -> Provider:
        """Return the provider for `summaryModel`, which defaults to the main one."""
        model_name = self._settings.summary_model
        if self._fixed_provider or model_name in ("", self.info.name):
            return self.require_provider()
        if self._summary_provider is None:
            provider = create_provider(replace(self._settings, model=model_name, context_window=None), self._clock)
            self._open_providers.append(provider)
            await provider.discover_model()
            self._summary_provider = provider
        return self._summary_provider

    def record_selection(self) -> None:
        """Log the current model if it differs from the one logged last."""
        recorded = self._recorder.context.model
        current = self._build_model_change()
        if recorded is None or not _is_same_model(recorded, current):
            self._recorder.record(current)

    def record_window_limit(self, model: ModelInfo, window: int | None) -> bool:
        """Log `window` if it is smaller than the known window of `model`, and return whether it was."""
        if not window or window >= self._recorder.context.get_window(model):
            return False
        self._recorder.record(WindowLimit(model=model.name, window=window, assumed_window=model.window))
        return True

    async def close(self) -> None:
        """Cancel discovery and close every provider that was created."""
        self._cancel_discovery()
        for provider in self._open_providers:
            await provider.close()

    async def _discover_model(self) -> None:
        if self._provider:
            await self._provider.discover_model()
            self._recorder.publish(StateChanged())

    def _cancel_discovery(self) -> None:
        if self._discovery:
            self._discovery.cancel()
            self._discovery = None

    def _build_model_change(self) -> ModelChange:
        return ModelChange(
            provider=self.info.provider,
            model=self.info.name,
            effort=self._settings.reasoning_effort or "",
            environment=_get_environment_selection(),
        )


def _is_same_model(recorded: ModelChange, current: ModelChange) -> bool:
    return replace(recorded, id=0, at=0.0) == current


def _get_environment_selection() -> str:
    provider = os.environ.get("DEEPCTX_PROVIDER", "")
    model = os.environ.get("DEEPCTX_MODEL", "")
    return f"{provider} {model}".strip()
