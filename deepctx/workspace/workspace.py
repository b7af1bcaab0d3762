"""The project directory, and path resolution relative to it."""

import os
from pathlib import Path

from msgspec import Struct

from deepctx.settings.paths import get_config_directory, get_data_directory
from deepctx.util.errors import ToolError

MAX_PATH_CHARS = 4096


class ResolvedPath(Struct, frozen=True):
    """A path from the model or the user, in the three forms that permission checks and messages need."""

    path: Path  # absolute, with symlinks resolved
    unresolved: str  # absolute and normalized, with symlinks kept
    name: str  # `path` for display: relative to the project directory if it is inside, otherwise absolute

    @property
    def is_inside_project(self) -> bool:
        """Whether the path is in the project directory after symlinks are resolved."""
        return not self.name.startswith("/")


class Workspace:
    """The directory that tools work in."""

    def __init__(self, cwd: Path) -> None:
        """Use `cwd`, with symlinks resolved, as the project directory."""
        self._roots: set[Path] = set()  # every location that the project directory has had
        self.set_root(cwd)

    def set_root(self, cwd: Path) -> None:
        """Use `cwd` as the project directory from now on, as after a rename."""
        self.cwd = cwd.resolve()
        self._roots.add(self.cwd)
        directories = (get_config_directory().resolve(), get_data_directory().resolve())
        # Path prefixes of deepctx's settings and sessions, except one that contains the project.
        self.own_directories = tuple(f"{path}/" for path in directories if not self.cwd.is_relative_to(path))

    def add_former_root(self, path: Path) -> None:
        """Record an earlier location of the project, which absolute paths in the conversation may still name."""
        self._roots.add(path.resolve())

    def resolve_path(self, text: str) -> ResolvedPath:
        """Resolve an absolute, relative or `~` path. The path need not exist.

        Raise ToolError for a path in a project directory that is gone, so that no write creates that directory again.
        """
        if "\0" in text or len(text) > MAX_PATH_CHARS:
            raise ToolError(f"Invalid path: contains NUL or exceeds {MAX_PATH_CHARS:,} characters.")
        absolute_path = self.cwd / os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        real_path = os.path.realpath(absolute_path)
        self._require_root(real_path)
        root = str(self.cwd)
        name = "." if real_path == root else real_path.removeprefix(root.rstrip("/") + "/")
        return ResolvedPath(Path(real_path), os.path.normpath(absolute_path), name)

    def _require_root(self, path: str) -> None:
        for root in self._roots:
            if not f"{path}/".startswith(f"{root}/") or root.is_dir():
                continue
            if root == self.cwd:
                raise ToolError(f"The project directory {root} was renamed or deleted. Tell the user.")
            raise ToolError(f"The project directory moved from {root} to {self.cwd}. Use a relative path.")
