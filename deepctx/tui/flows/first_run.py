"""The flows that make a model available: project trust, the welcome screen and the model picker."""

import asyncio

from deepctx.importers.discovery import find_sessions
from deepctx.providers.profiles import PROFILES
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.choice import ChoiceDialog, Option
from deepctx.tui.dialogs.interruption import DraftEditor
from deepctx.tui.dialogs.models import ModelChoice, ModelPicker
from deepctx.tui.flows.host import FlowHost
from deepctx.tui.flows.importing import run_import_flow
from deepctx.tui.flows.provider_setup import run_provider_flow, save_default_model, switch_model
from deepctx.tui.flows.trust import run_trust_flow
from deepctx.tui.render.documents import create_text_document

_INTRODUCTION = (
    "A coding agent for long sessions. It shows what is in the model's context, keeps that small "
    "while it works, and loses nothing that it takes out.\n"
)
_WELCOME_OPTIONS = [
    Option("demo", "Watch the demo", "a tour of this project; no key, no network"),
    Option("key", "Use an API key", "DeepSeek, Anthropic, OpenAI, Gemini and more"),
    Option("local", "Use a local server", "Ollama, llama.cpp, LM Studio, vLLM"),
]


async def run_startup_flow(host: FlowHost, draft: DraftEditor, *, needs_setup: bool) -> None:
    """Ask whether to trust the project's settings, then offer to set up a provider if there is still none."""
    agent = host.agent
    await run_trust_flow(host, draft)
    if needs_setup and agent.provider is None:
        with host.report_errors():
            await _run_welcome_flow(host)


async def run_model_flow(host: FlowHost) -> None:
    """Switch to another model of the current provider, or set up another provider."""
    agent = host.agent
    provider_name = agent.settings.provider
    if provider_name is None or agent.provider is None:
        await _run_welcome_flow(host)
        return
    label = PROFILES[provider_name].label
    effort = agent.settings.reasoning_effort or ""
    while True:
        picker = ModelPicker(label, agent.provider.list_models, agent.model.name, effort, is_connected=True)
        match await show_dialog(host.app, picker):
            case None:
                return
            case ModelChoice() as choice:
                await switch_model(host, provider_name, choice)
                if choice.save_as_default:
                    fields = {"provider": provider_name, "model": choice.model, "reasoningEffort": choice.effort}
                    save_default_model(host, fields)
                return
        if await run_provider_flow(host):
            return


async def _run_welcome_flow(host: FlowHost) -> None:
    document = create_text_document((_INTRODUCTION, ""), ("No model is set up yet.", "muted"))
    options = list(_WELCOME_OPTIONS)
    if not host.agent.context.requests and (sessions := await asyncio.to_thread(find_sessions, host.agent.cwd, 1)):
        options.append(Option("import", "Import a session", f"yours from {sessions[0].source}; needs no key"))
    while True:
        dialog = ChoiceDialog("Welcome to deepctx", document, options, escape_label="later")
        choice = await show_dialog(host.app, dialog)
        if choice is None:
            return
        if choice == "demo":
            await host.start_demo()
            return
        if choice == "import":
            if await run_import_flow(host):
                return
        elif await run_provider_flow(host, is_local=choice == "local"):
            return
