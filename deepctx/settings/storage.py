"""The private JSON files that deepctx writes: API keys, and what the user has approved in each project."""

import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from deepctx.settings.paths import get_config_directory, get_data_directory
from deepctx.settings.schema import Mode
from deepctx.util.directory_id import get_directory_id
from deepctx.util.errors import SettingsError
from deepctx.util.files import read_text, write_atomically

MAX_STORAGE_FILE_BYTES = 16 * 1024 * 1024


class StoredKey(msgspec.Struct, frozen=True, rename="camel"):
    """An API key, and the only endpoint that it is sent to."""

    provider: str
    key: str
    base_url: str = ""  # empty for the provider's default URL


class ProjectState(msgspec.Struct, frozen=True):
    """The user's approvals for one project directory."""

    trusted: tuple[str, ...] = ()  # digests of the project's settings files, the newest last
    allow: tuple[str, ...] = ()  # rules from "always" answers
    mode: Mode | None = None  # of new sessions, if the user chose one for this project
    reported: str = ""  # digest of the launch warnings that the screen showed last
    directory_id: str = ""  # finds this state after the directory is renamed
    original_path: str = ""  # the directory's path before any rename, which `trusted` was computed with


def get_keys_path() -> Path:
    """Return the path of the file that lists each `StoredKey`."""
    return get_config_directory() / "keys.json"


def get_projects_path() -> Path:
    """Return the path of the file that maps directories to their `ProjectState`."""
    return get_data_directory() / "projects.json"


def read_keys() -> list[StoredKey]:
    """Return the stored keys, or none if the file does not exist."""
    return read_private_json(get_keys_path(), list[StoredKey]) or []


def write_keys(keys: list[StoredKey]) -> None:
    """Replace all stored keys."""
    write_private_json(get_keys_path(), keys)


def read_project_state(directory: Path) -> ProjectState:
    """Return the approvals for `directory`, which are empty for a new project and follow a renamed one."""
    projects = _read_all_projects()
    key = _get_project_key(directory)
    if previous_key := _find_previous_key(projects, directory):
        state = projects[previous_key]
        return replace(state, original_path=state.original_path or previous_key)
    return projects.get(key, ProjectState())


def write_project_state(directory: Path, state: ProjectState) -> None:
    """Replace the approvals for `directory`, keeping those of other projects."""
    projects = _read_all_projects()
    if previous_key := _find_previous_key(projects, directory):
        del projects[previous_key]
    projects[_get_project_key(directory)] = replace(state, directory_id=get_directory_id(directory))
    write_private_json(get_projects_path(), projects)


def _find_previous_key(projects: dict[str, ProjectState], directory: Path) -> str | None:
    """Return the key under which `directory` was stored before it was renamed."""
    if not projects or not (directory_id := get_directory_id(directory)):
        return None
    own_key = _get_project_key(directory)
    return next((key for key, state in projects.items() if state.directory_id == directory_id and key != own_key), None)


def _read_all_projects() -> dict[str, ProjectState]:
    return read_private_json(get_projects_path(), dict[str, ProjectState]) or {}


def _get_project_key(directory: Path) -> str:
    return os.fsencode(directory.resolve()).decode(errors="backslashreplace")


def read_private_json[T](path: Path, content_type: type[T]) -> T | None:
    """Return None if `path` does not exist. Raise SettingsError if it does not hold a `content_type`."""
    if not os.access(path, os.F_OK):
        return None
    try:
        return msgspec.json.decode(read_text(path, MAX_STORAGE_FILE_BYTES), type=content_type)
    except msgspec.DecodeError as error:
        raise SettingsError(f"{path} is damaged ({error}). Repair or delete it.") from None


def write_private_json(path: Path, content: object) -> None:
    """Replace `path` atomically with a file that only the user can read."""
    write_atomically(path.resolve(), msgspec.json.format(msgspec.json.encode(content)) + b"\n")
