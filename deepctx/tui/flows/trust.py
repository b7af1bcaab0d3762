"""The flow that asks whether to trust a project's settings."""

from deepctx.settings.trust import trust_project
from deepctx.tui.dialogs.approval import TrustDialog
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.interruption import DraftEditor
from deepctx.tui.flows.host import FlowHost


async def run_trust_flow(host: FlowHost, draft: DraftEditor) -> None:
    """If the project's files need trust, ask for it, and apply them once it is given."""
    trust_request = host.agent.runtime.loaded_settings.untrusted
    if trust_request is None:
        return
    is_trusted = await show_dialog(host.app, TrustDialog(trust_request, draft))
    if is_trusted:
        with host.report_errors():
            trust_project(trust_request)
            await host.agent.reload_settings()


async def run_server_trust_flow(host: FlowHost, draft: DraftEditor) -> None:
    """Ask for the trust that was declined at launch, and list the MCP servers if it is given."""
    await run_trust_flow(host, draft)
    if host.agent.runtime.loaded_settings.untrusted is None:
        await host.run_commands("/mcp")
