"""The environment of commands and MCP servers."""

import os
from collections.abc import Iterable

from deepctx.settings.credentials import KEY_VARIABLES
from deepctx.util.redaction import MIN_SECRET_CHARS


def build_child_environment(secrets: Iterable[str]) -> dict[str, str]:
    """Copy this process's environment without any provider's key variable.

    A variable is also removed if it contains the value of a key variable, or equals one of `secrets`.
    """
    provider_keys = _remove_placeholders(os.environ.get(name, "").strip() for name in KEY_VARIABLES)
    hidden_values = _remove_placeholders(secrets)
    environment = {}
    for name, value in os.environ.items():
        holds_secret = value.strip() in hidden_values or any(key in value for key in provider_keys)
        if name not in KEY_VARIABLES and not holds_secret:
            environment[name] = value
    return environment


def _remove_placeholders(keys: Iterable[str]) -> set[str]:
    """A short key is a placeholder such as "none", which unrelated variables may contain."""
    return {key for key in keys if len(key) >= MIN_SECRET_CHARS}
