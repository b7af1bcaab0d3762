"""The argument patterns of a sub-agent's definition, such as `Bash(git diff:*)`, as an upper bound on its calls."""

from collections.abc import Sequence

from msgspec.structs import replace

from deepctx.permissions.fetch_policy import check_fetch
from deepctx.permissions.file_policy import FilePolicy
from deepctx.permissions.requests import (
    CommandRequest,
    FetchRequest,
    PermissionDecision,
    PermissionRequest,
    ReadRequest,
    WriteRequest,
)
from deepctx.permissions.rules import Rule, RuleSet, parse_rule
from deepctx.permissions.shell_parser import Command, parse_script
from deepctx.permissions.shell_policy import check_command
from deepctx.session.saved_output import is_saved_output

_KINDS_BY_REQUEST_TYPE: frozendict[type, str] = frozendict(
    {CommandRequest: "shell", ReadRequest: "read", WriteRequest: "write", FetchRequest: "fetch"}
)


def find_restriction_denial(
    policy: FilePolicy, rule_texts: Sequence[str], request: PermissionRequest
) -> PermissionDecision | None:
    """Deny `request` if `rule_texts` has rules of its kind and they do not cover it. A match grants nothing."""
    all_rules = RuleSet(tuple(parse_rule(text, policy.workspace.cwd) for text in rule_texts), ())
    rules = all_rules.get_allow_rules(_KINDS_BY_REQUEST_TYPE.get(type(request), ""))
    if not rules or _is_covered(replace(policy, rules=all_rules, mode="ask", allow_all=False), rules, request):
        return None
    listed_rules = ", ".join(rule.text for rule in rules)
    return PermissionDecision("deny", f"Refused: this agent's definition allows only {listed_rules}.")


def _is_covered(policy: FilePolicy, rules: list[Rule], request: PermissionRequest) -> bool:
    match request:
        case CommandRequest():
            # `check_command` alone would also allow every read-only command.
            commands = parse_script(request.command).commands
            is_listed = all(_is_listed_command(rules, command) for command in commands)
            return is_listed and check_command(policy, request).is_allowed
        case ReadRequest() if is_saved_output(policy.session, request.path.path):
            return True
        case ReadRequest() | WriteRequest():
            return any(rule.compile_path_pattern(is_deny_rule=False).match(str(request.path.path)) for rule in rules)
        case FetchRequest():
            return check_fetch(policy.rules, request, allow_all=False).is_allowed
    return False


def _is_listed_command(rules: list[Rule], command: Command) -> bool:
    if command.words[:1] == ("cd",):  # the `workdir` argument becomes one
        return True
    return any(rule.count_explicit_words(command) is not None for rule in rules)
