"""What a tool asks permission for, and the decision that it gets."""

from typing import Literal

from msgspec import Struct

from deepctx.util.errors import DeepctxError
from deepctx.workspace.workspace import ResolvedPath


class ReadRequest(Struct, frozen=True):
    """Read a file, or search a directory."""

    path: ResolvedPath


class WriteRequest(Struct, frozen=True):
    """Create, modify or delete a file."""

    path: ResolvedPath


class CommandRequest(Struct, frozen=True):
    """Run a shell command in the project directory."""

    command: str
    is_sandboxed: bool = False  # as decided by `PermissionPolicy.select_isolation`


class McpRequest(Struct, frozen=True):
    """Call a tool of an MCP server."""

    server: str
    tool: str
    is_read_only: bool  # as annotated by the server


class FetchRequest(Struct, frozen=True):
    """Send an HTTP request."""

    host: str  # in lower case and ASCII; an IPv6 address has its brackets
    port: int


type PermissionRequest = ReadRequest | WriteRequest | CommandRequest | McpRequest | FetchRequest


# Where a command runs: unconfined, in a read-only sandbox that hides restricted files, or in the auto mode's sandbox.
type Isolation = Literal["none", "search", "full"]


class PermissionDeniedError(DeepctxError):
    """A rule, the mode or the user denied a call. The message is addressed to the model."""


class PermissionDecision(Struct, frozen=True):
    """The policy's result for one request."""

    action: Literal["allow", "ask", "deny"]
    reason: str = ""  # for the user if `action` is "ask", for the model if it is "deny"
    rules: tuple[str, ...] = ()  # the allow rules that an "always" response would add

    @property
    def is_allowed(self) -> bool:
        """Whether the call may run without approval."""
        return self.action == "allow"

    @property
    def is_denied(self) -> bool:
        """Whether the call must not run, even with approval."""
        return self.action == "deny"

    def raise_if_denied(self) -> None:
        """Raise PermissionDeniedError with `reason` if the action is "deny"."""
        if self.is_denied:
            raise PermissionDeniedError(self.reason)


ALLOW = PermissionDecision("allow")
DENY_IN_PLAN_MODE = PermissionDecision(
    "deny",
    "Refused: plan mode is read-only. Look with read, grep, glob and plain commands such as git log, git diff or ls.",
)


def deny_by_rule(rule_text: str) -> PermissionDecision:
    """Return the decision for a request that matches the deny rule `rule_text`."""
    return PermissionDecision("deny", f"Denied by the user's rule {rule_text}. Do not try to work around it.")
