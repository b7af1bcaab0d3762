"""What the user is told about a failed attempt: one line that contains no key."""

import re
from collections.abc import Sequence

from deepctx.providers.base import AuthenticationError, ContextOverflowError, ProviderError
from deepctx.providers.endpoint import Endpoint
from deepctx.providers.errors import AttemptError
from deepctx.util.redaction import MIN_SECRET_CHARS
from deepctx.util.text import truncate_line

MAX_DETAIL_CHARS = 300
MAX_MODEL_NAME_CHARS = 80
MIN_QUOTED_KEY_CHARS = 8  # a shorter key is a placeholder such as "none"
KEY_MASK = "[key]"


def format_attempt_error(error: AttemptError, endpoint: Endpoint, model: str) -> str:
    """Describe `error` in one line that names the server, the cause and the server's own message."""
    keys = (endpoint.settings.api_key, *endpoint.settings.secrets)
    detail = truncate_line(_mask_quoted_keys(error.message, keys), MAX_DETAIL_CHARS)
    if error.kind == "unreachable":
        return _format_unreachable(endpoint, detail)
    if error.status is None:
        return f"{endpoint.label} {detail}."
    summary = f"{endpoint.label} {_describe_cause(error, error.status, endpoint, model)} ({error.status})"
    if not detail:
        return f"{summary}."
    return f"{summary}: {detail}"


def build_provider_error(error: AttemptError, endpoint: Endpoint, model: str, note: str = "") -> ProviderError:
    """Convert the last failed attempt into the exception that callers handle. `note` says why retrying stopped."""
    message = format_attempt_error(error, endpoint, model)
    if error.is_overflow:
        return ContextOverflowError(message, error.window_limit, error.prompt_tokens)
    if note:
        message += f" ({note})"
    if error.is_authentication_error:
        return AuthenticationError(message)
    return ProviderError(message)


def _mask_quoted_keys(text: str, keys: Sequence[str]) -> str:
    """Mask what `util.redaction` leaves in ordinary text: short keys, and the part of a key that a server quotes."""
    for key in keys:
        if len(key) >= MIN_QUOTED_KEY_CHARS:
            text = text.replace(key, KEY_MASK)
    for word in re.findall(rf"[\w-]{{{MIN_SECRET_CHARS},}}", text):
        if any(word in key for key in keys):
            text = text.replace(word, KEY_MASK)
    return text


def _format_unreachable(endpoint: Endpoint, detail: str) -> str:
    server = endpoint.display_url
    if endpoint.profile.base_url:
        server = f"{endpoint.profile.label} at {server}"
    message = f"Cannot reach {server}: {detail}."
    if endpoint.is_loopback:
        message += " Is the server running?"
    return message


def _describe_cause(error: AttemptError, status: int, endpoint: Endpoint, model: str) -> str:
    if error.is_overflow:
        return "found the request too long"
    if error.is_authentication_error:
        return "refused the API key" if endpoint.settings.api_key else "requires an API key"
    if error.is_billing_error:
        return "reports a billing limit"
    if error.is_unknown_model:
        return f"has no model {truncate_line(model, MAX_MODEL_NAME_CHARS)!r}"
    if 300 <= status < 400:
        return "sent a redirect, which is never followed; check baseUrl"
    if error.is_unknown_endpoint:
        return "has no such endpoint; check baseUrl and the model"
    if status == 429:
        return "reports a rate limit"
    if status in (503, 529):
        return "is overloaded"
    if status >= 500:
        return "failed"
    return "refused the request"
