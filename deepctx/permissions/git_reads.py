"""Finds the denied files that a git command would print, from the work tree or from any commit."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from deepctx.permissions.file_policy import FilePolicy
from deepctx.permissions.git_repository import find_configured_program
from deepctx.permissions.read_only_commands import is_read_only, shows_tracked_content
from deepctx.permissions.shell_arguments import Words, get_program, list_operands, split_git_command
from deepctx.permissions.shell_paths import PathExpander
from deepctx.util.git import find_repository_root
from deepctx.util.git_runner import GitTimeoutError, read_git_output

_OBJECT_ID = re.compile(r"[0-9a-f]{4,64}")
# A record of `--raw -z`. A rename or a copy has a similarity score and two paths.
_CHANGED_PATHS = re.compile(r":[\d ]+ [0-9a-f. ]+ (?:[RC]\d+\0([^\0]+)|[A-Z]+\d*)\0([^\0]+)\0")


def find_denied_git_read(policy: FilePolicy, expander: PathExpander, words: Words) -> str | None:
    """Describe a denied file whose content the command `words` would print, if it is a read-only git command."""
    if get_program(words) != "git" or not (patterns := policy.rules.compile_deny_patterns("read")):
        return None
    for directory, git_words in _iter_readings(expander, words):
        if not is_read_only(git_words):
            continue
        try:
            if blob_id := _find_blob_operand(directory, git_words):
                return f"It shows the blob {blob_id}, which may be a file that a deny rule covers."
            names = _list_named_files(git_words) + _list_unnamed_files(directory, git_words)
        except GitTimeoutError:
            return "It shows too many commits to check for denied files."
        # Depending on the command, a name is relative to the repository's root or to the current directory.
        for base in {directory, find_repository_root(directory) or directory}:
            for name in dict.fromkeys(names):
                if any(pattern.match(os.path.normpath(f"{base}/{name}")) for pattern in patterns):
                    return f"It shows {name}, which a deny rule covers."
    return None


def _iter_readings(expander: PathExpander, words: Words) -> Iterator[tuple[Path, Words]]:
    """Yield each directory that git may run in, after `-C`, with the globs of `words` both expanded and quoted."""
    for start, expanded_words in zip(expander.directories, expander.expand_globs(words), strict=True):
        for arguments in dict.fromkeys([tuple(words[1:]), tuple(expanded_words[1:])]):
            directory = Path(start)
            while len(arguments) > 2 and arguments[0] == "-C":
                directory /= arguments[1]
                arguments = arguments[2:]
            yield Path(os.path.realpath(directory)), ["git", *arguments]


def _find_blob_operand(directory: Path, words: Words) -> str | None:
    if split_git_command(words)[0] not in ("show", "diff", "grep"):
        return None
    object_ids = filter(_OBJECT_ID.fullmatch, list_operands(words))
    return next((name for name in object_ids if read_git_output(directory, "cat-file", "-t", name) == "blob\n"), None)


def _list_named_files(words: Words) -> list[str]:
    """Return the operands of `blame`, and the paths in `REVISION:PATH` and `-L RANGE:PATH`. They need not exist."""
    subcommand, arguments = split_git_command(words)
    if subcommand == "blame":
        return list_operands([subcommand, *arguments])
    # A pathspec such as `:!name` or `:(exclude)name` is not an object.
    return [word.rpartition(":")[2] for word in arguments if re.fullmatch(r"(?:-L|(?!-)).*:[^!^(].*", word)]


def _list_unnamed_files(directory: Path, words: Words) -> list[str]:
    """Run the command with an option that makes it list the files that it prints."""
    subcommand, arguments = split_git_command(words)
    if not shows_tracked_content(words) or find_configured_program(directory):
        return []
    if subcommand == "grep":
        names = read_git_output(directory, "grep", "--no-color", "-l", "-z", *arguments).split("\0")[:-1]
        return [name.split(":", 1)[-1] for name in names]  # a match in a commit is REVISION:PATH
    if subcommand == "status":
        listing = read_git_output(directory, "diff", "--raw", "-z", "HEAD")
    elif subcommand == "stash":
        listing = read_git_output(directory, "stash", "list", "--raw", "-z", *arguments[1:])
    else:
        listing = read_git_output(directory, subcommand, "--raw", "-z", *arguments)
    return [name for names in _CHANGED_PATHS.findall(listing) for name in names if name]
