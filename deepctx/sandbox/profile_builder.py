"""Translates the permission policy to the paths that a sandboxed command may read and write."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from deepctx.permissions.control_files import CONTROL_PATH
from deepctx.permissions.file_policy import FilePolicy
from deepctx.permissions.path_patterns import split_literal_prefix
from deepctx.sandbox.profile import Access
from deepctx.sandbox.project_scanner import ProjectScanner, ScanQuery, ScanResult
from deepctx.session.index import OUTPUTS_DIRECTORY
from deepctx.settings.paths import get_cache_directory
from deepctx.util.errors import ToolError
from deepctx.util.git import find_repository_root
from deepctx.util.secret_files import is_secret_path

MAX_RESTRICTED_PATHS = 1000

# Relative to the home directory. Its entries that are named like secrets files are hidden too.
_HOME_CREDENTIALS = (
    ".azure", ".docker", ".kube", ".oci", ".password-store", ".terraform.d/credentials.tfrc.json", ".vault-token",
    ".boto", ".s3cfg", ".my.cnf", ".authinfo", ".gem/credentials", ".cargo/credentials", ".cargo/credentials.toml",
    ".m2/settings.xml", ".gradle/gradle.properties", ".composer/auth.json", ".yarnrc.yml", ".huggingface",
    ".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".local/share/keyrings", ".local/share/kwalletd",
    ".config/gh", ".config/hub", ".config/glab-cli", ".config/gcloud", ".config/doctl", ".config/op", ".config/rclone",
    ".config/sops", ".config/containers/auth.json", ".config/git/credentials", ".config/pypoetry/auth.toml",
    # Coding agents
    ".claude", ".claude.json", ".codex", ".gemini", ".pi", ".copilot", ".config/github-copilot",
    ".local/share/opencode",
    # Shell profiles and histories, which often hold exported keys
    ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".config/fish", ".local/share/fish",
    ".bash_history", ".zsh_history", ".python_history", ".psql_history", ".mysql_history",
    # Browsers and mail
    ".mozilla", ".thunderbird", ".config/mozilla", ".config/google-chrome", ".config/chromium", ".config/BraveSoftware",
    ".config/microsoft-edge", ".var/app", "snap/firefox", "snap/chromium", "Library/Keychains", "Library/Cookies",
    "Library/Mail", "Library/Safari", "Library/Application Support/Google", "Library/Application Support/Firefox",
)  # fmt: skip


class ProfileBuilder:
    """Reads the file system on each call, and so belongs in a thread. `is_search` gives a read-only project."""

    def __init__(self, policy: FilePolicy, scanner: ProjectScanner, *, is_search: bool) -> None:
        self._policy = policy
        self._scanner = scanner
        self._is_search = is_search
        self._project = policy.workspace.cwd
        self._home = Path.home().resolve()
        # The rest of the repository has secrets files too. One in the home directory only holds dotfiles.
        self._root = find_repository_root(self._project) or self._project
        if self._home.is_relative_to(self._root):
            self._root = self._project
        self._query = ScanQuery(
            root=str(self._root),
            read_patterns=policy.rules.compile_deny_patterns("read"),
            write_patterns=policy.rules.compile_deny_patterns("write"),
            is_search=is_search,
        )

    def scan_project(self) -> ScanResult:
        """Return the restricted paths that exist now. Raise ToolError if the project cannot be sandboxed."""
        if not self._is_search and self._home.is_relative_to(self._project):
            raise ToolError(
                f"Cannot sandbox the command: the project {self._project} contains the home directory, whose files "
                "other programs run. Pass sandbox: false."
            )
        return self._scanner.scan_tree(self._query)

    def build_access(self, scan: ScanResult) -> dict[Path, Access]:
        """Return the access to each listed path. Raise ToolError beyond MAX_RESTRICTED_PATHS."""
        if len(scan.hidden) + len(scan.protected) > MAX_RESTRICTED_PATHS:
            raise ToolError(
                f"Cannot sandbox the command: {self._root} has more than {MAX_RESTRICTED_PATHS:,} secrets files, "
                "control files and denied paths. Use the grep tool, or pass sandbox: false."
            )
        access: dict[Path, Access] = dict.fromkeys(self._list_exposed_paths(), "readable")
        if self._is_project_writable():
            access[self._project] = "writable"
            access |= dict.fromkeys(_resolve_existing(self._list_protected_paths(scan.protected)), "protected")
        hidden_paths = [*map(Path, scan.hidden), *self._iter_hidden_outside_paths()]
        return access | dict.fromkeys(_resolve_existing(hidden_paths), "hidden")

    def list_protected_entries(self, scan: ScanResult) -> dict[Path, Path | None]:
        """Return the project's existing control and write-denied paths, each with its target if it is a symlink."""
        paths = self._list_protected_paths(scan.protected)
        return {path: path.readlink() if path.is_symlink() else None for path in paths if os.path.lexists(path)}

    def _is_project_writable(self) -> bool:
        if self._is_search:
            return False
        new_file = self._policy.workspace.resolve_path(os.urandom(8).hex())
        is_in_control_directory = CONTROL_PATH.search(str(new_file.path.relative_to(self._root)))
        return not (is_in_control_directory or self._policy.find_denial("write", new_file))

    def _list_protected_paths(self, scanned_paths: list[str]) -> list[Path]:
        paths = list(map(Path, scanned_paths))
        for repository in [path.parent for path in paths if path.name == ".git"]:
            paths += self._policy.control_files.get_git_control_paths(repository)
        # deepctx and read-only commands run the programs on PATH outside the sandbox.
        paths += _list_path_directories()
        paths += [path.resolve() for path in paths if path.is_symlink()]
        names = set(map(os.path.normpath, paths))
        return sorted(Path(name) for name in names if name.startswith(f"{self._project}/"))

    def _list_exposed_paths(self) -> list[Path]:
        """List what commands need even if it is inside a hidden directory, as a project in /tmp is."""
        paths = [self._root, self._policy.session.directory / OUTPUTS_DIRECTORY, *self._policy.skill_directories]
        paths += _list_worktree_git_directories(self._root)
        programs = []
        for directory in _list_path_directories():
            is_virtual_environment = (directory.parent / "pyvenv.cfg").exists()
            programs.append(directory.parent if is_virtual_environment else directory)
        # A directory on PATH is looked up by its unresolved name.
        exposed_paths = [*_resolve_existing(paths), *filter(Path.exists, programs)]
        resolve_path = self._policy.workspace.resolve_path
        permitted = [path for path in exposed_paths if not self._policy.find_denial("read", resolve_path(str(path)))]
        return [*permitted, self._project]

    def _iter_hidden_outside_paths(self) -> Iterator[Path]:
        yield from map(Path, self._policy.workspace.own_directories)
        if not self._project.is_relative_to(get_cache_directory()):
            yield get_cache_directory()
        for name in _HOME_CREDENTIALS:
            if os.path.lexists(f"{self._home}/{name}") and not self._project.is_relative_to(self._home / name):
                yield self._home / name
        with suppress(OSError):
            yield from (path for path in self._home.iterdir() if is_secret_path(path.name))
        for rule in self._policy.rules.get_deny_rules("read"):
            literal_prefix, remainder = split_literal_prefix(rule.pattern)
            prefix = (rule.base_directory / literal_prefix).resolve()
            if prefix.is_relative_to(self._root):
                continue  # the scan covers it
            if remainder and self._root.is_relative_to(prefix):
                yield from prefix.glob(remainder.replace("**", "*"))  # a recursive glob could walk the whole disk
            else:
                yield prefix


def _resolve_existing(paths: Iterable[Path]) -> list[Path]:
    """Mounts apply to real paths, and a mount on a missing path would create it."""
    return [path.resolve() for path in paths if path.exists()]


def _list_path_directories() -> list[Path]:
    return [Path(directory) for directory in os.get_exec_path() if directory.startswith("/")]


def _list_worktree_git_directories(root: Path) -> list[Path]:
    """Return the git directory that the `.git` file of a worktree or submodule names, and the one that it shares."""
    directories = []
    with suppress(OSError):
        git_directory = root / os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()
        directories.append(git_directory)
        directories.append(git_directory / os.fsdecode((git_directory / "commondir").read_bytes()).strip())
    return [directory for directory in directories if (directory / "HEAD").is_file()]
