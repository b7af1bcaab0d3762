"""The interface between the permission gate and the front end that asks the user."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

from deepctx.permissions.requests import PermissionRequest


class ApprovalRequest(Struct, frozen=True):
    """The content of an approval dialog. The tool supplies the preview; the gate adds `reason` and `rules`."""

    title: str
    detail: str  # the complete command, path or arguments
    reason: str = ""  # why this call needs particular attention
    diff: str = ""
    rules: tuple[str, ...] = ()  # what "session" or "always" would allow; empty if they are not offered
    parts: tuple[ApprovalRequest, ...] = ()  # the previews of several changes that are approved together
    agent_name: str = ""  # of the sub-agent that asks


class ApprovalResponse(Struct, frozen=True):
    """The user's choice in an approval dialog."""

    choice: Literal["once", "session", "always", "no"]
    reason: str = ""  # sent to the model when `choice` is "no"
    rules: tuple[str, ...] | None = None  # replaces the request's rules, if the user edited them


type ApprovalHandler = Callable[[ApprovalRequest], Awaitable[ApprovalResponse]]


class PermissionCheck(Struct, frozen=True):
    """A permission that a call needs, and the preview to show if the user has to approve it."""

    request: PermissionRequest
    preview: ApprovalRequest
