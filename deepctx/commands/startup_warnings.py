"""What a front end tells the user at launch."""

from contextlib import suppress
lazy from hashlib import sha256

from msgspec.structs import replace

from deepctx.agent.agent import Agent
from deepctx.commands.names import get_custom_command_name
from deepctx.settings.storage import read_project_state, write_project_state
from deepctx.util.errors import DeepctxError
from deepctx.util.text import pluralize


def list_startup_warnings(agent: Agent) -> list[str]:
    """Return the agent's warnings, and one for each custom command that has the name of a built-in one."""
    warnings = agent.list_warnings()
    agent.runtime.filter_new_warnings(warnings)  # so that no turn repeats those that a trust decision has added
    for template in agent.runtime.resources.templates:
        name = get_custom_command_name(template.name)
        if name != template.name:
            warnings.append(f"/{template.name} is built in, so {template.path} runs as /{name}.")
    return warnings


def summarize_startup_warnings(agent: Agent) -> list[str]:
    """Return the warnings for the screen: all of them if they have changed since the last launch, else one line."""
    warnings = [warning for warning in list_startup_warnings(agent) if warning not in agent.session.warnings]
    if not warnings:
        return list(agent.session.warnings)
    digest = sha256(ascii(warnings).encode()).hexdigest()
    with suppress(DeepctxError):
        state = read_project_state(agent.cwd)
        if state.reported == digest:
            warnings = [f"/setup repeats {pluralize(len(warnings), 'warning')} about your settings and files."]
        else:
            write_project_state(agent.cwd, replace(state, reported=digest))
    return [*warnings, *agent.session.warnings]
