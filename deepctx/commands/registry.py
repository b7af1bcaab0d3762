"""The table of slash commands, and the dispatch of a typed line to one."""

import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from deepctx.agent.agent import Agent
from deepctx.commands import (
    changes,
    checkpoints,
    configuration,
    context,
    handoff,
    history,
    importing,
    inspector,
    jobs,
    mcp_servers,
    permissions,
    pins,
    project,
    sessions,
    subagents,
    usage,
)
from deepctx.commands.arguments import find_closest_name, split_first_word
from deepctx.commands.names import get_custom_command_name
from deepctx.commands.result import CommandResult, ExitApp, OpenDialog
from deepctx.mcp.catalog import normalize_command_name
from deepctx.resources.prompt_templates import MAX_SUMMARY_CHARS, PromptTemplate
from deepctx.session.entries import UserMessage
from deepctx.util.errors import DeepctxError, UsageError
from deepctx.util.formatting import format_table
from deepctx.util.text import sanitize_text, truncate_line
lazy from deepctx.mcp.messages import format_prompt_usage

_COMMAND_WORD = re.compile(r"/[a-z][\w:-]{0,40}|/")
_MIN_MISSPELLING_SIMILARITY = 0.75


type MessageBuilder = Callable[[Agent, str], Awaitable[UserMessage]]


class Command(Struct, frozen=True):
    """A slash command's handler, and what help and completion show of it."""

    name: str  # without the slash
    usage: str  # the syntax of its argument; empty if it takes none
    summary: str
    run: Callable[[Agent, str], Awaitable[CommandResult]]
    aliases: tuple[str, ...] = ()
    needs: Literal["", "model", "servers"] = ""  # what -p waits for: model discovery, or the MCP servers too
    is_available_in_demo: bool = True
    template: PromptTemplate | None = None  # of a custom command or a skill
    build_message: MessageBuilder | None = None  # if it only sends a message


async def _show_help(agent: Agent, argument: str) -> CommandResult:
    commands = [find_command(argument, agent)] if argument else list_commands(agent)
    text = format_table((f"/{command.name} {command.usage}", command.summary) for command in commands)
    return CommandResult(text, action=None if argument else OpenDialog("help"))


async def _expand_template(template: PromptTemplate, agent: Agent, argument: str) -> UserMessage:
    return await agent.expand_template(template, argument)


async def _send_message(build_message: MessageBuilder, agent: Agent, argument: str) -> CommandResult:
    message = await build_message(agent, argument)
    agent.send_message(message.text, message.attachments, message.images)
    return CommandResult()


async def _exit_app(agent: Agent, argument: str) -> CommandResult:
    return CommandResult(action=ExitApp())


COMMANDS = [
    Command("context", "", "Show what fills the context window", context.show_context, needs="servers"),
    Command(
        "inspect",
        "[[drop | restore] ID]",
        "List, read, drop or restore items",
        inspector.inspect_context,
        needs="servers",
    ),
    Command(
        "compact",
        "[FOCUS | cancel | undo]",
        "Summarize the conversation now, or cancel or undo that",
        context.compact_context,
        needs="servers",
    ),
    Command("checkpoints", "[N]", "Browse the summaries that compactions left", checkpoints.browse_checkpoints),
    Command("pin", "[TEXT]", "Keep a rule, or your last message, word for word", pins.add_pin, needs="model"),
    Command("unpin", "[N]", "Remove a pin, or list them", pins.remove_pin),
    Command("usage", "", "Show tokens, cache use and cost", usage.show_usage, aliases=("cost",), needs="model"),
    Command(
        "session", "[SUBCOMMAND]", "info, checkpoints, files, plan, pins, rename or delete", sessions.run_subcommand
    ),
    Command("resume", "[ID]", "Resume an earlier session", sessions.resume_session),
    Command(
        "import",
        "[FILE]",
        "Copy a session of Claude Code, Codex or pi",
        importing.run_import,
        is_available_in_demo=False,
    ),
    Command("new", "", "Start an empty session", sessions.start_session, aliases=("clear",)),
    Command(
        "handoff",
        "GOAL",
        "Start a new session from a summary for a goal",
        handoff.hand_off_session,
        needs="servers",
        is_available_in_demo=False,
    ),
    Command("fork", "[NAME]", "Continue in a copy of this session", sessions.fork_session),
    Command("rewind", "[N [--yes | --files]]", "Return to before an earlier message", changes.rewind_session),
    Command("undo", "[--yes]", "Revert the last turn, and its changes to files", changes.undo_turn),
    Command("redo", "", "Reverse the last /undo or /rewind", changes.redo_turn),
    Command("diff", "[--turn] [PATH]", "Review what the agent changed", changes.show_diff),
    Command("search", "TEXT", "Search the whole session, compacted parts too", history.search_history),
    Command("export", "[FILE | -]", "Save the session as Markdown", history.export_session),
    Command("copy", "", "Copy the last answer", history.copy_answer),
    Command(
        "model",
        "[PROVIDER] [NAME] [EFFORT]",
        "Switch model, provider or effort",
        configuration.select_model,
        needs="model",
        is_available_in_demo=False,
    ),
    Command(
        "settings",
        "",
        "Show each setting and where it came from",
        configuration.show_settings,
        aliases=("config",),
        needs="model",
    ),
    Command(
        "mcp",
        "[[on | off | login | logout] NAME]",
        "Show MCP servers, switch one, or log in",
        mcp_servers.manage_servers,
        needs="servers",
    ),
    Command("permissions", "[revoke N]", "List the permission rules, or revoke one", permissions.manage_permissions),
    Command("agents", "[N]", "List the sub-agents, or show a transcript", subagents.show_subagents),
    Command("setup", "", "List the instruction files, commands and hooks, and what is not used", project.show_setup),
    Command("skills", "", "List the skills on offer", project.list_skills),
    Command(
        "init",
        "[NOTES]",
        "Have the model draft an AGENTS.md",
        project.draft_instructions,
        needs="servers",
        is_available_in_demo=False,
    ),
    Command("jobs", "[stop PID]", "List or stop commands left in the background", jobs.manage_jobs),
    Command("theme", "dark | light", "Change the colors", configuration.set_theme),
    Command("help", "[COMMAND]", "List the commands and keys", _show_help),
    Command("exit", "", "Leave; the session can be resumed", _exit_app, aliases=("quit",)),
]
_COMMANDS_BY_NAME = {name: command for command in COMMANDS for name in (command.name, *command.aliases)}


