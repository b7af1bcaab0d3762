"""Encoding JSON, and reading values from JSON whose shape a server decides."""

import json
from typing import Any

import msgspec

from deepctx.util.text import sanitize_text

MAX_TOKEN_COUNT = 2**40

type JsonObject = dict[str, Any]


def encode_json(value: Any) -> bytes:
    """Serialize `value` compactly, replacing the lone surrogates that UTF-8 cannot encode."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return sanitize_text(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def get_nested(value: Any, *path: str) -> Any:
    """Return the value at `path`, or None if a key is missing or a level is not an object."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def get_token_count(value: Any, *path: str) -> int:
    """Return the number at `path`, or 0 if it is missing or implausible."""
    number = get_nested(value, *path)
    if isinstance(number, int | float) and 0 < number < MAX_TOKEN_COUNT:
        return int(number)
    return 0


def get_objects(value: Any, *path: str) -> list[JsonObject]:
    """Return the objects in the array at `path`, skipping elements of other types."""
    elements = get_nested(value, *path)
    if not isinstance(elements, list):
        return []
    return [element for element in elements if isinstance(element, dict)]
