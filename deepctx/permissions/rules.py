"""Permission rules such as `shell(git status:*)`, `write(src/*)` and `github(create_issue)`."""

import fnmatch
import re
import shlex
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import Struct

from deepctx.permissions.path_patterns import compile_path_pattern
from deepctx.permissions.shell_parser import Command
from deepctx.settings.schema import Settings
from deepctx.util.errors import UsageError
from deepctx.util.git import list_project_directories

BUILTIN_KINDS = frozenset({"shell", "read", "write", "fetch"})
KIND_ALIASES = frozendict({"bash": "shell", "edit": "write", "webfetch": "fetch"})
_MCP_PREFIX = "mcp__"
_RULE_SYNTAX = re.compile(r"(?P<kind>[^()]+?)\s*(?:\((?P<pattern>.*)\))?", re.DOTALL)
_ANY_ARGUMENTS_SUFFIX = re.compile(r"(?::|\s)\*$")


class Rule(Struct, frozen=True):
    """One parsed allow or deny rule."""

    text: str  # as the user wrote it
    kind: str  # one of BUILTIN_KINDS, or an MCP server's name in lower case
    pattern: str  # the text in parentheses; "*" if there is none
    base_directory: Path  # what a relative path pattern is anchored at

    @property
    def matches_everything(self) -> bool:
        """Whether the rule has no pattern, or only `*`."""
        return self.pattern == "*"

    @property
    def has_mcp_prefix(self) -> bool:
        """Whether the rule has the form `mcp__server__tool`."""
        return self.kind.startswith(_MCP_PREFIX)

    def compile_path_pattern(self, *, is_deny_rule: bool) -> re.Pattern[str]:
        """Return a regular expression for the absolute paths that this read or write rule matches."""
        return compile_path_pattern(self.pattern, self.base_directory, is_deny_rule=is_deny_rule)

    def count_explicit_words(self, command: Command) -> int | None:
        """Return how many leading words of `command` this allow rule spells out, or None if it does not match.

        The remaining words are matched only by the rule's wildcard.
        """
        rule_words = _split_command_pattern(self.pattern)
        if _ANY_ARGUMENTS_SUFFIX.search(self.pattern):
            if command.words[: len(rule_words)] == rule_words:
                return len(rule_words)
            return None
        # Quoting decides whether the shell expands a glob, so then only identical text is the same command.
        has_glob = any(character in command.text for character in "*?[")
        if command.text == self.pattern or (command.words == rule_words and not has_glob):
            return len(command.words)
        return None

    def denies_command(self, words: Sequence[str]) -> bool:
        """Match as a deny rule: any further arguments, the program in any directory, options between the words."""
        program_pattern, *unmatched = _split_command_pattern(self.pattern)
        program = words[0].rpartition("/")[2].lower()
        if not fnmatch.fnmatch(program, program_pattern.rpartition("/")[2].lower()):
            return False
        follows_option = False
        for word in words[1:]:
            if not unmatched:
                break
            is_option = word.startswith("-")
            if word == unmatched[0] or fnmatch.fnmatchcase(word, unmatched[0]):
                unmatched.pop(0)
            elif not (is_option or follows_option or unmatched[0].startswith("-")):
                return False
            follows_option = is_option
        return not unmatched

    def matches_mcp_tool(self, server: str, tool: str) -> bool:
        """Match `tool` of the MCP server `server`, ignoring letter case."""
        if self.has_mcp_prefix:
            qualified_name = f"{_MCP_PREFIX}{server}__{tool}".lower()
            return fnmatch.fnmatchcase(qualified_name, self.kind) or qualified_name.startswith(f"{self.kind}__")
        return self.kind == server.lower() and fnmatch.fnmatchcase(tool.lower(), self.pattern.lower())


class RuleSet(Struct, frozen=True, dict=True):
    """All rules in force. Compiled deny patterns are cached and follow symlinks, so use a new set for each request."""

    allow: tuple[Rule, ...]
    deny: tuple[Rule, ...]

    def get_allow_rules(self, kind: str) -> list[Rule]:
        """Return the allow rules whose kind is `kind`."""
        return [rule for rule in self.allow if rule.kind == kind]

    def get_deny_rules(self, kind: str) -> list[Rule]:
        """Return the deny rules whose kind is `kind`."""
        return [rule for rule in self.deny if rule.kind == kind]

    def compile_deny_patterns(self, kind: str) -> tuple[re.Pattern[str], ...]:
        """Return a regular expression for the absolute paths of each deny rule of the kind "read" or "write"."""
        return tuple(self._deny_patterns[kind].values())

    def find_path_deny_rule(self, kind: str, paths: Iterable[str]) -> Rule | None:
        """Return a deny rule of the kind "read" or "write" that matches one of the absolute `paths`."""
        for path in paths:
            for rule, pattern in self._deny_patterns[kind].items():
                if pattern.match(path):
                    return rule
        return None

    @cached_property
    def _deny_patterns(self) -> dict[str, dict[Rule, re.Pattern[str]]]:
        return {
            kind: {rule: rule.compile_path_pattern(is_deny_rule=True) for rule in self.get_deny_rules(kind)}
            for kind in ("read", "write")
        }


def build_rule_set(settings: Settings, cwd: Path) -> RuleSet:
    """Parse and anchor the rules of every source. Raise UsageError for a malformed rule."""
    allow = [parse_rule(text, cwd) for text in settings.permissions.allow]
    deny: list[Rule] = []
    # The user's own deny rules belong to no project directory, so they hold from each level of the repository.
    for directory in list_project_directories(cwd):
        deny += [parse_rule(text, directory) for text in settings.permissions.deny]
    for project_rules in settings.project_rules:
        directory = Path(project_rules.directory).resolve()
        deny += [parse_rule(text, directory) for text in project_rules.deny]
        for text in project_rules.allow:
            rule = parse_rule(text, directory)
            if rule.matches_everything:  # `write` has no path to anchor, and means the project
                rule = parse_rule(text, cwd)
            allow.append(rule)
    return RuleSet(tuple(allow), tuple(deny))


def parse_rule(text: str, base_directory: Path) -> Rule:
    """Parse `text`, anchoring a path pattern at `base_directory`. Raise UsageError if it is malformed."""
    match = _RULE_SYNTAX.fullmatch(text.strip())
    if match is not None:
        kind = match["kind"].lower()
        kind = KIND_ALIASES.get(kind, kind)
        pattern = "*" if match["pattern"] is None else match["pattern"].strip()
        if pattern and (kind != "shell" or _is_valid_command_pattern(pattern)):
            return Rule(text.strip(), kind, pattern, base_directory)
    examples = "shell(git status:*), write(src/*), read(docs/*) or SERVER(tool)"
    raise UsageError(f"{text!r} is not a permission rule. Write one like {examples}.")


def _is_valid_command_pattern(pattern: str) -> bool:
    try:
        return bool(_split_command_pattern(pattern))
    except ValueError:  # an unclosed quote
        return False


@lru_cache(maxsize=1024)
def _split_command_pattern(pattern: str) -> tuple[str, ...]:
    return tuple(shlex.split(_ANY_ARGUMENTS_SUFFIX.sub("", pattern)))
