"""Expands the words of a command to the paths that they may name."""

# A command can have thousands of words, so they stay strings. Path.glob would also match dot files, unlike bash.
# ruff: noqa: PTH110, PTH111, PTH112, PTH118, PTH207
import glob
import os
import re
from collections.abc import Iterable
from itertools import islice

from deepctx.permissions.shell_arguments import Words, get_program, list_operands
from deepctx.permissions.shell_parser import STANDARD_DEVICES
from deepctx.workspace.workspace import MAX_PATH_CHARS, ResolvedPath, Workspace

MAX_GLOB_MATCHES = 2000
MAX_GLOB_LEVELS = 2  # path components with a wildcard; each multiplies the directories to list
MAX_DIRECTORIES = 8

GLOB_CHARACTER = re.compile(r"[*?\[]")


class PathExpander:
    """Resolves words against every directory that the command line may be in so far.

    A `cd` may fail or be in a subshell, so it adds a directory and removes none.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.directories = [str(workspace.cwd)]
        self.changes_directory = False
        self.is_complete = True  # false once a limit was reached, so that some paths are missing

    def track_directory(self, words: Words) -> None:
        """Record the directory that `words` enters, if it is a `cd` command."""
        if get_program(words) not in ("cd", "pushd", "popd"):
            return
        self.changes_directory = True
        targets = list_operands(words)[:1] or ["~"]
        for path in self._expand_words(targets):
            directory = os.path.realpath(path)
            if os.path.isdir(directory) and directory not in self.directories:
                self.directories.append(directory)
        if len(self.directories) > MAX_DIRECTORIES:
            self.is_complete = False
            del self.directories[1 : -MAX_DIRECTORIES + 1]

    def expand(self, words: Iterable[str]) -> list[ResolvedPath]:
        """Return the paths that `words` may name, whether or not they exist."""
        return [self._workspace.resolve_path(path) for path in self._expand_words(words)]

    def expand_existing(self, words: Iterable[str]) -> list[ResolvedPath]:
        """Return the existing paths that `words` may name."""
        return [self._workspace.resolve_path(path) for path in self._expand_words(words) if os.path.lexists(path)]

    def expand_globs(self, words: Words) -> list[Words]:
        """Return the words as a program would get them in each directory, if no glob were quoted."""
        return [
            [name for word in words for name in self._match_glob(directory, word) or [word]]
            for directory in self.directories
        ]

    def _expand_words(self, words: Iterable[str]) -> list[str]:
        paths: dict[str, None] = {}
        for word in dict.fromkeys(words):
            if not word or "\0" in word or word in STANDARD_DEVICES:
                continue
            if word.startswith(("~+", "~-")):  # $PWD and $OLDPWD
                self.is_complete = False
            word = os.path.expanduser(word)
            for directory in self.directories:
                for name in (word, *self._match_glob(directory, word)):
                    path = os.path.join(directory, name)
                    if len(path) <= MAX_PATH_CHARS:
                        paths[path] = None
        return list(paths)

    def _match_glob(self, directory: str, word: str) -> list[str]:
        level_count = sum(1 for component in word.split("/") if GLOB_CHARACTER.search(component))
        if level_count == 0 or len(word) > MAX_PATH_CHARS:
            return []
        # Python's glob lacks bash's `[^a]` and `[[:alpha:]]`.
        pattern = re.sub(r"\[\[:\w+:\]\]", "?", word).replace("[^", "[!")
        if level_count > MAX_GLOB_LEVELS:
            # A regular expression or a message can look like this too. Its first levels then match nothing.
            first_level = re.match(r"[^*?\[]*[^/]*", pattern)
            if first_level and next(glob.iglob(first_level[0], root_dir=directory), None):
                self.is_complete = False
            return []
        matches = list(islice(glob.iglob(pattern, root_dir=directory), MAX_GLOB_MATCHES))
        if len(matches) == MAX_GLOB_MATCHES:
            self.is_complete = False
        return matches


def is_plausible_path(path: ResolvedPath) -> bool:
    """Tell a file that could be created, such as `/tmp/new`, from a word such as the URL path `/api/users`."""
    top_level_directory = os.path.join(*path.path.parts[:2])
    return os.path.exists(top_level_directory)
