"""The private file of the MCP servers' OAuth tokens, which is kept beside the API keys."""

import fcntl
import time
from pathlib import Path

import msgspec

from deepctx.settings.paths import get_config_directory
from deepctx.settings.storage import read_private_json, write_private_json
from deepctx.util.files import create_private_directory


class OAuthRecord(msgspec.Struct, frozen=True, rename="camel"):
    """A value that the MCP SDK stores: a server's tokens, a client registration or a pending login."""

    value: str
    secrets: tuple[str, ...] = ()  # the parts of `value` that are masked
    expires_at: float | None = None


def get_oauth_path() -> Path:
    """Return the path of the file that maps the SDK's keys to each `OAuthRecord`."""
    return get_config_directory() / "mcp-tokens.json"


def read_oauth_records() -> dict[str, OAuthRecord]:
    """Return the records that have not expired."""
    records = read_private_json(get_oauth_path(), dict[str, OAuthRecord]) or {}
    now = time.time()
    return {key: record for key, record in records.items() if record.expires_at is None or record.expires_at > now}


def replace_oauth_record(key: str, expected_value: str | None, record: OAuthRecord | None) -> bool:
    """Store `record`, or delete the key for None, if the current value is `expected_value`. Return whether it was.

    The file is locked meanwhile, because a refresh token that two processes use is revoked.
    """
    path = get_oauth_path()
    create_private_directory(path.parent)
    with path.with_suffix(".lock").open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        records = read_oauth_records()
        current_record = records.pop(key, None)
        if (current_record.value if current_record else None) != expected_value:
            return False
        if record:
            records[key] = record
        write_private_json(path, records)
        return True
