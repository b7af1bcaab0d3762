"""What a command line may run, read and write, and the decisions that follow from that alone."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from deepctx.permissions.deletions import find_ignored_deletion, find_ignored_overwrite
from deepctx.permissions.file_policy import AccessKind, FilePolicy
from deepctx.permissions.git_reads import find_denied_git_read
from deepctx.permissions.recursive_reads import (
    find_descendant_denial,
    find_restricted_found_file,
    find_restricted_search,
)
from deepctx.permissions.requests import ALLOW, PermissionDecision, deny_by_rule
from deepctx.permissions.shell_arguments import (
    Words,
    find_changed_trees,
    find_copied_operands,
    find_git_object_paths,
    find_operand_targets,
    find_output_option_targets,
    find_replaced_operands,
    get_program,
    iter_path_candidates,
    strip_assignments,
)
from deepctx.permissions.shell_parser import Script, parse_script
from deepctx.permissions.shell_paths import GLOB_CHARACTER, PathExpander
from deepctx.workspace.workspace import ResolvedPath

MAX_WRAPPED_WORDS = 16  # of a command that another program may run; keeps the search linear
MAX_BRACE_ALTERNATIVES = 100

_SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
_WRAPPERS = {
    "builtin", "command", "coproc", "doas", "env", "eval", "exec", "find", "nice", "nohup", "setsid", "stdbuf", "sudo",
    "time", "timeout", "watch", "xargs", *_SHELLS,
}  # fmt: skip


class Footprint:
    """Everything that a command line may run, read and write. It may include too much, so it never allows anything."""

    def __init__(self, policy: FilePolicy, text: str, script: Script) -> None:
        self._policy = policy
        self._script = script
        self._invocations = list(_iter_invocations(text, script))
        self._expander = PathExpander(policy.workspace)
        self._named_paths: set[ResolvedPath] = set()
        self._written_paths: set[ResolvedPath] = set()
        for words in self._invocations:
            self._named_paths.update(self._expander.expand_existing(iter_path_candidates(words[1:])))
            self._named_paths.update(self._expander.expand_existing(find_git_object_paths(words)))
            self._written_paths.update(self._expander.expand(find_operand_targets(words)))
            self._written_paths.update(self._expander.expand(find_output_option_targets(words)))
            self._expander.track_directory(words)
        self._named_paths.update(self._expander.expand_existing(script.input_files))
        if not script.is_literal:
            self._named_paths.update(self._expander.expand_existing(_iter_listed_words(text)))
        self._written_paths.update(self._expander.expand(script.output_files))

    def find_denial(self) -> PermissionDecision | None:
        """Return the denial by the first shell, read or write rule that matches."""
        for rule in self._policy.rules.get_deny_rules("shell"):
            if rule.matches_everything or any(map(rule.denies_command, self._invocations)):
                return deny_by_rule(rule.text)
        accesses: dict[AccessKind, set[ResolvedPath]] = {"read": self._named_paths, "write": self._written_paths}
        for kind, paths in accesses.items():
            for path in _sort_paths(paths):
                if denial := self._policy.find_denial(kind, path):
                    return denial
        return None

    def find_tree_denial(self) -> PermissionDecision | None:
        """Deny copying, moving or removing a directory that holds a denied path. The sandbox needs no such check."""
        copied_words = [word for words in self._invocations for word in find_copied_operands(words)]
        if denial := find_descendant_denial(self._policy, "read", self._expander.expand_existing(copied_words)):
            return denial
        changed_words = [word for words in self._invocations for word in find_changed_trees(words)]
        return find_descendant_denial(self._policy, "write", self._expander.expand_existing(changed_words))

    def find_search_denial(self, *, is_sandboxed: bool) -> PermissionDecision | None:
        """Deny a recursive search that would open a denied path. This is for policies that never ask."""
        if not self._policy.rules.get_deny_rules("read"):
            return None
        policy = replace(self._policy, allow_all=True)
        reasons = [
            find_restricted_search(policy, self._expander, words, is_sandboxed=is_sandboxed)
            for words in self._invocations
        ]
        if not is_sandboxed:
            reasons.append(find_restricted_found_file(policy, self._expander, self._invocations))
        if reason := next(filter(None, reasons), None):
            return PermissionDecision("deny", f"Refused: {reason} Use the grep tool, which skips denied paths.")
        return self._find_git_denial()

    def check_sandboxed_effects(self) -> PermissionDecision:
        """Decide a command in the auto mode's sandbox, by what that would permit and /undo could not reverse."""
        for path in _sort_paths(self._written_paths):
            # The sandbox cannot prevent the creation of a file, only rename it afterwards.
            is_new = path.is_inside_project and not os.path.lexists(path.path)
            if is_new and self._policy.control_files.is_control_path(path):
                return PermissionDecision(
                    "deny", f"Refused: {path.name} is read-only in the sandbox. Use write, or pass sandbox: false."
                )
        for words in self._invocations:
            if reason := find_ignored_deletion(self._policy.workspace, self._expander, words):
                return PermissionDecision("ask", reason)
        if reason := find_ignored_overwrite(self._policy.workspace, self._list_replaced_paths()):
            return PermissionDecision("ask", reason)
        return self._find_git_denial() or ALLOW  # the sandbox hides a denied file, but not its committed versions

    def find_restricted_access(self) -> str | None:
        """Describe a file access that needs approval even if every command matches an allow rule."""
        policy = self._policy
        for target in self._script.output_files:
            if self._expander.changes_directory or GLOB_CHARACTER.search(target) or "~" in target:
                return f"It writes to {target}."
            path = policy.workspace.resolve_path(target)
            if not policy.check_command_write(path).is_allowed:
                return f"It writes to {path.name}."
        for path in self._expander.expand(self._script.input_files):
            if not policy.check_read(path).is_allowed:
                return f"It reads {path.name}."
        for path in _sort_paths(self._named_paths):
            if policy.is_secret(path) and not policy.check_read(path).is_allowed:
                return f"{path.name} may hold secrets."
        for path in _sort_paths(self._written_paths):
            decision = policy.check_write_restrictions(path)
            if not decision.is_allowed:
                return f"It changes {path.name}. {decision.reason}"
        if not self._expander.is_complete:
            return "It names too many files or directories to check."
        return self._find_denied_git_read()

    def _find_git_denial(self) -> PermissionDecision | None:
        if reason := self._find_denied_git_read():
            return PermissionDecision("deny", f"Refused: {reason} Name other paths or fewer commits.")
        return None

    def _find_denied_git_read(self) -> str | None:
        for words in dict.fromkeys(map(tuple, self._invocations)):
            if reason := find_denied_git_read(self._policy, self._expander, words):
                return reason
        return None

    def _list_replaced_paths(self) -> list[ResolvedPath]:
        targets = [target for words in self._invocations for target in find_replaced_operands(words)]
        return self._expander.expand_existing([*targets, *self._script.output_files])


