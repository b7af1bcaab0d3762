"""Control files: files that other programs run without being asked to, or that instruct coding agents.

Writing one turns an edit into code execution or into instructions for later sessions, so it needs approval even
when edits are accepted.
"""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from deepctx.permissions.git_configuration import GitConfigurationCache
from deepctx.util.git import list_project_directories
from deepctx.workspace.workspace import ResolvedPath

MAX_SCANNED_ENTRIES = 2000  # under the control directories of one directory, in the search for links

# Matches a relative path or a rule's pattern.
CONTROL_PATH = re.compile(
    r"""(?:^|/)(?:
        # Version control and its hooks
        \.(?:git|hg|jj|githooks|git-hooks|husky|lefthook|lefthook-local) | \.git(?:config|modules)
      | \.pre-commit-config\.ya?ml | \.?lefthook(?:-local)?\.\w+ | \.huskyrc[^/]* | \.overcommit\.yml
      | \.lintstagedrc[^/]* | lint-staged\.config\.\w+ | \.?simple-git-hooks\.\w+
        # Coding agents
      | \.(?:deepctx|agents|claude|codex|cursor|gemini|windsurf|continue|opencode|pi|roo|kiro|amazonq|junie)
      | \.(?:cursorrules|windsurfrules|clinerules|roomodes) | \.(?:mcp|claude)\.json | \.aider\.conf\.yml
      | opencode\.jsonc? | (?:AGENTS?|CLAUDE|GEMINI)(?:\.local|\.override)?\.md | SKILL\.md
      | \.github/(?:agents|chatmodes|hooks|instructions|prompts|skills|copilot[^/]*)
        # Editors and development containers
      | \.(?:vscode|idea|zed|devcontainer) | \.devcontainer\.json | [^/]+\.code-workspace
      | \.(?:exrc|nvim\.lua|dir-locals\.el) | \.gitpod\.yml
        # Continuous integration
      | \.github$ | \.(?:github|gitea|forgejo)/(?:workflows|actions) | \.(?:circleci|buildkite|woodpecker)
      | (?:\.gitlab-ci|\.travis|\.drone|\.woodpecker|azure-pipelines|bitbucket-pipelines)\.ya?ml | Jenkinsfile
        # Shells, and tools that run their configuration
      | \.(?:bashrc|bash_profile|bash_login|bash_logout|profile|zshrc|zshenv|zprofile|zlogin|envrc)
      | \.config/(?:fish|git) | \.?mise(?:\.local)?\.toml | \.cargo/config(?:\.toml)? | \.yarnrc(?:\.yml)?
      | \.pnpmfile\.cjs
    )(?:/|$)""",
    re.VERBOSE | re.IGNORECASE,
)


class _DirectoryScan(Struct, frozen=True):
    """Where the control files of one directory really are."""

    prefixes: tuple[str, ...]  # real paths, case-folded and ending in a slash
    hard_linked_files: tuple[Path, ...]

    def contains(self, path: Path) -> bool:
        if f"{path}/".casefold().startswith(self.prefixes):
            return True
        return any(path.is_file() and path.samefile(file) for file in self.hard_linked_files)


class ControlFileDetector:
    """Recognizes a control file by its name, by git's configuration, or by a link that makes it one.

    It caches what it finds on disk, so use a new detector for each permission request.
    """

    def __init__(self, cwd: Path, git_configurations: GitConfigurationCache) -> None:
        self._cwd = cwd
        self._git_configurations = git_configurations
        self._scans: dict[Path, _DirectoryScan] = {}

    def is_control_path(self, path: ResolvedPath) -> bool:
        """Return whether writing to `path` changes a control file. The path need not exist."""
        # Only the part below the root counts: the repository itself may be in `.claude/worktrees`.
        root_prefix = f"{self._project_directories[0]}/"
        name = str(path.path).removeprefix(root_prefix)
        if CONTROL_PATH.search(name) or CONTROL_PATH.search(path.unresolved.removeprefix(root_prefix)):
            return True
        directories = [*self._project_directories, *self._iter_existing_ancestors(name)]
        return any(self._get_scan(directory).contains(path.path) for directory in directories)

    def get_git_control_paths(self, repository: Path) -> tuple[Path, ...]:
        """Return the hooks directories and configuration files of `repository`, which need not exist."""
        return self._git_configurations.get_control_paths(repository)

    @cached_property
    def _project_directories(self) -> list[Path]:
        return list_project_directories(self._cwd)

    def _iter_existing_ancestors(self, name: str) -> Iterator[Path]:
        """Yield the directories between the root and `name`. Each may hold control files or be a repository."""
        if name.startswith("/"):
            return
        directory = self._project_directories[0]
        for component in name.split("/")[:-1]:
            directory /= component
            if not directory.is_dir():
                return
            yield directory

    def _get_scan(self, directory: Path) -> _DirectoryScan:
        if directory not in self._scans:
            self._scans[directory] = self._scan_directory(directory)
        return self._scans[directory]

    def _scan_directory(self, directory: Path) -> _DirectoryScan:
        locations = _list_control_entries(directory)
        if os.path.lexists(directory / ".git"):
            locations += self.get_git_control_paths(directory)
        entries = list(_walk_locations(locations))
        real_paths = map(os.path.realpath, [*locations, *filter(Path.is_symlink, entries)])
        return _DirectoryScan(
            prefixes=tuple(f"{path}/".casefold() for path in real_paths),
            hard_linked_files=tuple(entry for entry in entries if entry.is_file() and entry.stat().st_nlink > 1),
        )


def _list_control_entries(directory: Path) -> list[Path]:
    """List the control files and directories in `directory`. `.git` is too large to walk, and is left out."""
    entries = []
    for name in _list_names(directory):
        if name.lower() == ".github":
            children = [f"{name}/{child}" for child in _list_names(directory / name)]
            entries += [directory / child for child in children if CONTROL_PATH.search(child)]
        elif name != ".git" and CONTROL_PATH.match(name):
            entries.append(directory / name)
    return entries


def _walk_locations(locations: list[Path]) -> Iterator[Path]:
    """Yield `locations` and their descendants breadth first, following symlinks, up to MAX_SCANNED_ENTRIES."""
    pending = deque(locations)
    remaining = MAX_SCANNED_ENTRIES
    while pending:
        path = pending.popleft()
        yield path
        names = _list_names(path)[:remaining]
        # A worktree under `.claude` is a whole checkout, which no program loads as configuration.
        if ".git" not in names or path in locations:
            pending.extend(path / name for name in names)
            remaining -= len(names)


def _list_names(directory: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(directory)  # noqa: PTH208 (a Path for each entry is slow in a large directory)
    return []
