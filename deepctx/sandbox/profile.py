"""What a sandboxed command may do with each path, independent of the operating system."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

# "readable" exposes a path inside a hidden directory; "protected" only removes write access.
type Access = Literal["writable", "readable", "protected", "hidden"]


class SandboxProfile(Struct, frozen=True):
    """Access by real path. The nearest listed ancestor decides, and a path without one is read-only."""

    access: Mapping[Path, Access]
    temporary_directory: Path
    placeholder: Path = Path(os.devnull)  # mounted over each hidden file; opening the default fails

    def list_effective_rules(self) -> dict[Path, Access]:
        """Return the rules that change an ancestor's access, each after those of its ancestors."""
        rules: dict[Path, Access] = {}
        for path in sorted(self.access):
            access = self.access[path]
            inherited = _find_inherited_access(rules, path)
            is_redundant = (
                access == inherited
                or (access == "protected" and inherited != "writable")
                or (access == "readable" and inherited != "hidden")
            )
            if not is_redundant:
                rules[path] = access
        return rules


class SandboxBackend(Protocol):
    """An operating system's sandbox. Its methods block, and raise SandboxError with the cause and the fix."""

    def build_argv(self, profile: SandboxProfile, cwd: Path, command: str) -> list[str]:
        """Return the program and arguments that run the bash command line `command` under `profile`."""

    def find_inner_group_id(self, session_id: int) -> int:
        """Return the process group id under which sandboxed commands see the job `session_id`."""

    def close(self) -> None:
        """Release what the commands shared."""


def list_pinned_directories(rules: Mapping[Path, Access]) -> list[Path]:
    """Return the writable directories above restricted paths. Renaming one would move a path out of its rule."""
    directories: set[Path] = set()
    for path, access in rules.items():
        if access != "writable":
            directories.update(path.parents)
    return sorted(path for path in directories - rules.keys() if _find_inherited_access(rules, path) == "writable")


def _find_inherited_access(rules: Mapping[Path, Access], path: Path) -> Access:
    return next((rules[parent] for parent in path.parents if parent in rules), "protected")
