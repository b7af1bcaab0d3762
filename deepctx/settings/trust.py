"""Project trust: until the user approves their content, a project's files cannot run programs or choose an endpoint."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
lazy import shlex
lazy from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from deepctx.settings.fields import FIELDS, PROVIDER_SPECIFIC_FIELDS, Layer
from deepctx.settings.hooks import describe_hook
from deepctx.settings.schema import Hook
from deepctx.settings.storage import read_project_state, write_project_state
from deepctx.util.text import escape_control_characters

TRUST_REQUIRED_FIELDS = (
    "provider",
    *PROVIDER_SPECIFIC_FIELDS,
    "heartbeat.every",
    "permissions.allow",
    "permissions.defaultMode",
)
MAX_TRUSTED_DIGESTS = 20  # several are kept, so that switching branches does not ask again


class TrustRequest(Struct, frozen=True):
    """The project settings that are ignored until the user approves them."""

    description: str  # one line for each setting, server or hook
    directory: Path
    digest: str  # of the files' paths and content


def trust_project(request: TrustRequest) -> None:
    """Record that the user approved this exact content of the project's files."""
    state = read_project_state(request.directory)
    digests = (*state.trusted, request.digest)[-MAX_TRUSTED_DIGESTS:]
    write_project_state(request.directory, replace(state, trusted=digests))


def build_trust_request(
    directory: Path, contents: list[str], fields: Layer, servers: Layer, hooks: Sequence[Hook]
) -> TrustRequest | None:
    """Return None if nothing in `fields`, `servers` and `hooks` needs trust, or if the files' `contents` have it."""
    lines = [f"{name}: {FIELDS[name].format(fields[name].value)}" for name in TRUST_REQUIRED_FIELDS if name in fields]
    lines += [f"MCP server {name}: {_describe_server(server.value)}" for name, server in servers.items()]
    lines += [f"Hook {describe_hook(hook)}" for hook in hooks]
    if not lines:
        return None
    state = read_project_state(directory)
    if state.original_path:  # `contents` holds absolute paths, which a rename changes
        contents = [part.replace(str(directory), state.original_path) for part in contents]
    digest = sha256(json.dumps(contents).encode()).hexdigest()
    if digest in state.trusted:
        return None
    return TrustRequest(escape_control_characters("\n".join(lines)), directory, digest)


def _describe_server(server: dict[str, Any]) -> str:
    """Put every field on one line: an environment variable can run a program just as a command can."""
    fields = dict(server)
    fields.pop("type", None)
    if "command" in fields:
        description = shlex.join([fields.pop("command"), *fields.pop("args", ())])
    else:
        description = fields.pop("url", "")
    if fields:
        description += " " + json.dumps(fields, ensure_ascii=False)
    return " ".join(description.replace("\n", "\\n").split())
