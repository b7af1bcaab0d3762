"""The settings that come with a project: `.deepctx/settings.json`, the files of MCP servers, and Claude Code's."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from deepctx.settings.claude_code import read_project_claude_settings
from deepctx.settings.document import MAX_SETTINGS_BYTES, parse_document
from deepctx.settings.fields import Layer, SourcedValue, merge_layers, parse_fields
from deepctx.settings.hooks import parse_hooks
from deepctx.settings.mcp_servers import merge_servers, parse_servers, resolve_cwd, set_workspace
from deepctx.settings.paths import get_user_settings_path
from deepctx.settings.schema import Hook, ProjectRules
from deepctx.settings.trust import TRUST_REQUIRED_FIELDS, TrustRequest, build_trust_request
from deepctx.util.errors import UsageError
from deepctx.util.files import read_text
from deepctx.util.git import list_project_directories

SETTINGS_FILE = ".deepctx/settings.json"
SERVERS_FILES = (".mcp.json", ".vscode/mcp.json")


class ProjectSettings(NamedTuple):
    """What the project's files set, without what still needs the user's trust."""

    fields: Layer
    servers: Layer
    rules: tuple[ProjectRules, ...]
    hooks: tuple[Hook, ...]
    is_trusted: bool
    trust_request: TrustRequest | None  # describes what was left out


class _ProjectFile(NamedTuple):
    directory: Path  # the project directory that the file belongs to
    path: Path
    text: str
    fields: Layer
    servers: Layer
    hooks: tuple[Hook, ...] = ()


def read_project(cwd: Path, trust: bool, warnings: list[str]) -> ProjectSettings:
    """Read the nearest project files in the repository, and the deny rules of every settings file above them."""
    project_directories = list_project_directories(cwd)[::-1]
    settings_directories = [directory for directory in (cwd, *cwd.parents) if _has_settings_file(directory)]
    files = []
    if settings_directories and settings_directories[0] in project_directories:
        files.append(_read_settings_file(settings_directories.pop(0), warnings))
    for name in SERVERS_FILES:
        if servers_file := _read_servers_file(name, project_directories, warnings):
            files.append(servers_file)

    claude_files = _read_claude_files(project_directories, warnings)
    files += [file for file in claude_files if file.hooks]

    trust_request = None
    if files and not trust:
        contents = [part for file in files for part in (str(file.path), file.text)]
        requested_hooks = [hook for file in files for hook in file.hooks]
        requested_servers = merge_servers([file.servers for file in files])
        trust_request = build_trust_request(
            files[0].directory, contents, files[0].fields, requested_servers, requested_hooks
        )
    if trust_request:
        files = [_remove_untrusted(file) for file in files]

    files += [file for file in claude_files if not file.hooks]

    # Deny rules only restrict, so a nested project or repository cannot escape those of the directory around it.
    for directory in settings_directories:
        if directory in project_directories or _is_owned_by_user(directory / SETTINGS_FILE):
            files.append(_keep_deny_rules(_read_settings_file(directory, [])))

    fields = merge_layers(file.fields for file in files)
    servers = merge_servers(
        [resolve_cwd(set_workspace(file.servers, file.directory), file.directory) for file in files]
    )
    rules = tuple(rules for rules in map(_extract_rules, files) if rules.allow or rules.deny)
    is_trusted = trust or bool(servers or fields.keys() & TRUST_REQUIRED_FIELDS)
    hooks = tuple(hook for file in files for hook in file.hooks)
    return ProjectSettings(fields, servers, rules, hooks, is_trusted, trust_request)


def _has_settings_file(directory: Path) -> bool:
    path = directory / SETTINGS_FILE
    return os.access(path, os.F_OK) and path.resolve() != get_user_settings_path().resolve()


def _is_owned_by_user(path: Path) -> bool:
    """Anyone can create a file in a shared parent such as /tmp, and an invalid one would stop the launch."""
    return path.stat().st_uid in (os.geteuid(), 0)


def _read_settings_file(directory: Path, warnings: list[str]) -> _ProjectFile:
    path = directory / SETTINGS_FILE
    text = read_text(path, MAX_SETTINGS_BYTES)
    document = parse_document(text, path)
    fields = parse_fields(document, str(path), warnings)
    hooks = parse_hooks(document, str(path), str(directory), warnings)
    return _ProjectFile(directory, path, text, fields, parse_servers(document, str(path), warnings), hooks)


def _read_claude_files(directories: list[Path], warnings: list[str]) -> list[_ProjectFile]:
    """Only the hooks need trust, so they stand for the text, which Claude Code rewrites at every approval."""
    files = []
    for directory in directories:
        rules, hooks = read_project_claude_settings(directory, warnings)
        if rules or hooks:
            path = directory / ".claude"
            fields = {"permissions.deny": SourcedValue(rules, str(path))} if rules else {}
            files.append(_ProjectFile(directory, path, msgspec.json.encode(hooks).decode(), fields, {}, hooks))
    return files


def _read_servers_file(name: str, directories: list[Path], warnings: list[str]) -> _ProjectFile | None:
    """Other programs share this file, so most unknown fields get no warning, and an error does not stop the launch."""
    directory = next((directory for directory in directories if os.access(directory / name, os.F_OK)), None)
    if directory is None:
        return None
    path = directory / name
    try:
        text = read_text(path, MAX_SETTINGS_BYTES)
        field_warnings: list[str] = []
        servers = parse_servers(parse_document(text, path), str(path), field_warnings)
        warnings += [warning for warning in field_warnings if ".envFile" in warning]  # the server may need it
        return _ProjectFile(directory, path, text, {}, servers)
    except UsageError as error:
        warnings.append(f"{error} Its servers are left out.")
        return None


def _remove_untrusted(file: _ProjectFile) -> _ProjectFile:
    fields = {field: value for field, value in file.fields.items() if field not in TRUST_REQUIRED_FIELDS}
    return file._replace(fields=fields, servers={}, hooks=())


def _keep_deny_rules(file: _ProjectFile) -> _ProjectFile:
    fields = {field: value for field, value in file.fields.items() if field == "permissions.deny"}
    return file._replace(fields=fields, servers={}, hooks=())


def _extract_rules(file: _ProjectFile) -> ProjectRules:
    values = {field: sourced_value.value for field, sourced_value in file.fields.items()}
    return ProjectRules(
        directory=str(file.directory),
        source=str(file.path),
        allow=values.get("permissions.allow", ()),
        deny=values.get("permissions.deny", ()),
    )