def _sort_paths(paths: set[ResolvedPath]) -> list[ResolvedPath]:
    return sorted(paths, key=lambda path: path.unresolved)


def _iter_listed_words(text: str) -> Iterator[str]:
    """Yield the words that a `for` loop iterates over, and the alternatives of a word such as `src/{a,b}.py`."""
    for word_list in re.findall(r"\bfor\s+\w+\s+in\s([^;\n]*)", text):
        yield from (word.strip("\"'") for word in word_list.split())
    for word in text.split():
        if match := re.fullmatch(r"([^{}]*+)\{([^{}]*+)\}([^{};|&]*+).*", word):
            yield from (
                match[1] + alternative + match[3] for alternative in match[2].split(",", MAX_BRACE_ALTERNATIVES)
            )


def _iter_invocations(text: str, script: Script) -> Iterator[Words]:
    """Yield each list of words that may run as a program: also behind `sudo`, in `bash -c`, or unseen by the parser."""
    for command in script.commands:
        words = strip_assignments(command.words)
        yield words
        if get_program(words) in _WRAPPERS:
            yield from _iter_suffixes(words[1:])
            for word in words[1:]:
                if " " in word and len(word) < len(text):
                    yield from _iter_invocations(word, parse_script(word))
    if script.may_hide_commands or any(get_program(command.words) in _SHELLS for command in script.commands):
        unquoted = re.sub(r"""[\\'"]""", "", text.replace("\\\n", ""))
        for fragment in re.split(r"[\n;&|()`]", unquoted):
            yield from _iter_suffixes(re.findall(r"[^\s=<>{}]+", fragment))


def _iter_suffixes(words: Words) -> Iterator[Words]:
    for start in range(len(words)):
        yield words[start : start + MAX_WRAPPED_WORDS]
