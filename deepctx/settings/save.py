"""Saving the choices that the user makes on screen."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from deepctx.settings import validators
from deepctx.settings.credentials import normalize_endpoint, validate_key
from deepctx.settings.document import MAX_SETTINGS_BYTES, parse_document, set_field
from deepctx.settings.fields import FIELDS, PROVIDER_SPECIFIC_FIELDS, parse_fields
from deepctx.settings.paths import get_user_settings_path
from deepctx.settings.schema import Mode
from deepctx.settings.storage import StoredKey, read_keys, read_project_state, write_keys, write_project_state
from deepctx.util.file_rewrite import rewrite_file
from deepctx.util.files import read_text_with_encoding, write_atomically


def save_user_settings(fields: Mapping[str, object]) -> Path:
    """Set top-level fields in the user's file, keeping its comments, layout and encoding. None or "" clears one."""
    path = get_user_settings_path().resolve()
    if os.access(path, os.F_OK):
        text, encoding = read_text_with_encoding(path, MAX_SETTINGS_BYTES)
        rewrite_file(path, _update_document(text, path, fields).encode(encoding))
    else:
        write_atomically(path, _update_document("", path, fields).encode())
    return path


def save_key(provider: str, key: str, base_url: str = "") -> None:
    """Store `key`, which will be sent only to this provider at this URL."""
    if base_url:
        base_url = validators.URL.validate(base_url, "The address")
    endpoint = normalize_endpoint(provider, base_url)
    other_keys = [stored for stored in read_keys() if stored.provider != provider or stored.base_url != endpoint]
    write_keys([*other_keys, StoredKey(provider, validate_key(key, "A key"), endpoint)])


def save_allow_rule(cwd: Path, rule: str) -> None:
    """Allow `rule` in `cwd` from now on. It is stored in the data directory, which no project controls."""
    state = read_project_state(cwd)
    if rule not in state.allow:
        write_project_state(cwd, replace(state, allow=(*state.allow, rule)))


def remove_allow_rule(cwd: Path, rule: str) -> None:
    """Undo `save_allow_rule`."""
    state = read_project_state(cwd)
    if rule in state.allow:
        write_project_state(cwd, replace(state, allow=tuple(other for other in state.allow if other != rule)))


def save_default_mode(cwd: Path, mode: Mode | None) -> None:
    """Start new sessions in `cwd` in `mode`, whatever the settings files say. None removes the choice."""
    write_project_state(cwd, replace(read_project_state(cwd), mode=mode))


def _update_document(text: str, path: Path, fields: Mapping[str, object]) -> str:
    old_provider = parse_fields(parse_document(text, path), str(path), []).get("provider")
    if old_provider and fields.get("provider", old_provider.value) != old_provider.value:
        fields = {**dict.fromkeys(PROVIDER_SPECIFIC_FIELDS), **fields}
    for name, value in fields.items():
        if value in (None, ""):
            text = set_field(text, name, None)
        else:
            FIELDS[name].validate(value, name)
            text = set_field(text, name, value)
    return text
