"""The permission decision on a shell command line.

Deny rules are matched against everything that the line might run or name. Outside the auto mode's sandbox, it is
allowed only if its syntax is literal, each command is read-only or matches an allow rule, and no argument that a
wildcard matched does more than the rule shows.
"""

import re

from msgspec.structs import replace

from deepctx.permissions.file_policy import FilePolicy
from deepctx.permissions.read_only_commands import is_read_only
from deepctx.permissions.read_only_policy import find_read_only_exception
from deepctx.permissions.recursive_reads import find_restricted_search
from deepctx.permissions.requests import ALLOW, DENY_IN_PLAN_MODE, CommandRequest, Isolation, PermissionDecision
from deepctx.permissions.shell_arguments import (
    Words,
    find_output_option_targets,
    find_side_effect,
    has_known_write_targets,
    iter_path_candidates,
    list_operands,
)
from deepctx.permissions.shell_footprint import Footprint
from deepctx.permissions.shell_parser import Command, Script, parse_script
from deepctx.permissions.shell_paths import GLOB_CHARACTER, PathExpander, is_plausible_path
from deepctx.util.git_runner import GitTimeoutError
from deepctx.util.text import truncate_line

# "Always" offers a wildcard rule only for these. The arguments of any other program may make it run anything.
_WILDCARD_PREFIX = re.compile(
    r"""(?:
        cat|diff|echo|eslint|grep|head|jest|ls|mypy|pwd|pytest|ruff\ (?:check|format)|tail|tsc|vitest|wc|which
      | git\ (?:add|blame|commit|diff|log|show|status) | (?:cargo|go)\ (?:build|check|clippy|fmt|test|vet)
      | (?:npm|pnpm|yarn|bun)\ (?:test|run\ \w[\w:-]*)
      | (?:python3?\ -m|uv\ run)\ (?:mypy|pytest|ruff\ (?:check|format)|unittest)
    )""",
    re.VERBOSE,
)
_MAX_PREFIX_WORDS = 4


def check_command(policy: FilePolicy, request: CommandRequest) -> PermissionDecision:
    """Decide `request` with the rules and the mode of `policy`."""
    try:
        return _check_command(policy, request)
    except GitTimeoutError as error:
        return PermissionDecision("ask", f"It cannot be checked: {error}")


def _check_command(policy: FilePolicy, request: CommandRequest) -> PermissionDecision:
    text = request.command
    if policy.mode == "plan" and not is_read_only_script(parse_script(text)):
        return DENY_IN_PLAN_MODE
    allows_any_command = _allows_any_command(policy)
    if allows_any_command and not policy.rules.deny:
        return ALLOW

    script = parse_script(text)
    footprint = Footprint(policy, text, script)
    if denial := footprint.find_denial():
        return denial
    if not request.is_sandboxed and (denial := footprint.find_tree_denial()):
        return denial
    if allows_any_command:
        return footprint.find_search_denial(is_sandboxed=request.is_sandboxed) or ALLOW
    if any(rule.pattern == text.strip() for rule in policy.rules.get_allow_rules("shell")):
        return ALLOW
    if request.is_sandboxed and policy.mode == "auto":
        return footprint.check_sandboxed_effects()
    if not script.is_literal:
        return PermissionDecision("ask", "No rule can cover it: it has expansions or syntax whose effect is unknown.")
    if reason := footprint.find_restricted_access():
        return PermissionDecision("ask", reason)
    return _check_each_command(policy, script, is_sandboxed=request.is_sandboxed)


def select_isolation(policy: FilePolicy, text: str, *, is_sandbox_requested: bool) -> Isolation:
    """Return the sandbox for the command line `text`. A search gets one only if it then needs no approval."""
    isolation: Isolation = "full" if policy.mode == "auto" and is_sandbox_requested else "none"
    if _allows_any_command(policy) and not policy.rules.deny:
        return isolation
    script = parse_script(text)
    if not is_read_only_script(script):
        return isolation
    if isolation == "full" and any(command.words[0] == "git" for command in script.commands):
        # In the sandbox, git would report a tracked secrets file as changed, because it is hidden.
        policy_without_grants = replace(policy, mode="ask", allow_all=False, rules=replace(policy.rules, allow=()))
        if check_command(policy_without_grants, CommandRequest(text)).is_allowed:
            return "none"
    if _needs_search_sandbox(policy, script):
        sandboxed_request = CommandRequest(text, is_sandboxed=True)
        if check_command(replace(policy, mode="ask"), sandboxed_request).is_allowed:
            return "search"
    return isolation


def _allows_any_command(policy: FilePolicy) -> bool:
    return policy.allow_all or any(rule.matches_everything for rule in policy.rules.get_allow_rules("shell"))


def _needs_search_sandbox(policy: FilePolicy, script: Script) -> bool:
    if _allows_any_command(policy):
        policy = replace(policy, allow_all=True)
    expander = PathExpander(policy.workspace)
    for command in script.commands:
        if find_restricted_search(policy, expander, command.words, is_sandboxed=False):
            return True
        expander.track_directory(command.words)
    return False


