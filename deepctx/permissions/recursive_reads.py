"""Finds the files that a recursive command such as `grep -r` or `rm -r` reaches without naming them."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise

from msgspec import Struct

from deepctx.permissions.file_policy import AccessKind, FilePolicy
from deepctx.permissions.requests import PermissionDecision, deny_by_rule
from deepctx.permissions.shell_arguments import (
    Words,
    get_program,
    iter_path_candidates,
    list_find_roots,
    list_operands,
    split_git_command,
)
from deepctx.permissions.shell_paths import PathExpander
from deepctx.workspace.workspace import ResolvedPath

MAX_WALKED_ENTRIES = 20_000

_GREP_PROGRAMS = {"grep", "egrep", "fgrep"}
_CONTENT_PRINTERS = {"awk", "cat", "head", "rg", "sed", "tail", *_GREP_PROGRAMS}
_SHELL_EXPANSION = re.compile(r"\$[\w{(]|`|\{.*,.*\}")
_GREP_RECURSES = re.compile(r"-[a-zA-Z]*[rR].*|--(?:rec|der).*|(?:-d|--dir\w*=)?recurse")
_GREP_FOLLOWS_LINKS = re.compile(r"-[a-zA-Z]*R.*|--der.*")
_RIPGREP_FOLLOWS_LINKS = re.compile(r"-[a-zA-Z]*L.*|--follow")
# An option that may take the next word as its value. A long one does, unless it is known not to.
_OPTION_WITH_VALUE = frozendict(grep=re.compile(r"-\w*[ABCDXdefm]"), rg=re.compile(r"-\w*[ABCEMTdefgjmrt]"))
_LONG_FLAG = re.compile(r"--(?:.*=.*|no-.*|recursive|hidden|ignore-case|line-number|count|files.*|fixed-strings)?")


class _RecursiveRead(Struct, frozen=True):
    """The directory trees whose files a command opens."""

    roots: list[ResolvedPath]
    follows_links: bool

    @property
    def is_confined_to_project(self) -> bool:
        """Whether the sandbox, which scans only the project, can hide every restricted file from it."""
        return not self.follows_links and all(root.is_inside_project for root in self.roots)


def find_restricted_search(
    policy: FilePolicy, expander: PathExpander, words: Words, *, is_sandboxed: bool
) -> str | None:
    """Describe a secrets file, a denied path or a link out of the project that the command `words` would open."""
    read = _find_recursive_read(expander, words)
    if read is None or (is_sandboxed and read.is_confined_to_project):
        return None
    return _find_restricted_file(policy, read)


def find_restricted_found_file(policy: FilePolicy, expander: PathExpander, invocations: list[Words]) -> str | None:
    """Describe a restricted file under the roots of a `find` whose results a program such as `cat` may print."""
    executors = [
        words for words in invocations if get_program(words) == "xargs" or {"-exec", "-execdir"}.intersection(words)
    ]
    if all(_CONTENT_PRINTERS.isdisjoint(words) for words in executors):
        return None
    operands = [root for words in invocations if get_program(words) == "find" for root in list_find_roots(words)]
    return _find_restricted_file(policy, _RecursiveRead(_expand_roots(expander, operands), follows_links=False))


def find_descendant_denial(
    policy: FilePolicy, kind: AccessKind, roots: list[ResolvedPath]
) -> PermissionDecision | None:
    """Return the denial by a rule of `kind` for one of the `MAX_WALKED_ENTRIES` paths nearest under `roots`."""
    if not policy.rules.get_deny_rules(kind):
        return None
    rule = policy.rules.find_path_deny_rule(kind, islice(_iter_descendants(roots), MAX_WALKED_ENTRIES))
    return deny_by_rule(rule.text) if rule else None


def _iter_descendants(roots: list[ResolvedPath]) -> Iterator[str]:
    """Walk breadth first, without following the symlinks under `roots`."""
    pending = deque(str(root.path) for root in roots)
    while pending:
        for entry in _list_entries(pending.popleft()):
            yield entry.path
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)


def _expand_roots(expander: PathExpander, operands: list[str]) -> list[ResolvedPath]:
    """Take an operand such as `$PWD`, whose value is unknown, for the current directory."""
    return expander.expand_existing("." if _SHELL_EXPANSION.search(operand) else operand for operand in operands)


def _find_recursive_read(expander: PathExpander, words: Words) -> _RecursiveRead | None:
    """Return what the command `words` searches, or None if it is not a recursive search or comparison."""
    program = get_program(words)
    operands = list_operands(words)
    if program == "git" and split_git_command(words)[0] == "diff":
        # Given two directories and no repository, or a path outside it, git compares them as `diff -r` does.
        roots = [path for path in expander.expand_existing(operands[1:]) if path.path.is_dir()]
        return _RecursiveRead(roots, follows_links=False) if len(roots) == 2 else None
    if program == "diff":
        return _RecursiveRead(expander.expand_existing(iter_path_candidates(words[1:])), follows_links=True)
    if program in _GREP_PROGRAMS and any(map(_GREP_RECURSES.fullmatch, words[1:])):
        follows_links = any(map(_GREP_FOLLOWS_LINKS.fullmatch, words[1:]))
        option_with_value = _OPTION_WITH_VALUE["grep"]
    elif program == "rg":
        follows_links = any(map(_RIPGREP_FOLLOWS_LINKS.fullmatch, words[1:]))
        option_with_value = _OPTION_WITH_VALUE["rg"]
    else:
        return None
    # The first positional argument is the pattern. With no path after it, the current directory is searched.
    if _count_positional_arguments(words, option_with_value) < 2:
        operands.append(".")
    roots = expander.expand_existing(operands[:1]) + _expand_roots(expander, operands[1:])
    return _RecursiveRead(roots, follows_links)


def _find_restricted_file(policy: FilePolicy, read: _RecursiveRead) -> str | None:
    is_visible_by_root = {root: policy.build_search_filter(root) for root in read.roots if root.path.is_dir()}
    pending = deque((str(root.path), is_visible) for root, is_visible in is_visible_by_root.items())
    visited = {directory for directory, _ in pending}
    entry_count = 0
    while pending:
        directory, is_visible = pending.popleft()
        for entry in _list_entries(directory):
            entry_count += 1
            if entry_count > MAX_WALKED_ENTRIES:
                return "It searches too many files to check."
            path = entry.path
            if entry.is_symlink():
                if not read.follows_links:
                    continue
                target = policy.workspace.resolve_path(path)
                if not policy.check_read(target).is_allowed:
                    return f"It follows a link to {target.name}."
                path = str(target.path)
            if not entry.is_dir():
                if not is_visible(path) and (reason := _describe_restricted_file(policy, path)):
                    return reason
            elif path not in visited and entry.name != ".git":
                visited.add(path)
                pending.append((path, is_visible))
    return None


def _describe_restricted_file(policy: FilePolicy, path: str) -> str | None:
    resolved_path = policy.workspace.resolve_path(path)
    decision = policy.check_read(resolved_path)
    if decision.is_allowed:
        return None
    if decision.is_denied:
        return f"It searches {resolved_path.name}, which a deny rule covers."
    return f"It searches {resolved_path.name}, which may hold secrets."


def _count_positional_arguments(words: Words, option_with_value: re.Pattern[str]) -> int:
    count = 0
    for previous, word in pairwise(words):
        follows_long_option = previous.startswith("--") and not _LONG_FLAG.fullmatch(previous)
        if not (word.startswith("-") or follows_long_option or option_with_value.fullmatch(previous)):
            count += 1
    return count


def _list_entries(directory: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(directory) as entries:
        return list(entries)
    return []
