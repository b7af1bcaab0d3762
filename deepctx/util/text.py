"""Sanitizing and shortening strings."""

import re
from collections.abc import Sequence
lazy import shlex

_SURROGATE_PATTERN = "[\ud800-\udfff]"
_ANSI_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_REPLACEMENT_CHARACTER = "\ufffd"
_CONTROL_PICTURES_START = 0x2400


def sanitize_text(text: str) -> str:
    """Replace NULs and lone surrogates, which providers and the UTF-8 codec reject."""
    try:
        text.encode()  # much faster than a search for surrogates
    except UnicodeEncodeError:
        text = re.sub(_SURROGATE_PATTERN, _REPLACEMENT_CHARACTER, text)
    return text.replace("\x00", _REPLACEMENT_CHARACTER)


def strip_ansi(text: str) -> str:
    """Remove CSI and OSC escape sequences, such as colors and cursor movements."""
    return _ANSI_SEQUENCE.sub("", text)


def escape_control_characters(text: str) -> str:
    """Make every control character except newline and tab visible, so that a terminal does not interpret it."""
    return _CONTROL_CHARACTER.sub(_get_control_picture, text.replace("\r\n", "\n"))


def _get_control_picture(match: re.Match[str]) -> str:
    code_point = ord(match[0])
    if code_point < ord(" "):
        return chr(_CONTROL_PICTURES_START + code_point)
    return _REPLACEMENT_CHARACTER


def truncate_line(text: str, width: int) -> str:
    """Collapse the start of `text` into one printable line of at most `width` characters."""
    # The slice keeps the cost independent of the text's length, and leaves slack for collapsed whitespace.
    line = " ".join(text.lstrip()[: width * 8].split())
    if len(line) > width:
        line = line[: width - 1] + "…"
    return escape_control_characters(line)


def take_prefix_bytes(text: str, max_bytes: int) -> str:
    """Return the longest prefix of `text` whose UTF-8 encoding fits in `max_bytes`."""
    if max_bytes <= 0:
        return ""
    return text[:max_bytes].encode()[:max_bytes].decode(errors="ignore")


def take_suffix_bytes(text: str, max_bytes: int) -> str:
    """Return the longest suffix of `text` whose UTF-8 encoding fits in `max_bytes`."""
    if max_bytes <= 0:
        return ""
    return text[-max_bytes:].encode()[-max_bytes:].decode(errors="ignore")


def split_arguments(text: str) -> list[str]:
    """Split `text` as a shell would, or at whitespace if a quote is unbalanced, as an apostrophe in prose is."""
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def pluralize(count: int, noun: str) -> str:
    """Format a count with a regular noun: "1 line", "1,200 lines"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_token_count(tokens: int) -> str:
    """Abbreviate a count to at most four characters: 840, 2.9K, 164K, 1.5M."""
    if tokens < 1000:
        return str(tokens)
    if tokens < 999_500:
        return _format_scaled(tokens / 1000) + "K"
    return _format_scaled(tokens / 1_000_000) + "M"


def _format_scaled(value: float) -> str:
    decimal_count = 1 if value < 9.95 else 0
    return f"{value:.{decimal_count}f}".removesuffix(".0")


def get_common_prefix_length[T](first: Sequence[T], second: Sequence[T]) -> int:
    """Return the number of leading elements that are equal in both sequences."""
    max_length = min(len(first), len(second))
    if first[:max_length] == second[:max_length]:  # the usual case, and much faster than the loop
        return max_length
    return next((index for index in range(max_length) if first[index] != second[index]), max_length)