def is_read_only_script(script: Script) -> bool:
    """Return whether `script` certainly changes no file."""
    return script.is_literal and not script.output_files and all(is_read_only(each.words) for each in script.commands)


def _check_each_command(policy: FilePolicy, script: Script, *, is_sandboxed: bool) -> PermissionDecision:
    commands = script.commands
    if commands and commands[0].words == ("cd", str(policy.workspace.cwd)):  # a habit of models, with no effect
        commands = commands[1:]
    expander = PathExpander(policy.workspace)
    uncovered: list[Command] = []
    reasons: list[str] = []
    offered_rules: list[str | None] = []
    for command in commands:
        decision = _check_simple_command(policy, expander, command, is_sandboxed=is_sandboxed)
        if not decision.is_allowed:
            reasons.append(decision.reason)
            uncovered.append(command)
            offered_rules.append(_suggest_rule(policy, expander, command))
        expander.track_directory(command.words)

    if not uncovered:
        return ALLOW
    if len(uncovered) < len(commands):
        reasons.append(f"Not allowed yet: {'; '.join(command.text for command in uncovered)}")
    rules: tuple[str, ...] = ()
    if None not in offered_rules:
        rules = tuple(dict.fromkeys(filter(None, offered_rules)))
    return PermissionDecision("ask", " ".join(dict.fromkeys(filter(None, reasons))), rules)


def _check_simple_command(
    policy: FilePolicy, expander: PathExpander, command: Command, *, is_sandboxed: bool
) -> PermissionDecision:
    words = command.words
    rules = policy.rules.get_allow_rules("shell")
    counts = [count for rule in rules if (count := rule.count_explicit_words(command)) is not None]
    if counts:
        reason = _find_excess(policy, expander, words, max(counts), is_sandboxed=is_sandboxed)
    elif is_read_only(words):
        reason = (
            _find_restricted_argument(policy, expander, words, 1)
            or find_read_only_exception(policy, expander, words)
            or find_restricted_search(policy, expander, words, is_sandboxed=is_sandboxed)
        )
    else:
        return PermissionDecision("ask")
    return PermissionDecision("ask", reason) if reason else ALLOW


def _find_excess(
    policy: FilePolicy, expander: PathExpander, words: Words, explicit_count: int, *, is_sandboxed: bool = False
) -> str | None:
    """Describe what the words after `words[:explicit_count]` do that a rule for that prefix does not show."""
    explicit_words = words[:explicit_count]
    if argument := find_side_effect(words, explicit_count):
        return f"The rule for {' '.join(explicit_words)} does not cover {truncate_line(argument, 60)}."

    explicit_targets = find_output_option_targets(explicit_words)
    new_targets = [target for target in find_output_option_targets(words) if target not in explicit_targets]
    for path in expander.expand(new_targets):
        if not policy.check_command_write(path).is_allowed:
            return f"It writes to {path.name}."

    if words[0] == "cd" and not list_operands(words):
        return "It may leave the project."  # for $HOME or $OLDPWD
    if explicit_count == len(words):
        return None
    if reason := _find_restricted_argument(policy, expander, words, explicit_count):
        return reason
    return find_restricted_search(policy, expander, words, is_sandboxed=is_sandboxed)


def _find_restricted_argument(
    policy: FilePolicy, expander: PathExpander, words: Words, explicit_count: int
) -> str | None:
    """Describe an argument that names a path outside the project, or a control file that the program may change."""
    arguments = list(words[explicit_count:])
    if words[0] in ("echo", "printf", "tr"):  # it opens no file, though a glob lists a directory
        arguments = list(filter(GLOB_CHARACTER.search, arguments))
    candidates = list(iter_path_candidates(arguments))
    if has_known_write_targets(words) or is_read_only(words):
        paths = expander.expand_existing(candidates)
    else:
        paths = list(filter(is_plausible_path, expander.expand(candidates)))
        for path in paths:
            if policy.control_files.is_control_path(path) and not policy.check_write_restrictions(path).is_allowed:
                return f"It may change {path.name}, which other programs run or which instructs coding agents."
    for path in paths:
        if path.is_inside_project or policy.check_read(path).is_allowed:
            continue
        if not policy.check_write_restrictions(path).is_allowed:  # a write rule implies reading
            return f"It names {path.name}, which is outside the project."
    return None


def _suggest_rule(policy: FilePolicy, expander: PathExpander, command: Command) -> str | None:
    """Return the rule that "always" adds for `command`: a wildcard rule if one covers it, else the exact command."""
    for count in range(1, min(len(command.words), _MAX_PREFIX_WORDS) + 1):
        prefix = command.words[:count]
        is_listed = _WILDCARD_PREFIX.fullmatch(" ".join(prefix)) and not any(" " in word for word in prefix)
        if is_listed and not _find_excess(policy, expander, command.words, count):
            return f"shell({' '.join(prefix)}:*)"
    # A rule that ends in a star would be parsed as a wildcard rule.
    if command.text.endswith("*") or "\n" in command.text:
        return None
    return f"shell({command.text})"
