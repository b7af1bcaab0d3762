"""Enforces permission decisions, showing the user one approval dialog at a time."""

import asyncio
import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from deepctx.permissions.approval import ApprovalHandler, ApprovalRequest, ApprovalResponse, PermissionCheck
from deepctx.permissions.policy import PermissionPolicy
from deepctx.permissions.requests import (
    CommandRequest,
    PermissionDecision,
    PermissionDeniedError,
    PermissionRequest,
)
from deepctx.session.markers import REFUSAL_REASON_PREFIX, USER_REFUSAL
from deepctx.util.text import pluralize


class PermissionGate:
    """Turns a policy's "ask" into approval or denial. Without an `approval_handler`, "ask" is a denial.

    Gates that share a `dialog_lock` ask in turn, so a rule granted in one dialog covers the requests that wait.
    """

    def __init__(
        self,
        policy: PermissionPolicy,
        approval_handler: ApprovalHandler | None,
        dialog_lock: asyncio.Lock | None = None,
    ) -> None:
        self._policy = policy
        self._approval_handler = approval_handler
        self._dialog_lock = dialog_lock or asyncio.Lock()
        self._approved_checks: list[PermissionCheck] = []
        self._refusal_reasons: dict[PermissionRequest, str] = {}

    @property
    def can_ask(self) -> bool:
        """Whether a user is present to approve calls."""
        return self._approval_handler is not None

    async def authorize(self, request: PermissionRequest, preview: ApprovalRequest) -> None:
        """Return once `request` is allowed or approved. Raise PermissionDeniedError otherwise."""
        if request in self._refusal_reasons:
            raise PermissionDeniedError(_format_user_denial(self._refusal_reasons[request]))
        if (await self._check_request(request)).is_allowed:
            return
        check = PermissionCheck(request, preview)
        if check in self._approved_checks:  # the same preview, so the same change
            self._approved_checks.remove(check)
            return
        async with self._dialog_lock:
            # A rule granted while waiting for the lock may cover this request too.
            decision = await self._check_request(request)
            if decision.is_allowed:
                return
            response = await self._request_approval(decision, preview)
            if response.choice == "no":
                raise PermissionDeniedError(_format_user_denial(response.reason))
            # The user may have switched to plan mode while the dialog was open.
            await self._check_request(request)

    async def confirm_call(self, preview: ApprovalRequest, reason: str) -> None:
        """Ask the user whatever the rules allow, as a hook may demand. Raise PermissionDeniedError if refused."""
        if not self.can_ask:
            raise PermissionDeniedError(f"Refused: this needs approval, and no user is present. {reason}")
        async with self._dialog_lock:
            response = await self._request_approval(PermissionDecision("ask", reason), preview)
        if response.choice == "no":
            raise PermissionDeniedError(_format_user_denial(response.reason))

    async def approve_together(self, checks: Sequence[PermissionCheck]) -> None:
        """Ask about several file changes in one dialog. `authorize` applies the response until `clear_responses`.

        A change that needs particular attention is left out, and gets its own dialog later.
        """
        async with self._dialog_lock:
            decisions = [self._policy.check(check.request) for check in checks]
            pending = [
                (check, decision)
                for check, decision in zip(checks, decisions, strict=True)
                if decision.action == "ask" and not decision.reason
            ]
            if len(pending) < 2:
                return
            pending_checks = [check for check, _ in pending]
            rules = tuple(dict.fromkeys(rule for _, decision in pending for rule in decision.rules))
            response = await self._request_approval(
                PermissionDecision("ask", rules=rules), _merge_previews(pending_checks)
            )
        if response.choice == "no":
            self._refusal_reasons |= {check.request: response.reason for check in pending_checks}
        else:
            self._approved_checks += pending_checks

    def clear_responses(self) -> None:
        """Forget the responses to `approve_together`."""
        self._approved_checks.clear()
        self._refusal_reasons.clear()

    async def _check_request(self, request: PermissionRequest) -> PermissionDecision:
        if isinstance(request, CommandRequest):  # evaluating a command reads directories and runs git
            decision = await asyncio.to_thread(self._policy.check, request)
        else:
            decision = self._policy.check(request)
        decision.raise_if_denied()
        return decision

    async def _request_approval(self, decision: PermissionDecision, preview: ApprovalRequest) -> ApprovalResponse:
        """Show the dialog, and grant the rules if the response asks for that."""
        redact = self._policy.redact
        rules = self._drop_rules_with_secrets(decision.rules)
        reason = redact(decision.reason)
        if self._approval_handler is None:
            raise PermissionDeniedError(_format_unattended_denial(reason, rules))
        response = await self._approval_handler(
            replace(preview, detail=redact(preview.detail), reason=reason, rules=rules)
        )
        if response.choice in ("session", "always"):
            granted_rules = rules if response.rules is None else self._drop_rules_with_secrets(response.rules)
            self._policy.grant_rules(granted_rules, is_permanent=response.choice == "always")
        return response

    def _drop_rules_with_secrets(self, rules: tuple[str, ...]) -> tuple[str, ...]:
        """Return no rules if any holds a secret, since a granted rule is displayed and written to disk."""
        return () if any(self._policy.redact(rule) != rule for rule in rules) else rules


def _merge_previews(checks: Sequence[PermissionCheck]) -> ApprovalRequest:
    paths = dict.fromkeys(check.preview.detail for check in checks)
    title = f"Make these {len(checks)} changes to {pluralize(len(paths), 'file')}?"
    return ApprovalRequest(title, ", ".join(paths), parts=tuple(check.preview for check in checks))


def _format_unattended_denial(reason: str, rules: tuple[str, ...]) -> str:
    flags = " ".join(f"--allow-tool {shlex.quote(rule)}" for rule in rules) or "an --allow-tool rule that covers it"
    sentences = ["Refused: this needs approval, and no user is present."]
    if reason:
        sentences.append(f"{reason.rstrip('.')}.")
    sentences.append(f"The user can rerun with {flags}.")
    return " ".join(sentences)


def _format_user_denial(reason: str) -> str:
    if reason:
        return REFUSAL_REASON_PREFIX + reason
    return f"{USER_REFUSAL} Do not try it another way; ask what they want."
