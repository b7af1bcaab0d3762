"""Failed attempts: parsing a server's error, and classifying it as an overflow, retryable or final."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from deepctx.providers.json_values import JsonObject, get_nested, get_objects

MAX_MESSAGE_CHARS = 4000
MAX_CODE_CHARS = 100

_NUMBER = r"(\d[\d,]{0,14})"
_OVERFLOW_PATTERNS = (
    r"context[_ ](length|window|size|limit)[_ ](has been |was )?exceeded",
    r"exceed_context_size|request_too_large",
    r"(prompt|input) (is )?too long",
    r"maximum (context|prompt|model) length",
    r"input tokens exceed|input token count.{0,30} exceeds",
    r"(exceeds?|greater than|longer than) the .{0,30}context (length|window|size|limit)",
    r"exceed context limit|exceeded model token limit",
    r"context ?window ?exceed|(prompt|input) exceeds (the )?max|range of input length",
    r"maximum allowed input length|configured context size|prompt token count.{0,30} exceeds",
    r"too many (input )?tokens|token limit exceeded",
    r"too many images|too much media",
    r"reduce the length of the messages",
)
_WINDOW_LIMIT_PATTERNS = (
    rf"> {_NUMBER} maximum",
    rf"configured limit of {_NUMBER}",
    rf"maximum (?:context|prompt|model) length (?:is|of) \(?{_NUMBER}",
    rf"tokens allowed \(?{_NUMBER}",
    rf"context (?:size|length) \({_NUMBER}",
    rf"context length of only {_NUMBER}",
    rf"n_ctx: {_NUMBER}",
    rf"context limit: \d+ \+ \d+ > {_NUMBER}",
    rf"token limit: {_NUMBER}",
    rf"allowed input length of {_NUMBER}",
    rf"input length should be \[\d+, {_NUMBER}",
    rf"exceeds the limit of {_NUMBER}",
    rf"configured context size is {_NUMBER}",
    rf"model with {_NUMBER} maximum context",
)
# The size of the prompt alone. A sum with the output limit, or vLLM's "at least", would miscalibrate the estimator.
_PROMPT_TOKENS_PATTERNS = (
    rf"too long: {_NUMBER} tokens",
    rf"resulted in {_NUMBER}",
    rf"\({_NUMBER} in the messages",
    rf"\({_NUMBER} of text input, \d+ in the output",
    rf"token count \({_NUMBER}",
    rf"request \({_NUMBER} tokens",
    rf"request has {_NUMBER} input tokens",
    rf"context limit: {_NUMBER} \+",
    rf"input length \(?{_NUMBER}\)? exceeds",
    rf"input \({_NUMBER} tokens",
    rf"prompt (?:token count of|has|contains) {_NUMBER}",
)
_RATE_LIMIT_PATTERN = r"rate.limit|per (min|hour|day)|throttl|too many requests|wait before"
_BILLING_PATTERN = r"insufficient_quota|enforced_spend_limit_reached|billing_hard_limit|billing_error"
_INVALID_KEY_PATTERN = r"authentication_error|invalid_api_key|api key not valid|valid api key"
_UNKNOWN_MODEL_PATTERN = (
    r"model_not_found|model not exist|not a valid model|(unknown|invalid) model|not_found_error.*model:"
    r"|models?\b.{0,120}(not found|does not exist)"
)
_TEMPLATE_ERROR_PATTERN = r"jinja|raise_exception|chat.template|roles must alternate"  # llama.cpp sends these as 500
# The status that an error code implies, in a stream where there is none. The first match applies.
_STATUS_BY_CODE_PATTERN = frozendict(
    {
        r"authentication|invalid_api_key": 401,
        r"permission": 403,
        r"rate_limit": 429,
        r"overloaded": 529,
        r"invalid|image|policy|filter|moderation|safety|mismatch|unsupported": 400,
        r"not_found": 404,
    }
)


class AttemptError(Exception):
    """One attempt at a request failed.

    `status` is None if the connection or the stream failed. `message` then completes a sentence whose subject is the
    server, such as "dropped the connection". Otherwise it is the server's own text.
    """

    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        codes: Iterable[str] = (),
        headers: Mapping[str, str] | None = None,
        retry_delay_seconds: float | None = None,
        kind: Literal["transient", "unreachable", "permanent"] = "transient",
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.headers = headers or {}
        self.retry_delay_seconds = retry_delay_seconds  # if the body names one
        self.kind = kind
        self._searchable_text = " ".join([*codes, message])

    def search(self, pattern: str) -> re.Match[str] | None:
        """Search the error's codes and message, ignoring case."""
        return re.search(pattern, self._searchable_text, re.IGNORECASE | re.DOTALL)

    def find_number(self, patterns: Iterable[str]) -> int | None:
        """Return the number captured by the first of `patterns` that matches."""
        for pattern in patterns:
            if match := self.search(pattern):
                return int(match[1].replace(",", ""))
        return None

    @property
    def is_overflow(self) -> bool:
        """Whether the request exceeded the window or the size limit. Rate limits often use the same wording."""
        if self.status in (None, 401, 402, 403, 429) or self.search(_RATE_LIMIT_PATTERN):
            return False
        return self.status == 413 or any(map(self.search, _OVERFLOW_PATTERNS))

    @property
    def window_limit(self) -> int | None:
        """The window that an overflow error names."""
        return self.find_number(_WINDOW_LIMIT_PATTERNS) or None

    @property
    def prompt_tokens(self) -> int | None:
        """The prompt size that an overflow error names."""
        return self.find_number(_PROMPT_TOKENS_PATTERNS)

    @property
    def is_authentication_error(self) -> bool:
        """Whether the key is missing or invalid. Gemini reports that with status 400."""
        return self.status == 401 or bool(self.search(_INVALID_KEY_PATTERN))

    @property
    def is_billing_error(self) -> bool:
        """Whether the account has run out of credit or reached a spending limit."""
        return self.status == 402 or bool(self.search(_BILLING_PATTERN))

    @property
    def is_unknown_model(self) -> bool:
        """Whether the server does not serve the requested model."""
        return self.status in (400, 404, 422) and bool(self.search(_UNKNOWN_MODEL_PATTERN))

    @property
    def is_unknown_endpoint(self) -> bool:
        """Whether the server does not implement the requested path."""
        return self.status in (404, 405, 501) and not self.is_unknown_model

    @property
    def is_retryable(self) -> bool:
        """Whether the same request may succeed later."""
        if self.kind == "permanent" or self.is_overflow or self.search(f"{_BILLING_PATTERN}|{_TEMPLATE_ERROR_PATTERN}"):
            return False
        should_retry = self.headers.get("x-should-retry")
        if should_retry in ("true", "false"):
            return should_retry == "true"
        if self.status is None or self.search("rate_limit_exceeded"):
            return True
        if self.status == 402:  # OpenRouter holds credit for the requests in flight
            return "retry-after" in self.headers
        return self.status in (408, 409, 429) or (self.status >= 500 and self.status != 501)


