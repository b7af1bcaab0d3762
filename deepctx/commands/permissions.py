"""/permissions."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from deepctx.agent.agent import Agent
from deepctx.commands.arguments import parse_integer, parse_ordinal, split_first_word, strip_quotes
from deepctx.commands.result import CommandResult, OpenDialog
from deepctx.settings.save import remove_allow_rule, save_default_mode
from deepctx.settings.storage import ProjectState, read_project_state
from deepctx.util.errors import UsageError
from deepctx.util.formatting import format_table
from deepctx.util.text import truncate_line

_SESSION_SOURCE = "granted for this session"
_PROJECT_SOURCE = "granted for this project"
_MODE_SOURCE = "the default for this project"
NO_RULES_MESSAGE = "There are no rules. An approval can add one, and so can permissions.allow and permissions.deny."


class ListedRule(Struct, frozen=True):
    """A rule in force, with where it comes from."""

    action: Literal["allow", "deny"]
    rule: str
    source: str
    revocable: bool = False  # granted in a dialog, not written in a file or a flag


async def manage_permissions(agent: Agent, argument: str) -> CommandResult:
    """List the rules in force, or revoke one by its number or its text."""
    rules = list_rules(agent)
    if not argument:
        return _describe_rules(agent, rules)
    verb, selector = split_first_word(argument)
    if verb != "revoke" or not selector:
        raise UsageError("Usage: /permissions [revoke N | revoke RULE]")
    rule = _select_rule(rules, strip_quotes(selector))
    await revoke_rule(agent, rule)
    return CommandResult(f"Revoked {truncate_line(rule.rule, 200)}.")


def list_rules(agent: Agent) -> list[ListedRule]:
    """Return the granted rules, then the configured allow rules, then the deny rules."""
    settings = agent.settings
    project_state = ProjectState() if agent.is_demo else read_project_state(agent.cwd)
    saved_rules = project_state.allow
    session_rules = agent.runtime.grants.session_rules
    project_rules = [rule for rule in agent.runtime.grants.rules if rule not in session_rules]
    rules = [ListedRule("allow", rule, _SESSION_SOURCE, revocable=True) for rule in session_rules]
    for rule in dict.fromkeys([*saved_rules, *project_rules]):
        rules.append(ListedRule("allow", rule, _PROJECT_SOURCE, revocable=True))
    if project_state.mode:
        rules.append(ListedRule("allow", f"{project_state.mode} mode", _MODE_SOURCE, revocable=True))
    user_source = "a flag or your settings"
    rules += [ListedRule("allow", rule, user_source) for rule in settings.permissions.allow if rule not in saved_rules]
    rules += [ListedRule("deny", rule, user_source) for rule in settings.permissions.deny]
    for project in settings.project_rules:
        rules += [ListedRule("allow", rule, project.source) for rule in project.allow]
        rules += [ListedRule("deny", rule, project.source) for rule in project.deny]
    return sorted(rules, key=lambda rule: rule.action)


async def revoke_rule(agent: Agent, rule: ListedRule) -> None:
    """Remove a granted rule from this run and from the saved ones. Raise UsageError for a configured rule."""
    if not rule.revocable:
        raise UsageError(f"{truncate_line(rule.rule, 200)} comes from {rule.source}. Remove it there.")
    if rule.source == _MODE_SOURCE:
        save_default_mode(agent.cwd, None)
        await agent.reload_settings()
        if agent.context.mode == "auto":
            agent.set_mode(agent.settings.permissions.default_mode)
        return
    remove_allow_rule(agent.cwd, rule.rule)
    agent.runtime.grants.revoke_rule(rule.rule)
    if rule.rule in agent.settings.permissions.allow:  # an earlier run saved it
        await agent.reload_settings()


def describe_mode(agent: Agent) -> str:
    """Return a line on the mode, which decides what no rule covers."""
    if agent.settings.allow_all:
        return f"Mode: {agent.context.mode}, with --allow-all. Deny rules still hold."
    return f"Mode: {agent.context.mode}. Deny rules always win."


def _select_rule(rules: list[ListedRule], selector: str) -> ListedRule:
    if parse_integer(selector) is not None:
        return rules[parse_ordinal(selector, len(rules), "rule") - 1]
    for rule in rules:
        if rule.rule == selector:
            return rule
    raise UsageError(f"There is no rule {truncate_line(selector, 200)}. /permissions lists them.")


def _describe_rules(agent: Agent, rules: list[ListedRule]) -> CommandResult:
    rows = [
        (f"{number}.", rule.action, truncate_line(rule.rule, 300), truncate_line(rule.source, 300))
        for number, rule in enumerate(rules, 1)
    ]
    lines = [describe_mode(agent), format_table(rows, right_aligned=(0,)) or NO_RULES_MESSAGE]
    if any(rule.revocable for rule in rules):
        lines.append("/permissions revoke N removes a granted rule.")
    data = {"type": "permissions", "mode": agent.context.mode, "rules": [asdict(rule) for rule in rules]}
    return CommandResult("\n".join(lines), data=data, action=OpenDialog("permissions"))