def list_commands(agent: Agent) -> list[Command]:
    """Return the built-in commands, then the custom commands and skills, then the MCP servers' prompts."""
    commands = list(COMMANDS)
    for template in agent.runtime.resources.templates:
        name = get_custom_command_name(template.name)
        build_message = partial(_expand_template, template)
        run = partial(_send_message, build_message)
        syntax = template.argument_hint or "[TEXT]"
        commands.append(Command(name, syntax, template.summary, run, template=template, build_message=build_message))
    names = {command.name for command in commands}
    return commands + [command for command in _list_prompt_commands(agent) if command.name not in names]


def _list_prompt_commands(agent: Agent) -> Iterator[Command]:
    for server in agent.runtime.mcp.servers:
        if agent.runtime.mcp.is_server_denied(server.name):
            continue
        server_name = normalize_command_name(server.name)
        for prompt in server.prompts:
            prompt_name = normalize_command_name(prompt.name)
            build_message = partial(mcp_servers.build_prompt_message, server, prompt)
            yield Command(
                f"{server_name}:{prompt_name}",
                format_prompt_usage(prompt),
                truncate_line(prompt.description, MAX_SUMMARY_CHARS),
                partial(_send_message, build_message),
                aliases=(f"mcp__{server_name}__{prompt_name}",),  # Claude Code's name
                build_message=build_message,
            )


def is_builtin_command(text: str) -> bool:
    """Return whether `text` starts with the exact name of a built-in command."""
    word, _ = split_first_word(text)
    return word.startswith("/") and word[1:] in _COMMANDS_BY_NAME


def is_command(text: str, agent: Agent) -> bool:
    """Return whether `text` names or misspells a command. "/usr/bin/x fails" and "/login gives a 500" do not."""
    word, argument = split_first_word(text)
    name = word.removeprefix("/")
    commands = _index_commands(agent)
    if word.startswith("/") and name in commands:
        return True
    if agent.runtime.mcp.find_prompt_servers(text):  # its server may not have listed it yet
        return True
    if not _COMMAND_WORD.fullmatch(word):
        return False
    if not argument:
        return True
    if Path(word).exists():
        return False
    return find_closest_name(name, commands, _MIN_MISSPELLING_SIMILARITY) is not None


def find_command(line: str, agent: Agent) -> Command:
    """Return the command that `line` starts with, or raise a UsageError that suggests the closest."""
    word, _ = split_first_word(line)
    name = word.removeprefix("/")
    commands = _index_commands(agent)
    if name in commands:
        return commands[name]
    closest_name = find_closest_name(name, commands)
    suggestion = f"Did you mean /{closest_name}?" if closest_name else "/help lists them."
    raise UsageError(f"Unknown command /{truncate_line(name, 40)}. {suggestion}")


async def run_command(line: str, agent: Agent) -> CommandResult:
    """Run the command that `line` starts with, passing it the rest of the line."""
    await agent.runtime.mcp.wait_for_prompt(line)
    command = find_command(line, agent)
    _, argument = split_first_word(sanitize_text(line))
    if argument and not command.usage:
        raise UsageError(f"/{command.name} takes no arguments.")
    if agent.is_demo and not command.is_available_in_demo:
        raise UsageError(f"/{command.name} is not available in the demo. For a real model, run deepctx without --demo.")
    with suppress(DeepctxError):  # /exit and /help must work in any case; the next turn reports the error
        agent.follow_moved_directory()
    return await command.run(agent, argument)


def _index_commands(agent: Agent) -> dict[str, Command]:
    return {name: command for command in list_commands(agent) for name in (command.name, *command.aliases)}
