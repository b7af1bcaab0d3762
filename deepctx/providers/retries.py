"""The delay before another attempt."""

import math
import random
from contextlib import suppress
lazy from email.utils import parsedate_to_datetime

from deepctx.providers.errors import AttemptError

MAX_ATTEMPTS = 7
MAX_WRITTEN_CALL_ATTEMPTS = 3
MAX_FALLBACKS = 32  # for one request, besides its attempts
INITIAL_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 600.0  # the request fails if the server asks for a longer delay
MIN_JITTER_FACTOR = 0.75


def get_retry_delay(error: AttemptError, attempt: int, now: float) -> float:
    """Return the seconds that the server asked for, or else an exponential backoff with jitter."""
    requested_seconds = _parse_requested_delay(error, now)
    if 0 < requested_seconds < math.inf:
        return requested_seconds
    return INITIAL_DELAY_SECONDS * 2.0 ** (attempt - 1) * random.uniform(MIN_JITTER_FACTOR, 1.0)


def _parse_requested_delay(error: AttemptError, now: float) -> float:
    with suppress(ValueError):
        return float(error.headers.get("retry-after-ms", "")) / 1000
    if retry_after := error.headers.get("retry-after"):
        with suppress(ValueError):
            return float(retry_after)
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(retry_after).timestamp() - now
    return error.retry_delay_seconds or 0.0
