"""Validators for the formats that a setting's value can have: sizes, durations, ratios, names and URLs."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, get_args
from urllib.parse import urlsplit

from deepctx.util.errors import SettingsError
from deepctx.util.text import sanitize_text, truncate_line

MIN_TOKENS = 256
MAX_SIZE = 1024**3
MAX_DURATION_SECONDS = 365 * 86_400
MIN_TIMEOUT_SECONDS = 0.001
MAX_TIMEOUT_SECONDS = 3600

_NUMBER = r"(?:\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})"
_INTEGER = r"[1-9]\d{0,2}(?:[,_ ]\d{3})+|\d+(?:\.0)?"
_DURATION_PART = rf"({_NUMBER}) ?(ms|[dhms]) ?"
_SIZE_UNITS = frozendict(k=1024, m=1024**2)
_SECONDS_PER_UNIT = frozendict(d=86_400, h=3600, m=60, s=1, ms=0.001)
_TRUE_WORDS = ("true", "1", "yes", "on")
_FALSE_WORDS = ("false", "0", "no", "off")
_OFF_WORDS = ("off", "false")


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return ", ".join(value)
    if isinstance(value, int):
        return f"{value:,}"
    return str(value)


class Validator(NamedTuple):
    """How to parse one format of value, and how to display the result."""

    description: str  # completes "it must be ..."
    parse: Callable[[object], Any]  # raises ValueError
    format: Callable[[Any], str] = _format_value

    def validate(self, value: object, location: str) -> Any:
        """Return the parsed `value`, or raise a SettingsError that names `location`."""
        try:
            return self.parse(value)
        except ValueError:
            quoted_value = truncate_line(_hide_url_credentials(json.dumps(value, ensure_ascii=False, default=str)), 60)
            raise SettingsError(f"{location} is {quoted_value}, but it must be {self.description}.") from None


def create_choice_validator(literal: object) -> Validator:
    """Return a validator that accepts the strings of a `Literal` type, in any letter case."""
    choices = get_args(literal)
    return Validator(f"one of {', '.join(choices)}", lambda value: _match_scalar("|".join(choices), value)[0])


def _normalize_scalar(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError
    return str(value).strip().lower()


def _match_scalar(pattern: str, value: object) -> re.Match[str]:
    match = re.fullmatch(pattern, _normalize_scalar(value), re.ASCII)
    if match is None:
        raise ValueError
    return match


def _check_range(number: float, minimum: float, maximum: float) -> float:
    if not minimum <= number <= maximum:
        raise ValueError
    return number


def _parse_size(value: object, minimum: int) -> int:
    integer, number, unit = _match_scalar(rf"({_INTEGER})|({_NUMBER}) ?([km])(?:i?b)?", value).groups()
    size = float(re.sub("[,_ ]", "", integer)) if integer else float(number) * _SIZE_UNITS[unit]
    return int(_check_range(size, minimum, MAX_SIZE))


def _parse_ratio(value: object) -> float:
    number, percent_sign = _match_scalar(rf"({_NUMBER}) ?(%?)", value).groups()
    ratio = float(number) / 100 if percent_sign else float(number)
    return _check_range(ratio, 0, 1)


def _parse_threshold(value: object) -> int | float | Literal["off"]:
    text = _normalize_scalar(value)
    if text in _OFF_WORDS:
        return "off"
    if text.endswith("%"):
        return _check_range(_parse_ratio(text), 0.01, 1)
    return _parse_size(text, MIN_TOKENS)


def _format_threshold(threshold: object) -> str:
    return f"{threshold * 100:g}%" if isinstance(threshold, float) else _format_value(threshold)


def _parse_duration(value: object) -> float:
    text = _normalize_scalar(value)
    if re.fullmatch(_NUMBER, text):
        text += "m"
    _match_scalar(rf"(?:{_DURATION_PART})++", text)
    seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in re.findall(_DURATION_PART, text))
    return _check_range(seconds, 0, MAX_DURATION_SECONDS)


def _format_duration(total_seconds: float) -> str:
    total_minutes, seconds = divmod(total_seconds, 60)
    hours, minutes = divmod(total_minutes, 60)
    amounts = {"h": hours, "m": minutes, "s": round(seconds, 3)}
    return "".join(f"{amount:g}{unit}" for unit, amount in amounts.items() if amount) or "0s"


def _parse_interval(value: object) -> float:
    return 0.0 if _normalize_scalar(value) in _OFF_WORDS else _parse_duration(value)


def _format_interval(seconds: float) -> str:
    return _format_duration(seconds) if seconds else "off"


def _parse_timeout(value: object) -> float:
    text = _normalize_scalar(value)
    if not re.fullmatch(_NUMBER, text):
        seconds = _parse_duration(text)
    elif float(text) >= 1000:
        seconds = float(text) / 1000  # other programs give the timeout in milliseconds
    else:
        seconds = float(text)
    return _check_range(seconds, MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)


def _parse_boolean(value: object) -> bool:
    text = _normalize_scalar(value)
    if text not in _TRUE_WORDS + _FALSE_WORDS:
        raise ValueError
    return text in _TRUE_WORDS


def _parse_string(value: object) -> str:
    if not isinstance(value, str) or sanitize_text(value) != value:
        raise ValueError
    return value


def _parse_name(value: object) -> str:
    name = _parse_string(value).strip()
    if not name or not name.isprintable():
        raise ValueError
    return name


def _parse_scalar(value: object) -> str:
    return json.dumps(value) if isinstance(value, int | float) else _parse_string(value)


def _parse_url(value: object) -> str:
    url = _parse_name(value)
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError
    return url


def _hide_url_credentials(text: str) -> str:
    return re.sub(r"//[^/@\s]*+@", "//…@", text)


def _parse_list(value: object, parse_item: Callable[[object], str]) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise ValueError
    return tuple(map(parse_item, value))


TOKENS = Validator(
    f'a number of tokens from {MIN_TOKENS} to 1024M, such as 200000, "512K" or "1.5M"',
    partial(_parse_size, minimum=MIN_TOKENS),
)
THRESHOLD = Validator(
    f'{TOKENS.description}, a share of the window such as "70%", or "off"', _parse_threshold, _format_threshold
)
BYTES = Validator('a number of bytes from 1 to 1024M, such as 20480 or "20K"', partial(_parse_size, minimum=1))
COUNT = Validator("a whole number from 0 to 1024M", partial(_parse_size, minimum=0))
RATIO = Validator('a share from 0 to 1, such as 0.3 or "30%"', _parse_ratio)
DURATION = Validator(
    'a duration such as "90s", "5m" or "1h30m", or a number of minutes', _parse_duration, _format_duration
)
INTERVAL = Validator(f'{DURATION.description}, or "off"', _parse_interval, _format_interval)
TIMEOUT = Validator('a number of seconds or a duration such as "2m", up to an hour', _parse_timeout)
BOOLEAN = Validator("true or false", _parse_boolean)
SCALAR = Validator("text or a number", _parse_scalar)
NAME = Validator("a name in quotes", _parse_name)
NAMES = Validator('a list of names or rules, such as ["a", "b"]', partial(_parse_list, parse_item=_parse_name))
ARGUMENTS = Validator('a list of words, such as ["-y", "server"]', partial(_parse_list, parse_item=_parse_scalar))
URL = Validator("an address that starts with http:// or https://", _parse_url, _hide_url_credentials)
