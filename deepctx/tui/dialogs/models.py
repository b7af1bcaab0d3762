"""The model picker: a provider's models and the reasoning effort."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import ClassVar, get_args

from textual.binding import Binding, BindingType

from deepctx.settings.schema import Effort
from deepctx.tui.dialogs.picker import Picker
from deepctx.tui.render.lines import Line, justify_line
from deepctx.util.errors import DeepctxError
from deepctx.util.text import truncate_line


@dataclass(frozen=True)
class ModelChoice:
    """The selected model. An empty `effort` means the provider's default."""

    model: str
    effort: str = ""
    save_as_default: bool = False


@dataclass(frozen=True)
class ChangeProvider:
    """The result that asks to set up another provider."""


class ModelPicker(Picker[str, ModelChoice | ChangeProvider]):
    """Lists a server's models, and accepts a typed name too, since some servers do not list all that they serve.

    `initial_model` is listed first: as the model in use if `is_connected`, and otherwise as a suggestion.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "select", "use"),
        Binding("tab", "cycle_effort", "effort"),
        Binding("ctrl+s", "select_as_default", "use as default"),
        Binding("ctrl+n", "change_provider", "another provider"),
    ]

    def __init__(
        self,
        provider_label: str,
        list_models: Callable[[], Awaitable[list[str]]],
        initial_model: str,
        effort: str = "",
        *,
        is_connected: bool,
    ) -> None:
        super().__init__(f"Models · {provider_label}", "Search, or type a model's name")
        self._list_models = list_models
        self._initial_model = initial_model
        self._is_connected = is_connected
        self._listed_models: list[str] = []
        self._effort = effort
        self._effort_choices: list[str] = list(get_args(Effort))
        if not effort:  # once set, an effort can be changed but not unset
            self._effort_choices.insert(0, "")

    def on_mount(self) -> None:
        """Show the initial model at once, and request the rest."""
        self._set_models([])
        self.show_status("Asking the server for its models…", "muted")
        self.start_task(self._load_models())

    def get_search_text(self, item: str) -> str:
        """Search the name."""
        return item

    def find_matches(self, query: str) -> list[str]:
        """Put an exact match first, and offer an unlisted name last."""
        typed_name = query.strip()
        matches = sorted(super().find_matches(query), key=lambda name: name != typed_name)
        if typed_name and " " not in typed_name and typed_name not in matches:
            matches.append(typed_name)
        return matches

    def render_item(self, item: str, width: int) -> Line:
        """Render the name, with a label if it is the initial or a typed one."""
        label = ("", "")
        if item not in self._listed_models:
            label = ("as typed", "warning")
        elif item == self._initial_model:
            label = ("in use" if self._is_connected else "suggested", "success")
        return justify_line([(truncate_line(item, width), "")], [label], width)

    def get_hint_overrides(self) -> dict[str, str]:
        """Show the effort, and hide the keys that are redundant while a provider is being set up."""
        overrides = {"move_up": "", "cycle_effort": f"effort: {self._effort or 'default'}"}
        if not self._is_connected:
            overrides |= {"select_as_default": "", "change_provider": "", "back": "back"}
        return overrides

    def select_item(self, item: str) -> None:
        """Finish with the model, for this session."""
        self.finish(ModelChoice(item, self._effort))

    def action_cycle_effort(self) -> None:
        """Switch to the next reasoning effort."""
        next_index = (self._effort_choices.index(self._effort) + 1) % len(self._effort_choices)
        self._effort = self._effort_choices[next_index]
        self.refresh_content()

    def action_select_as_default(self) -> None:
        """Finish with the highlighted model, to be saved in the user's settings."""
        if model := self.row_list.highlighted_item:
            self.finish(ModelChoice(model, self._effort, save_as_default=True))

    def action_change_provider(self) -> None:
        """Finish without a model."""
        self.finish(ChangeProvider())

    async def _load_models(self) -> None:
        try:
            models = await self._list_models()
        except DeepctxError as error:
            self.show_status(f"{error} You can still type a name.", "error")
        else:
            self._set_models(models)
            self.clear_status()

    def _set_models(self, models: list[str]) -> None:
        self._listed_models = [name for name in dict.fromkeys([self._initial_model, *models]) if name]
        self.set_items(self._listed_models, empty_text="No model is listed.")
