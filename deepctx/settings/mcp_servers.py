"""Parsing and merging the `mcpServers` object, as deepctx and other programs write it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from deepctx.settings import validators
from deepctx.settings.fields import Layer, SourcedValue, extract_known_fields
from deepctx.settings.hooks import find_member
from deepctx.settings.schema import McpOAuth, McpServer
from deepctx.util.errors import SettingsError
from deepctx.util.text import truncate_line

SERVER_FIELDS = frozendict(
    type=validators.NAME,
    command=validators.NAME,
    args=validators.ARGUMENTS,
    cwd=validators.NAME,
    url=validators.NAME,
    timeout=validators.TIMEOUT,
    disabled=validators.BOOLEAN,
)
SERVER_TABLES = ("env", "headers")  # the fields that map names to strings
OAUTH_FIELDS = frozendict(
    clientId=validators.SCALAR,
    clientSecret=validators.SCALAR,
    issuer=validators.NAME,
    callbackPort=validators.COUNT,
    scopes=validators.NAME,
)

_VARIABLE_REFERENCE = r"\$\{(?:env:)?(\w++)(?::-([^}$]*+))?\}"
_INPUT_REFERENCE = r"\$\{input:([^}$]++)\}"
_EDITOR_REFERENCE = r"\$\{(?:command|config|workspaceFolder):[^-}$][^}$]*+\}"
_INPUT_VARIABLE_PREFIX = "MCP_INPUT_"
_SECRET_NAME = f"(?i)key|token|secret|password|authorization|^{_INPUT_VARIABLE_PREFIX}"
_BASE_DIRECTORY = "base_directory"  # a field that only `resolve_cwd` sets
_MAX_PORT = 65_535
_MAX_LABEL_CHARS = 60


def parse_servers(document: Mapping[str, object], source: str, warnings: list[str]) -> Layer:
    """Return each server's validated fields by its name, with variables not yet expanded."""
    servers: Layer = {}
    for section_name in ("servers", "mcpServers"):  # VS Code's name, then the one that wins
        section = find_member(document, section_name)
        if section is None:
            continue
        if not isinstance(section, dict):
            raise SettingsError(f"{source}: {section_name} must be an object with a field for each server.")
        for key, body in section.items():
            if body is not None:
                name = validators.NAME.validate(key, f"{source}: a name in {section_name}")
                label = f"{section_name}.{truncate_line(key, _MAX_LABEL_CHARS)}"
                servers[name] = SourcedValue(_parse_server(label, body, source, warnings), source)
    return servers


def merge_servers(layers: list[Layer]) -> Layer:
    """Merge servers by name, the first layer winning.

    An entry with a `command` or a `url` replaces those of later layers, so that it never inherits their headers.
    Any other entry only overrides fields.
    """
    merged: Layer = {}
    for layer in reversed(layers):
        for name, server in layer.items():
            if name not in merged or "command" in server.value or "url" in server.value:
                merged[name] = server
            else:
                merged[name] = SourcedValue(_override_fields(merged[name].value, server.value), server.source)
    return merged


def resolve_server(name: str, server: SourcedValue, warnings: list[str]) -> McpServer | None:
    """Expand the server's variables. Return None and add a warning if it cannot be started."""
    try:
        fields = _map_strings(_expand_variables, server.value)
        if fields.pop("type", "").lower() == "sse":
            raise SettingsError("it uses the older SSE transport, and deepctx supports stdio and streamable HTTP.")
        if "url" in fields:
            validators.URL.validate(fields["url"], "its url")
        elif "command" not in fields:
            raise SettingsError("it has neither a command nor a url.")
        fields["oauth"] = _resolve_oauth(fields.get("oauth", {}))
    except SettingsError as error:
        if not server.value.get("disabled"):
            label = truncate_line(name, _MAX_LABEL_CHARS)
            warnings.append(f"{server.source}: the MCP server {label} is left out: {error}")
        return None
    base_directory = fields.pop(_BASE_DIRECTORY, Path())
    if "command" in fields and ("cwd" in fields or base_directory != Path()):
        fields["cwd"] = str(base_directory / os.path.expanduser(fields.get("cwd", "")))  # noqa: PTH111 (never raises)
    return McpServer(**fields)


def set_workspace(servers: Layer, directory: Path) -> Layer:
    """Fill in VS Code's path variables, with `directory` as `${workspaceFolder}`."""
    values = {
        "workspaceFolder": str(directory),
        "workspaceRoot": str(directory),
        "workspaceFolderBasename": directory.name,
        "userHome": "${HOME}",
        "pathSeparator": "/",
        "/": "/",
    }

    def substitute(text: str) -> str:
        return re.sub(r"\$\{([\w/]++)\}", lambda match: values.get(match[1], match[0]), text)

    return {
        name: SourcedValue(_map_strings(substitute, server.value), server.source) for name, server in servers.items()
    }


