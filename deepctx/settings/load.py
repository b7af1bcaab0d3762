"""Merging flags, the environment, the project's file, the user's file and the preset, in that order of precedence."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deepctx.settings import credentials
from deepctx.settings.claude_code import read_user_claude_rules
from deepctx.settings.credentials import API_KEY_VARIABLE
from deepctx.settings.document import MAX_SETTINGS_BYTES, parse_document
from deepctx.settings.fields import (
    ALL_FIELDS,
    PROVIDER_SPECIFIC_FIELDS,
    Layer,
    SourcedValue,
    concatenate_values,
    find_set_variable,
    merge_layers,
    parse_environment,
    parse_fields,
    parse_flags,
)
from deepctx.settings.hooks import find_member, parse_hooks
from deepctx.settings.mcp_servers import (
    iter_server_secrets,
    merge_servers,
    parse_servers,
    resolve_server,
    set_workspace,
)
from deepctx.settings.oauth_records import read_oauth_records
from deepctx.settings.paths import get_claude_directory, get_user_settings_path
from deepctx.settings.presets import build_preset_layer
from deepctx.settings.project import ProjectSettings, read_project
from deepctx.settings.schema import McpServer, ProjectRules, Rules, Settings
from deepctx.settings.storage import StoredKey, get_projects_path, read_keys, read_project_state
from deepctx.settings.trust import TrustRequest
from deepctx.util.files import read_text

SWITCH_SOURCE = "/model"


class Origin(Struct, frozen=True):
    """A row of `/settings`."""

    value: str  # as a user would write it; empty if unset, and never a key
    source: str  # a flag, a variable, a file's path, "preset NAME" or "default"


class LoadedSettings(Struct, frozen=True):
    """The settings in effect, with what the user is told about them."""

    settings: Settings
    origins: dict[str, Origin] = {}  # by dotted field name, in the manual's order
    warnings: tuple[str, ...] = ()
    untrusted: TrustRequest | None = None


class _MergedSources(NamedTuple):
    fields: Layer
    key_endpoint: Layer  # only the sources that may decide where DEEPCTX_API_KEY is sent


def load_settings(
    cwd: Path,
    flags: Mapping[str, object] = frozendict(),
    *,
    trust: bool = False,
    switched: Mapping[str, object] = frozendict(),
) -> LoadedSettings:
    """Read every source. `switched` holds the fields that /model has set. Raise UsageError for an invalid one."""
    warnings: list[str] = []
    user_path = get_user_settings_path()
    user_document = _read_user_document(user_path)
    user_fields = parse_fields(user_document, str(user_path), warnings)
    if claude_rules := read_user_claude_rules(find_member(user_document, "hooks") is not None, warnings):
        claude_fields = {"permissions.deny": SourcedValue(claude_rules, str(get_claude_directory()))}
        user_fields = merge_layers([user_fields, claude_fields])
    user_hooks = parse_hooks(user_document, str(user_path), str(cwd), warnings)
    project = read_project(cwd, trust, warnings)
    flag_fields = parse_flags(flags)
    stored_keys = read_keys()

    fields, key_endpoint = _merge_sources(
        parse_flags(switched, SWITCH_SOURCE), flag_fields, project.fields, user_fields
    )
    fields |= _resolve_connection(fields, key_endpoint, stored_keys, warnings)
    fields = merge_layers([fields, _select_preset(fields, project)])
    project_state = read_project_state(cwd)
    if project_state.mode and "permissions.defaultMode" not in flag_fields:
        fields["permissions.defaultMode"] = SourcedValue(project_state.mode, str(get_projects_path()))
    saved_rules = project_state.allow
    permissions, project_rules = _split_rules(flag_fields, project, user_fields, saved_rules)
    if saved_rules:
        saved = SourcedValue(saved_rules, str(get_projects_path()))
        configured = fields.get("permissions.allow")
        fields["permissions.allow"] = concatenate_values(configured, saved) if configured else saved

    user_servers = set_workspace(parse_servers(user_document, str(user_path), warnings), cwd)
    server_fields = merge_servers([project.servers, user_servers])
    servers = _resolve_servers(server_fields, warnings)
    secrets = [
        *credentials.list_known_keys(stored_keys),
        *(secret for record in read_oauth_records().values() for secret in record.secrets),
        *iter_server_secrets(server_fields.values(), servers.values()),
    ]
    settings = _build_settings(fields)
    settings = replace(
        settings,
        permissions=replace(settings.permissions, allow=permissions.allow, deny=permissions.deny),
        project_rules=project_rules,
        mcp_servers=servers,
        hooks=tuple(dict.fromkeys(user_hooks + project.hooks)),
        secrets=tuple(dict.fromkeys(filter(None, secrets))),
    )
    origins = _build_origins(fields)
    for name, server in servers.items():
        origins[f"mcpServers.{name}"] = Origin("off" if server.disabled else "on", server_fields[name].source)
    return LoadedSettings(settings, origins, tuple(warnings), project.trust_request)


def _read_user_document(path: Path) -> dict[str, Any]:
    if not os.access(path, os.F_OK):
        return {}
    return parse_document(read_text(path, MAX_SETTINGS_BYTES), path)


def _merge_sources(switched: Layer, flags: Layer, project: Layer, user: Layer) -> _MergedSources:
    environment = parse_environment()
    layers = [environment, project, user]
    initial_fields = _merge_for_provider(flags, layers)
    key_endpoint = _merge_for_provider({}, [environment, user])
    initial_provider = _find_provider(initial_fields)
    if initial_provider is None or initial_provider.value == switched.get("provider", initial_provider).value:
        return _MergedSources(merge_layers([switched, initial_fields]), key_endpoint)
    # /model changed the provider. The flags and DEEPCTX_API_KEY were meant for the initial one.
    fields = _merge_for_provider(switched, [flags | {"provider": initial_provider}, *layers])
    return _MergedSources(fields, {"provider": initial_provider} | key_endpoint)


def _merge_for_provider(overrides: Layer, layers: list[Layer]) -> Layer:
    """Merge the layers, dropping each model and URL that was written for a provider other than the final one."""
    configured_provider = merge_layers(layers).get("provider")
    final_provider = overrides.get("provider", configured_provider)
    applicable_layers = [overrides]
    for layer in layers:
        layer_provider = layer.get("provider", configured_provider)
        if layer_provider and final_provider and layer_provider.value != final_provider.value:
            layer = {field: value for field, value in layer.items() if field not in PROVIDER_SPECIFIC_FIELDS}
        applicable_layers.append(layer)
    return merge_layers(applicable_layers)


def _find_provider(fields: Layer) -> SourcedValue | None:
    return fields.get("provider") or credentials.infer_provider(fields.get("baseUrl"), _get_text(fields, "model"))


def _resolve_connection(fields: Layer, key_endpoint: Layer, stored_keys: list[StoredKey], warnings: list[str]) -> Layer:
    """Return the provider, the key and the URL, inferring those that `fields` leaves unset."""
    provider = _find_provider(fields)
    base_url = fields.get("baseUrl")
    has_generic_key = find_set_variable([API_KEY_VARIABLE]) is not None
    if provider is None:
        if has_generic_key:
            warnings.append(f"{API_KEY_VARIABLE} is set, but not DEEPCTX_PROVIDER or DEEPCTX_BASE_URL to go with it.")
        return {}
    connection = {"provider": provider}
    if has_generic_key and _may_receive_generic_key(provider, base_url, key_endpoint):
        return connection | credentials.read_key_variable(API_KEY_VARIABLE)
    user_file = str(get_user_settings_path())
    connection |= credentials.resolve_credentials(provider.value, base_url, stored_keys, user_file, warnings)
    if has_generic_key and "apiKey" not in connection and provider.source not in ("--provider", SWITCH_SOURCE):
        warnings.append(f"{API_KEY_VARIABLE} is not sent to the project's endpoint, as you have set another.")
    return connection


def _may_receive_generic_key(provider: SourcedValue, base_url: SourcedValue | None, key_endpoint: Layer) -> bool:
    """DEEPCTX_API_KEY goes to the endpoint that the user configured, or to any if the user configured none."""
    if "provider" not in key_endpoint and "baseUrl" not in key_endpoint:
        return provider.source not in credentials.KEY_VARIABLES
    url = base_url.value if base_url else ""
    return _get_text(key_endpoint, "baseUrl") == url and _get_text(key_endpoint, "provider") in ("", provider.value)


def _select_preset(fields: Layer, project: ProjectSettings) -> Layer:
    name = _get_text(fields, "preset") or "default"
    is_auth_token = "authToken" in fields and fields["authToken"].value
    preset = build_preset_layer(name, _get_text(fields, "provider"), _get_text(fields, "model"), is_auth_token)
    is_set_by_project = "preset" in fields and fields["preset"] is project.fields.get("preset")
    if is_set_by_project and not project.is_trusted:
        preset.pop("heartbeat.every", None)  # heartbeats cost money
    return preset


def _split_rules(
    flags: Layer, project: ProjectSettings, user: Layer, saved_rules: tuple[str, ...]
) -> tuple[Rules, tuple[ProjectRules, ...]]:
    """Keep a project's rules apart from the user's, because their paths are relative to its directory."""
    user_rules = _build_settings(merge_layers([flags, user])).permissions
    allow = user_rules.allow
    project_rules = project.rules
    # As in any other field, only the first source's allow list applies.
    if "permissions.allow" in flags:
        project_rules = tuple(replace(rules, allow=()) for rules in project_rules)
    elif "permissions.allow" in project.fields:
        allow = ()
    return Rules(allow=tuple(dict.fromkeys(allow + saved_rules)), deny=user_rules.deny), project_rules


def _resolve_servers(server_fields: Layer, warnings: list[str]) -> dict[str, McpServer]:
    servers = {name: resolve_server(name, fields, warnings) for name, fields in server_fields.items()}
    return {name: server for name, server in servers.items() if server}


def _get_text(layer: Layer, field: str) -> str:
    return str(layer[field].value) if field in layer else ""


def _build_settings(fields: Layer) -> Settings:
    document: dict[str, Any] = {}
    for field, sourced_value in fields.items():
        *section_names, name = field.split(".")
        section = document
        for section_name in section_names:
            section = section.setdefault(section_name, {})
        section[name] = sourced_value.value
    return msgspec.convert(document, Settings)


def _build_origins(fields: Layer) -> dict[str, Origin]:
    defaults = msgspec.to_builtins(Settings())
    origins = {}
    for field, validator in ALL_FIELDS.items():
        default = defaults
        for name in field.split("."):
            default = default[name]
        value, source = fields.get(field, SourcedValue(default, "default"))
        origins[field] = Origin("" if value is None else validator.format(value), source)
        if field == "baseUrl":
            api_key = fields.get("apiKey")
            origins["apiKey"] = Origin("set", api_key.source) if api_key else Origin("", "default")
    return origins
