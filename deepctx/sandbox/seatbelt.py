"""The macOS sandbox: `sandbox-exec` with a generated profile, in which the last matching rule wins.

macOS has no private loopback interface, so all IP connections are denied, including those to sandboxed servers.
"""

from pathlib import Path

from deepctx.process.runner import find_bash
from deepctx.sandbox.profile import Access, SandboxProfile, list_pinned_directories

SANDBOX_EXEC = "/usr/bin/sandbox-exec"

_BASE_RULES = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write* file-ioctl (literal "/dev/null" "/dev/ptmx") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound network-outbound (subpath (param "TMPDIR")))"""
_OPERATIONS: frozendict[Access, str] = frozendict(
    {
        "writable": "allow file-read* file-write*",
        "readable": "allow file-read*",
        "protected": "deny file-write*",
        "hidden": "deny file-read-data file-write*",  # metadata stays readable, to resolve exposed paths inside
    }
)


class SeatbeltBackend:
    """See `SandboxBackend`."""

    def build_argv(self, profile: SandboxProfile, cwd: Path, command: str) -> list[str]:
        """See `SandboxBackend.build_argv`. Paths are passed as parameters, so that none is parsed as a rule."""
        rules = profile.list_effective_rules()
        temporary_directory = f"TMPDIR={profile.temporary_directory}"
        parameters = ["-D", temporary_directory]
        lines = [_BASE_RULES]
        for index, (path, access) in enumerate(rules.items()):
            parameters += ["-D", f"PATH_{index}={path}"]
            lines.append(f'({_OPERATIONS[access]} (subpath (param "PATH_{index}")))')
        lines.append('(allow file-read* file-write* (subpath (param "TMPDIR")))')
        for index, path in enumerate(list_pinned_directories(rules)):
            parameters += ["-D", f"PINNED_{index}={path}"]
            lines.append(f'(deny file-write-unlink (literal (param "PINNED_{index}")))')
        program = ["/usr/bin/env", temporary_directory, find_bash(), "-c", "--", command, "bash"]
        return [SANDBOX_EXEC, "-p", "\n".join(lines), *parameters, *program]

    def find_inner_group_id(self, session_id: int) -> int:
        """See `SandboxBackend.find_inner_group_id`. Process ids are the same inside and outside."""
        return session_id

    def close(self) -> None:
        """Do nothing, because commands share no process."""
