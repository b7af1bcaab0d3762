"""/model, /settings and /theme."""

from typing import get_args

from msgspec.structs import asdict

from deepctx.agent.agent import Agent
from deepctx.commands.result import ApplyTheme, CommandResult, OpenDialog
from deepctx.settings.load import Origin
from deepctx.settings.paths import get_user_settings_path
from deepctx.settings.save import save_user_settings
from deepctx.settings.schema import Effort, ProviderName
from deepctx.util.errors import UsageError
from deepctx.util.formatting import format_table, join_paragraphs
from deepctx.util.text import truncate_line

_PROVIDER_NAMES = get_args(ProviderName)
_EFFORTS = get_args(Effort)
_WINDOW_SOURCE_LABELS = {
    "settings": "from your settings",
    "server": "as the server says",
    "catalog": "from the catalog",
    "default": "assumed; set contextWindow if it is wrong",
}


async def select_model(agent: Agent, argument: str) -> CommandResult:
    """Describe the current model, list the server's models, or switch to the one that `argument` names."""
    if not argument:
        text = _describe_model(agent)
        if agent.provider:
            text += "\n/model list shows what the server offers, and /model NAME switches."
        return CommandResult(text, action=OpenDialog("models"))
    if argument.lower() == "list":
        return await _list_models(agent)
    return await _switch_model(agent, argument.split())


async def show_settings(agent: Agent, argument: str) -> CommandResult:
    """List each setting's value and source."""
    origins = {
        name: Origin(agent.session.redactor.redact(origin.value), origin.source)
        for name, origin in _get_effective_origins(agent).items()
    }
    # Grouping by source keeps the rows narrow. The defaults come first, because the chat shows the end of the output.
    rows_by_source: dict[str, list[tuple[str, str]]] = {"default": []}
    for name, origin in origins.items():
        rows_by_source.setdefault(origin.source, []).append((f"  {name}", truncate_line(origin.value, 2000) or "–"))
    sections = [f"Source: {source}\n{format_table(rows)}" for source, rows in rows_by_source.items()]
    data = {"type": "settings", "settings": {name: asdict(origin) for name, origin in origins.items()}}
    return CommandResult(join_paragraphs([*sections, f"Your own file is {get_user_settings_path()}"]), data=data)


async def set_theme(agent: Agent, argument: str) -> CommandResult:
    """Save the theme in the user's settings, and apply it."""
    name = argument.lower()
    if name not in ("dark", "light"):
        raise UsageError("Usage: /theme dark, or /theme light")
    save_user_settings({"theme": name})
    agent.runtime.loaded_settings.origins["theme"] = Origin(name, str(get_user_settings_path()))
    return CommandResult(f"The theme is now {name}.", action=ApplyTheme(name))


async def _list_models(agent: Agent) -> CommandResult:
    names = await agent.provider.list_models() if agent.provider else []
    text = "\n".join(truncate_line(name, 200) for name in names)
    return CommandResult(text or "The server lists no model.", data={"type": "models", "models": names})


async def _switch_model(agent: Agent, words: list[str]) -> CommandResult:
    provider = ""
    effort = ""
    if words[0].lower() in _PROVIDER_NAMES:
        provider = words.pop(0).lower()
    if words and words[-1].lower() in _EFFORTS:
        effort = words.pop().lower()
    if len(words) > 1:
        raise UsageError(
            "Usage: /model [PROVIDER] [NAME] [EFFORT]. "
            f"Providers: {', '.join(_PROVIDER_NAMES)}. Efforts: {', '.join(_EFFORTS)}."
        )
    await agent.switch_model(provider, words[0] if words else "", effort)
    text = _describe_model(agent)
    usage = agent.get_context_usage()
    if usage.used >= usage.hard_limit:
        text += "\nThe conversation is too long for it, and will be compacted before the next request."
    return CommandResult(text)


def _describe_model(agent: Agent) -> str:
    if agent.provider is None:
        return "No model is set up. Give a provider and a name: /model PROVIDER NAME"
    name = f"{truncate_line(agent.model.name, 200)} on {agent.model.provider}"
    if effort := agent.settings.reasoning_effort:
        name += f", effort {effort}"
    window = agent.get_context_usage().window
    source = _WINDOW_SOURCE_LABELS[agent.model.window_source]
    if window != agent.model.window:
        source = "as an overflow showed"
    return f"Model: {name}. Window: {window:,} tokens, {source}."


def _get_effective_origins(agent: Agent) -> dict[str, Origin]:
    """Return the loaded origins, with the discovered model and window where no setting names them."""
    origins = dict(agent.runtime.loaded_settings.origins)
    if agent.provider is None:
        return origins
    discovered_origins = {
        "model": Origin(agent.model.name, "default"),
        "contextWindow": Origin(str(agent.get_context_usage().window), agent.model.window_source),
    }
    for name, origin in discovered_origins.items():
        if name not in origins or not origins[name].value:
            origins[name] = origin
    return origins
