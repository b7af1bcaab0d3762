"""Finds commands that visibly delete or overwrite files that git ignores. No snapshot can restore those."""

import re
from collections.abc import Iterable

from deepctx.permissions.git_repository import find_ignored_file
from deepctx.permissions.shell_arguments import Words, get_program, list_find_roots, list_operands
from deepctx.permissions.shell_paths import PathExpander
from deepctx.workspace.workspace import ResolvedPath, Workspace

_REMOVERS = frozenset({"rm", "shred", "unlink"})
_CLEANS_IGNORED_FILES = re.compile(r"-[a-zA-Z]*[xX][a-zA-Z]*")
_IS_DRY_RUN = re.compile(r"-[a-zA-Z]*n[a-zA-Z]*|--dry-run")


def find_ignored_deletion(workspace: Workspace, expander: PathExpander, words: Words) -> str | None:
    """Describe an ignored file that the command `words` may delete."""
    paths = expander.expand_existing(_list_deletion_roots(words))
    # Removing a symlink leaves its target alone.
    names = [path.unresolved for path in paths if path.unresolved.startswith(f"{workspace.cwd}/") or path.name == "."]
    if names and (name := find_ignored_file(workspace.cwd, names)):
        return f"It may delete {name}, which git ignores, so /undo cannot restore it."
    return None


def find_ignored_overwrite(workspace: Workspace, paths: Iterable[ResolvedPath]) -> str | None:
    """Describe an ignored file among `paths` whose content a command would destroy. Logs are meant to be replaced."""
    names = [
        str(path.path)
        for path in paths
        if path.is_inside_project and path.path.suffix != ".log" and path.path.is_file() and path.path.stat().st_size
    ]
    if names and (name := find_ignored_file(workspace.cwd, names)):
        return f"It may overwrite {name}, which git ignores, so /undo cannot restore it."
    return None


def _list_deletion_roots(words: Words) -> list[str]:
    program = get_program(words)
    if program in _REMOVERS:
        return list_operands(words)
    if program == "find" and any(word == "-delete" or get_program([word]) in _REMOVERS for word in words[1:]):
        return list_find_roots(words)
    is_git_clean = program == "git" and "clean" in words and not any(map(_IS_DRY_RUN.fullmatch, words))
    if is_git_clean and any(map(_CLEANS_IGNORED_FILES.fullmatch, words)):
        return ["."]
    return []
