"""Classifying the reason that a server gives for ending a reply, in the vocabulary of any wire format."""

import re

from deepctx.providers.errors import AttemptError
from deepctx.session.entries import StopReason

# Gateways pass their upstream's reasons through, in either case and sometimes as "content_filter: SAFETY".
_FAILURE_PATTERN = re.compile(r"error|abort|fail|malformed|unexpected|insufficient|time.?out|deadline|cancel")
_REFUSAL_PATTERN = re.compile(r"refus|content.?filter|safety|recitation|blocklist|prohibited|spii|sensitive|guardrail")
_LENGTH_PATTERN = re.compile(r"length|max_\w*tokens|token_limit|context_window")
_END_PATTERN = re.compile(
    r"stop(_sequence|_token|ped)?|end(_turn|_of_\w+)?|eos(_token)?|pause_turn"
    r"|tool[_-](calls?|use)|function_call|completed?|finish(ed)?|done|normal|success"
)


def classify_stop_reason(reason: str) -> StopReason:
    """Return "end", "length" or "refused". Raises AttemptError if the reply was aborted, or may have been."""
    normalized_reason = reason.strip().lower()
    if _FAILURE_PATTERN.search(normalized_reason):
        raise AttemptError(f"aborted the reply ({reason})")
    if _REFUSAL_PATTERN.search(normalized_reason):
        return "refused"
    if _LENGTH_PATTERN.search(normalized_reason):
        return "length"
    if _END_PATTERN.fullmatch(normalized_reason):
        return "end"
    raise AttemptError(f"ended the reply for an unknown reason ({reason}), so it may be incomplete", kind="permanent")


def is_abnormal_stop_reason(reason: str) -> bool:
    """Return whether `reason` is a known failure or refusal."""
    return any(pattern.search(reason.lower()) for pattern in (_FAILURE_PATTERN, _REFUSAL_PATTERN))
