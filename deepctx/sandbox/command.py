"""One sandboxed command: starting it, undoing what no mount can prevent, and explaining its failures."""

import asyncio
import os
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from deepctx.permissions.policy import PermissionPolicy
from deepctx.process.runner import spawn_session_leader
from deepctx.sandbox.profile import SandboxBackend, SandboxProfile
from deepctx.sandbox.profile_builder import ProfileBuilder
from deepctx.sandbox.project_scanner import ProjectScanner
from deepctx.settings.paths import get_cache_directory
from deepctx.util.files import create_private_directory
from deepctx.util.text import truncate_line

BLOCKED_SUFFIX = ".blocked"
_MAX_LISTED_CHARS = 300
# The subdirectory of the private cache, for tools that do not follow XDG_CACHE_HOME on every system.
_CACHE_VARIABLES = frozendict(
    XDG_CACHE_HOME="",
    npm_config_cache="npm",
    GOCACHE="go-build",
    UV_CACHE_DIR="uv",
    PIP_CACHE_DIR="pip",
    CCACHE_DIR="ccache",
)
_BLOCKED_OUTPUT = re.compile(
    r"read-only file system|permission denied|operation not permitted|resource busy|network is unreachable"
    r"|(?:not|n't|to) (?:resolve|connect)|name resolution|name or service not known|connection refused"
    r"|no route to host|no such host|unknownhost|nodename nor servname|fetch failed|cross-device link"
    r"|unsupported file type|\b(?:EROFS|EACCES|EPERM|EXDEV|ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED)\b",
    re.IGNORECASE,
)
# How a command fails if it needs a file of the real /tmp or of a hidden directory.
_MISSING_FILE_OUTPUT = re.compile(r"no such file|\bENOENT\b", re.IGNORECASE)
_BLOCKED_NOTE = (
    "[The sandbox may be the cause: no network or secrets, and no writes to .git, control files or outside the "
    "project. If the command needs that, pass sandbox: false.]"
)


class SandboxedCommand:
    """A `CommandRunner` for one call. With `is_search`, the project is read-only."""

    def __init__(
        self,
        backend: SandboxBackend,
        scanner: ProjectScanner,
        private_directory: Path,
        policy: PermissionPolicy,
        *,
        is_search: bool,
    ) -> None:
        self._backend = backend
        self._private_directory = private_directory
        self._is_search = is_search
        file_policy = policy.build_file_policy()
        self._project = file_policy.workspace.cwd
        self._builder = ProfileBuilder(file_policy, scanner, is_search=is_search)
        project_digest = sha256(os.fsencode(self._project)).hexdigest()[:16]
        self._cache_directory = get_cache_directory().resolve() / "sandbox" / project_digest
        self._protected_entries: dict[Path, Path | None] = {}
        self._blocked_paths: list[Path] = []

    async def spawn(
        self, command: str, *, cwd: Path, environment: Mapping[str, str], output_fd: int
    ) -> asyncio.subprocess.Process:
        """See `CommandRunner.spawn`."""
        argv = await asyncio.to_thread(self._build_argv, command, cwd)
        caches = {variable: str(self._cache_directory / name) for variable, name in _CACHE_VARIABLES.items()}
        return await spawn_session_leader(argv, cwd=cwd, environment={**environment, **caches}, output_fd=output_fd)

    async def block_new_control_files(self) -> None:
        """Rename each protected path that appeared while the command ran, since a mount needs an existing file.

        Nothing is deleted, because the user may have created the file.
        """
        if not self._is_search:
            await asyncio.to_thread(self._rename_new_entries)

    async def find_group_id(self, session_id: int) -> int:
        """Return the id with which a later sandboxed command can signal the job `session_id`."""
        return await asyncio.to_thread(self._backend.find_inner_group_id, session_id)

    def describe_restrictions(self, output: str, *, has_failed: bool) -> str:
        """Return the note for the command's result, or "" if nothing suggests that the sandbox affected it."""
        if self._is_search:
            return "[secrets files and denied paths were not searched]"
        if self._blocked_paths:
            names = ", ".join(str(path.relative_to(self._project)) for path in self._blocked_paths)
            return (
                f"[The sandbox allows no new control file or denied path, so {BLOCKED_SUFFIX} was added to the name "
                f"of: {truncate_line(names, _MAX_LISTED_CHARS)}. Use write, or pass sandbox: false.]"
            )
        if _BLOCKED_OUTPUT.search(output):
            return _BLOCKED_NOTE
        # A failure with a stated cause gets no note, or the model would rerun each failing test outside the sandbox.
        if has_failed and (not output.strip() or _MISSING_FILE_OUTPUT.search(output)):
            return "[ran in the sandbox, which may be the cause]"
        return ""

    def _build_argv(self, command: str, cwd: Path) -> list[str]:
        scan = self._builder.scan_project()
        access = self._builder.build_access(scan)
        temporary_directory = self._private_directory / "tmp"
        temporary_directory.mkdir(exist_ok=True)
        if self._is_search:
            # An unreadable file would make grep fail, even with matches.
            empty_file = self._private_directory / "empty"
            empty_file.touch()
            profile = SandboxProfile(access, temporary_directory, placeholder=empty_file)
        else:
            self._protected_entries = self._builder.list_protected_entries(scan)
            create_private_directory(self._cache_directory)
            profile = SandboxProfile({**access, self._cache_directory: "writable"}, temporary_directory)
        return self._backend.build_argv(profile, cwd, command)

    def _rename_new_entries(self) -> None:
        previous_entries = self._protected_entries
        scan = self._builder.scan_project()
        for path, target in self._builder.list_protected_entries(scan).items():
            is_unchanged = path in previous_entries and previous_entries[path] == target
            # A path inside a protected directory was mounted read-only, or has just been renamed with it.
            is_covered = any(parent in previous_entries or parent in self._blocked_paths for parent in path.parents)
            if not is_unchanged and not is_covered:
                path.rename(_find_unused_name(path))
                self._blocked_paths.append(path)
        for path, target in previous_entries.items():
            if target and path in self._blocked_paths:
                path.symlink_to(target)


def _find_unused_name(path: Path) -> Path:
    name = f"{path}{BLOCKED_SUFFIX}"
    while os.path.lexists(name):
        name += BLOCKED_SUFFIX
    return Path(name)
