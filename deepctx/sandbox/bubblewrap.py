"""The Linux sandbox.

One long-lived bubblewrap process holds private network, PID and IPC namespaces. Each command joins them through
`nsenter`, so that it can reach and signal the servers of earlier commands, and gets its own mounts from a second
bubblewrap. The holder exits when deepctx does, even by SIGKILL, and the kernel then kills everything inside.
"""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from deepctx.process.groups import find_process_groups
from deepctx.process.runner import find_bash
from deepctx.sandbox.profile import Access, SandboxProfile, list_pinned_directories
from deepctx.util.errors import SandboxError

_TEMPORARY_DIRECTORY = Path("/tmp")
_RUNTIME_DIRECTORY = Path("/run")
_APPARMOR_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_PACKAGE_BY_PROGRAM = frozendict(bwrap="bubblewrap", nsenter="util-linux")
# Job control gives the command a process group that has an id inside the PID namespace.
_GROUP_LEADER_SCRIPT = 'set -m; "$@"; exit'


class BubblewrapBackend:
    """See `SandboxBackend`."""

    def __init__(self) -> None:
        self._bwrap = _find_program("bwrap")
        self._nsenter = _find_program("nsenter")
        self._bash = find_bash()
        self._holder_lock = threading.Lock()
        self._holder: subprocess.Popen[bytes] | None = None
        self._init_pid = 0

    def build_argv(self, profile: SandboxProfile, cwd: Path, command: str) -> list[str]:
        """See `SandboxBackend.build_argv`."""
        # No --new-session: the runner's session has no terminal to attack, and it identifies the job's processes.
        return [
            *(self._nsenter, "--target", str(self._ensure_holder()), "--preserve-credentials"),
            *("--user", "--net", "--pid", "--ipc", "--mount"),
            *(self._bwrap, "--unshare-user", "--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev"),
            *_build_mount_arguments(profile),
            *("--setenv", "TMPDIR", str(_TEMPORARY_DIRECTORY), "--chdir", str(cwd)),
            *(self._bash, "-c", _GROUP_LEADER_SCRIPT, "bash", self._bash, "-c", "--", command, "bash"),
        ]

    def find_inner_group_id(self, session_id: int) -> int:
        """See `SandboxBackend.find_inner_group_id`."""
        group_ids = find_process_groups(session_id)
        for status_path in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):  # the process has exited since the listing
                if os.getpgid(int(status_path.parent.name)) not in group_ids:
                    continue
                if match := re.search(rb"^NSpgid:.*\t([1-9]\d*)$", status_path.read_bytes(), re.MULTILINE):
                    return int(match[1])
        return session_id

    def close(self) -> None:
        """End the holder, and with it every process in the sandbox."""
        with self._holder_lock:
            self._stop_holder()

    def _ensure_holder(self) -> int:
        """Return the pid of the namespaces' init process, starting it if it is not running."""
        with self._holder_lock:
            if self._holder is None or self._holder.poll() is not None:
                self._stop_holder()
                self._start_holder()
            return self._init_pid

    def _start_holder(self) -> None:
        self._holder = subprocess.Popen(
            [
                *(self._bwrap, "--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--as-pid-1"),
                *("--dev-bind", "/", "/", "--proc", "/proc", "--json-status-fd", "1"),
                *(self._bash, "-c", "echo ready >&2; read"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/",
            env={},
            start_new_session=True,
        )
        assert self._holder.stdout and self._holder.stderr
        first_line = self._holder.stderr.readline().decode(errors="replace").strip()
        if first_line != "ready":
            self._stop_holder()
            raise SandboxError(f"bubblewrap cannot create namespaces ({first_line}). {_suggest_namespace_fix()}")
        self._init_pid = json.loads(self._holder.stdout.readline())["child-pid"]

    def _stop_holder(self) -> None:
        if self._holder:
            self._holder.communicate()
            self._holder = None


def _find_program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        package = _PACKAGE_BY_PROGRAM[name]
        raise SandboxError(f"{name} was not found on PATH. Install the package {package}, as in: apt install {package}")
    return path


def _suggest_namespace_fix() -> str:
    with suppress(OSError):
        if _APPARMOR_RESTRICTION.read_text().strip() == "1":
            return "AppArmor restricts them: load the bwrap-userns-restrict profile of the package apparmor-profiles."
    return "Enable unprivileged user namespaces. In a container, its security options must allow them."


def _build_mount_arguments(profile: SandboxProfile) -> list[str]:
    # A read-only mount does not stop connections to a Unix socket, so the sockets of other programs are hidden.
    hidden_paths = [_TEMPORARY_DIRECTORY, _RUNTIME_DIRECTORY, *_list_outside_sockets()]
    access: dict[Path, Access] = dict.fromkeys(hidden_paths, "hidden")
    rules = replace(profile, access={**access, **profile.access}).list_effective_rules()
    pinned_directories = list_pinned_directories(rules)
    arguments: list[str] = []
    empty_directories = []
    for path, path_access in rules.items():
        name = str(path)
        if path_access == "writable":
            arguments += _build_writable_mount(path, pinned_directories)
        elif path_access != "hidden":
            arguments += ["--ro-bind-try", name, name]
        elif path == _TEMPORARY_DIRECTORY:
            arguments += ["--bind", str(profile.temporary_directory), name]
        elif path.is_dir():
            arguments += ["--tmpfs", name]
            empty_directories.append(name)
        else:
            arguments += ["--ro-bind", str(profile.placeholder), name]
    for name in empty_directories:  # last, because mounts inside need their mount points created
        arguments += ["--remount-ro", name]
    return arguments


def _build_writable_mount(root: Path, pinned_directories: list[Path]) -> list[str]:
    """Bind `root`. A mount point cannot be renamed, even under a later mount, which avoids EXDEV between its parts."""
    arguments = ["--bind", str(root), str(root)]
    pins: list[str] = []
    for directory in pinned_directories:
        if directory.is_relative_to(root):
            pins += ["--bind-try", str(directory), str(directory)]
    return [*arguments, *pins, *arguments] if pins else arguments


def _list_outside_sockets() -> list[Path]:
    """List the socket files bound in deepctx's network namespace. Those of sandboxed commands are in another."""
    table = Path("/proc/net/unix").read_bytes()
    names = set(re.findall(rb"^(?:\S+ +){7}([^@\n].*)$", table, re.MULTILINE))
    paths = (Path(os.fsdecode(name)) for name in names if not name.startswith((b"/run/", b"/dev/")))
    return [path.resolve() for path in paths if path.is_socket()]
