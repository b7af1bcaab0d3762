"""Inferring the provider from the environment, and deciding which API key may be sent to an endpoint."""

import os
import re
from urllib.parse import urlsplit

from deepctx.settings import validators
from deepctx.settings.fields import Layer, SourcedValue, find_set_variable
from deepctx.settings.storage import StoredKey, get_keys_path
from deepctx.settings.vendors import AUTH_TOKEN_VARIABLE, VENDORS
from deepctx.util.errors import SettingsError
from deepctx.util.network import is_loopback_host

API_KEY_VARIABLE = "DEEPCTX_API_KEY"
KEY_VARIABLES = (API_KEY_VARIABLE, *(name for vendor in VENDORS.values() for name in vendor.key_variables))


def infer_provider(base_url: SourcedValue | None, model: str) -> SourcedValue | None:
    """Return the provider at `base_url`. Without one, return a vendor whose key is set, preferring that of `model`."""
    if base_url:
        vendor_names = (name for name in VENDORS if not normalize_endpoint(name, base_url.value))
        return SourcedValue(next(vendor_names, "openai-compatible"), base_url.source)
    model_vendors = [name for name, vendor in VENDORS.items() if re.match(vendor.model_pattern, model)]
    for name in (*model_vendors, *VENDORS):
        if variable := find_set_variable(VENDORS[name].key_variables):
            return SourcedValue(name, variable)
    return None


def normalize_endpoint(provider: str, base_url: str) -> str:
    """Return `base_url` in the form that keys are stored under, which is "" for the vendor's own host."""
    url = urlsplit(base_url)
    if provider in VENDORS and url.scheme == "https" and url.netloc.lower() == VENDORS[provider].host:
        return ""
    return base_url.rstrip("/")


def resolve_credentials(
    provider: str, base_url: SourcedValue | None, stored_keys: list[StoredKey], user_file: str, warnings: list[str]
) -> Layer:
    """Return the key for this endpoint from a vendor's variable or `stored_keys`, and any URL that comes with it."""
    vendor = VENDORS.get(provider)
    key_variable = find_set_variable(vendor.key_variables) if vendor else None
    url_variable = find_set_variable([vendor.url_variable]) if vendor else None
    is_url_from_environment = base_url is not None and base_url.source == "DEEPCTX_BASE_URL"
    if key_variable and url_variable and not is_url_from_environment:
        url = validators.URL.validate(os.environ[url_variable], url_variable)
        return read_key_variable(key_variable) | {"baseUrl": SourcedValue(url, url_variable)}

    endpoint = normalize_endpoint(provider, base_url.value) if base_url else ""
    if key_variable and not endpoint:
        return read_key_variable(key_variable)
    for stored_key in stored_keys:
        if stored_key.provider == provider and stored_key.base_url == endpoint:
            path = get_keys_path()
            return {"apiKey": SourcedValue(validate_key(stored_key.key, f"A key in {path}"), str(path))}

    if key_variable and base_url:
        is_users_local_proxy = base_url.source == user_file and is_loopback_host(urlsplit(endpoint).hostname)
        if is_url_from_environment or is_users_local_proxy:
            return read_key_variable(key_variable)
        warnings.append(
            f"{key_variable} is not sent to {validators.URL.format(endpoint)}, which {base_url.source} names. "
            f"Put the key for that address in {API_KEY_VARIABLE}."
        )
    return {}


def read_key_variable(variable: str) -> Layer:
    """Return the fields that the key in the environment `variable` sets."""
    return {
        "apiKey": SourcedValue(validate_key(os.environ[variable], variable), variable),
        "authToken": SourcedValue(variable == AUTH_TOKEN_VARIABLE, variable),
    }


def validate_key(key: str, location: str) -> str:
    """Return `key` without surrounding whitespace, or raise SettingsError if it cannot be an HTTP header value."""
    key = key.strip()
    if not re.fullmatch(r"[ -~]+", key):
        raise SettingsError(f"{location} must be one line of ASCII text. Copy it again.")
    return key


def list_known_keys(stored_keys: list[StoredKey]) -> list[str]:
    """Return every provider key in the environment or in `stored_keys`, in use or not."""
    environment_keys = [os.environ.get(variable, "").strip() for variable in KEY_VARIABLES]
    return environment_keys + [stored_key.key for stored_key in stored_keys]