def resolve_cwd(servers: Layer, directory: Path) -> Layer:
    """Make `directory` the default and the base of each `cwd`, even if deepctx was launched below it."""
    return {
        name: SourcedValue(server.value | {_BASE_DIRECTORY: directory}, server.source)
        for name, server in servers.items()
    }


def iter_server_secrets(unexpanded: Iterable[SourcedValue], servers: Iterable[McpServer]) -> Iterator[str]:
    """Yield the values of referenced variables, `env` entries and headers whose names mark them as secret."""
    named_values = []
    for server_fields in unexpanded:
        for name, _ in re.findall(_VARIABLE_REFERENCE, _replace_inputs(str(server_fields.value))):
            named_values.append((name, os.environ.get(name, "")))
    for server in servers:
        named_values += [*server.env.items(), *server.headers.items(), ("secret", server.oauth.client_secret)]
    for name, value in named_values:
        is_path_or_url = value.startswith(("/", "~", ".", "http"))
        if re.search(_SECRET_NAME, name) and not is_path_or_url:
            yield value.removeprefix("Bearer ")


def _parse_server(label: str, body: object, source: str, warnings: list[str]) -> dict[str, Any]:
    members = extract_known_fields(body, [*SERVER_FIELDS, *SERVER_TABLES, "oauth"], source, f"{label}.", warnings)
    fields: dict[str, Any] = {}
    for field, value in members.items():
        location = f"{source}: {label}.{field}"
        if field in SERVER_TABLES:
            fields[field] = _parse_table(value, location)
        elif field == "oauth":
            fields[field] = _parse_oauth(value, source, f"{label}.oauth.", warnings)
        else:
            fields[field] = SERVER_FIELDS[field].validate(value, location)
    if "command" in fields and "url" in fields:
        raise SettingsError(f"{source}: {label} must have a command or a url, not both.")
    return fields


def _parse_oauth(section: object, source: str, prefix: str, warnings: list[str]) -> dict[str, Any]:
    if isinstance(section, bool):  # other programs' switch; a login is offered whenever a server asks for one
        return {}
    members = extract_known_fields(section, list(OAUTH_FIELDS), source, prefix, warnings)
    if isinstance(scopes := members.pop("scopes", None), list):
        scopes = " ".join(map(str, scopes))
    if scopes:
        members["scopes"] = scopes
    return {name: OAUTH_FIELDS[name].validate(value, f"{source}: {prefix}{name}") for name, value in members.items()}


def _resolve_oauth(fields: dict[str, Any]) -> McpOAuth:
    oauth = msgspec.convert(fields, McpOAuth)
    if oauth.client_secret and not oauth.issuer:
        raise SettingsError("oauth.clientSecret needs oauth.issuer, the authorization server that may receive it.")
    if oauth.issuer:
        validators.URL.validate(oauth.issuer, "its oauth.issuer")
    if oauth.callback_port > _MAX_PORT:
        raise SettingsError(f"oauth.callbackPort must be at most {_MAX_PORT}.")
    return oauth


def _parse_table(table: object, location: str) -> dict[str, str]:
    if not isinstance(table, dict):
        raise SettingsError(f'{location} must be an object, such as {{"NAME": "value"}}.')
    return {
        key: validators.SCALAR.validate(value, f"{location}.{truncate_line(key, _MAX_LABEL_CHARS)}")
        for key, value in table.items()
    }


def _override_fields(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    fields = base | overrides
    for table in SERVER_TABLES:
        if table in base and table in overrides:
            fields[table] = base[table] | overrides[table]
    return fields


def _map_strings(convert: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_strings(convert, item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_map_strings(convert, item) for item in value)
    if isinstance(value, str):
        return convert(value)
    return value


def _expand_variables(text: str) -> str:
    if reference := re.search(_EDITOR_REFERENCE, text):
        raise SettingsError(f"only VS Code can fill in {truncate_line(reference[0], _MAX_LABEL_CHARS)}.")
    return re.sub(_VARIABLE_REFERENCE, _get_variable, _replace_inputs(text))


def _replace_inputs(text: str) -> str:
    """Turn VS Code's `${input:api-key}` into `${MCP_INPUT_API_KEY}`."""

    def format_reference(match: re.Match[str]) -> str:
        return "${" + _INPUT_VARIABLE_PREFIX + re.sub(r"\W", "_", match[1]).upper() + "}"

    return re.sub(_INPUT_REFERENCE, format_reference, text)


def _get_variable(reference: re.Match[str]) -> str:
    name, default = reference.groups()
    if default is None and name not in os.environ:
        purpose = ", which stands for its ${input:...}," if name.startswith(_INPUT_VARIABLE_PREFIX) else ""
        raise SettingsError(f"the variable {truncate_line(name, _MAX_LABEL_CHARS)}{purpose} is not set.")
    return os.environ.get(name) or default or ""
