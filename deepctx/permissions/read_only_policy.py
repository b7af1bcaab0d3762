"""The conditions, beyond its words, under which a read-only command runs without a rule."""

import os
import shutil
from pathlib import Path

from deepctx.permissions.file_policy import FilePolicy
from deepctx.permissions.git_repository import find_configured_program, list_tracked_files
from deepctx.permissions.read_only_commands import is_read_only, shows_tracked_content
from deepctx.permissions.shell_arguments import Words, find_git_object_paths, list_operands, split_git_command
from deepctx.permissions.shell_paths import PathExpander
from deepctx.util.secret_files import is_secret_path


def find_read_only_exception(policy: FilePolicy, expander: PathExpander, words: Words) -> str | None:
    """Describe why the read-only command `words` may do more than read here. Its named paths are checked elsewhere."""
    # A file named `-delete` becomes an option, and a second match becomes the output file of `uniq`.
    if not all(map(is_read_only, expander.expand_globs(words))):
        return "A glob expands to arguments that do more than read."
    if _is_project_program(policy, expander, words[0]):
        return f"{words[0]} may be a program in the project."
    if words[0] == "cd" and _may_enter_unnamed_directory(words):
        return "It may leave the project."
    if words[0] == "git":
        return _find_git_exception(policy, expander, words)
    return None


def _may_enter_unnamed_directory(words: Words) -> bool:
    operands = list_operands(words)
    if not operands:
        return True
    return bool(os.environ.get("CDPATH")) and not operands[0].startswith(("/", "./", "../"))


def _is_project_program(policy: FilePolicy, expander: PathExpander, program: str) -> bool:
    for directory in expander.directories:
        # A relative entry of PATH is looked up from the shell's directory.
        search_path = os.pathsep.join(str(Path(directory, entry)) for entry in os.get_exec_path())
        path = shutil.which(program, path=search_path)
        if path and any(Path(name).is_relative_to(policy.workspace.cwd) for name in (path, os.path.realpath(path))):
            return True
    return False


def _find_git_exception(policy: FilePolicy, expander: PathExpander, words: Words) -> str | None:
    for path in expander.expand(find_git_object_paths(words)):
        if not policy.check_read(path).is_allowed:
            return f"It shows {path.name}, which may not be read without approval."
    for directory in map(Path, expander.directories):
        if name := find_configured_program(directory):
            return f"This repository's git configuration can run a program ({name})."
        if shows_tracked_content(words) and (reason := _find_restricted_tracked_file(policy, directory, words)):
            return reason
    return None


def _find_restricted_tracked_file(policy: FilePolicy, directory: Path, words: Words) -> str | None:
    subcommand, _ = split_git_command(words)
    is_search = subcommand == "grep"  # in a diff, the lines of a secrets file are recognized and masked
    patterns = policy.rules.compile_deny_patterns("read")
    if not patterns and not is_search:
        return None
    for path in list_tracked_files(directory):
        if any(pattern.match(path) for pattern in patterns):
            return f"It may show {policy.workspace.resolve_path(path).name}, which a deny rule covers."
        if is_search and is_secret_path(path):
            return f"It searches {policy.workspace.resolve_path(path).name}, which may hold secrets."
    return None