class WrittenToolCallError(AttemptError):
    """The reply's text contains a tool call that the server did not parse."""

    def __init__(self) -> None:
        super().__init__("returned a tool call as text")


class _ErrorBody(Struct, frozen=True):
    message: str
    codes: tuple[str, ...] = ()
    retry_delay_seconds: float | None = None


def parse_http_error(status: int, text: str, headers: Mapping[str, str]) -> AttemptError:
    """Parse the body of an HTTP error response, which may be JSON, HTML or plain text."""
    body = _parse_error_text(text)
    return AttemptError(
        body.message, status, codes=body.codes, headers=headers, retry_delay_seconds=body.retry_delay_seconds
    )


def parse_stream_error(event: JsonObject) -> AttemptError:
    """Parse an error event that followed HTTP 200, inferring its status from its codes."""
    body = _parse_error_value(event)
    return AttemptError(
        body.message, _infer_status(body.codes), codes=body.codes, retry_delay_seconds=body.retry_delay_seconds
    )


def _infer_status(codes: Iterable[str]) -> int:
    for code in codes:
        if re.fullmatch(r"[45]\d\d", code):
            return int(code)
        for pattern, status in _STATUS_BY_CODE_PATTERN.items():
            if re.search(pattern, code, re.IGNORECASE):
                return status
    return 500


def _parse_error_text(text: str) -> _ErrorBody:
    try:
        return _parse_error_value(json.loads(text))
    except ValueError, RecursionError:
        if title := re.search(r"(?i)<title>([^<]*)", text):
            text = title[1]
        return _ErrorBody(text[:MAX_MESSAGE_CHARS])


def _parse_error_value(value: Any) -> _ErrorBody:
    if isinstance(value, list) and value:  # Gemini wraps its errors in an array
        return _parse_error_value(value[0])
    if not isinstance(value, dict):
        return _ErrorBody(str(value or "")[:MAX_MESSAGE_CHARS])
    nested_error = value.get("error")
    is_status_phrase = isinstance(nested_error, str) and value.get("message")
    if nested_error and not is_status_phrase:
        return _parse_error_value(nested_error)
    message = str(value.get("message") or value.get("detail") or "")
    if explanation := get_nested(value, "misalignment", "detailed_explanation"):  # OpenAI
        message += f" {explanation}"
    retry_delay_seconds = _parse_retry_info(value)
    if upstream_text := get_nested(value, "metadata", "raw"):  # OpenRouter
        upstream_body = _parse_error_text(str(upstream_text))
        message += f": {upstream_body.message}"
        retry_delay_seconds = upstream_body.retry_delay_seconds
    raw_codes = (value.get("code"), value.get("type"), get_nested(value, "details", "error_code"))
    codes = tuple(str(code)[:MAX_CODE_CHARS] for code in raw_codes if code)
    return _ErrorBody(message[:MAX_MESSAGE_CHARS], codes, retry_delay_seconds)


def _parse_retry_info(error: JsonObject) -> float | None:
    """Return the delay in Google's `RetryInfo` detail, a duration such as "12.5s"."""
    for detail in get_objects(error, "details"):
        with suppress(ValueError):
            return float(str(detail.get("retryDelay")).removesuffix("s"))
    return None
