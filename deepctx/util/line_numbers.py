"""Sparse line numbers: every tenth line that the model is shown starts with its number and an arrow, as in `20→`.

A number on each line would add about a quarter to the tokens of source code, at every later step.
"""

import re
from collections.abc import Iterable

NUMBER_INTERVAL = 10
RANGE_FOOTER = re.compile(r"\n\[lines (?P<first_line>\d+)-(?P<last_line>\d+) of \d+\]\Z")
_NUMBER_PREFIX = re.compile(r"^[1-9]\d*0→", re.MULTILINE)
_ANY_PREFIX = re.compile(r"^\d+→", re.MULTILINE)


def add_line_numbers(lines: Iterable[str], first_line: int) -> list[str]:
    """Number the consecutive `lines` of a file, of which the first is line `first_line`."""
    return [_format_prefix(number) + line for number, line in enumerate(lines, first_line)]


def remove_line_numbers(lines: Iterable[str], first_line: int) -> list[str]:
    """Reverse `add_line_numbers`. Lines that were never numbered are returned unchanged."""
    return [line.removeprefix(_format_prefix(number)) for number, line in enumerate(lines, first_line)]


def format_range_footer(first_line: int, last_line: int, file_line_count: int) -> str:
    """Return the last line of a partial attachment, which `RANGE_FOOTER` matches."""
    return f"[lines {first_line}-{last_line} of {file_line_count}]"


def strip_copied_numbers(text: str) -> str:
    """Remove the numbers from text that the model copied from an unknown position, unless nothing else is left."""
    return _NUMBER_PREFIX.sub("", text) or text


def find_copied_numbers(text: str, existing_text: str = "") -> set[str]:
    """Return the prefixes that `text` has copied from numbered lines, rather than from `existing_text`.

    Text that numbers other lines in the same way is a list of its own, and has none.
    """
    if "→" not in text:
        return set()
    new_prefixes = set(_ANY_PREFIX.findall(text)) - set(_ANY_PREFIX.findall(existing_text))
    return new_prefixes if all(map(_NUMBER_PREFIX.match, new_prefixes)) else set()


def _format_prefix(line_number: int) -> str:
    return f"{line_number}→" if line_number % NUMBER_INTERVAL == 0 else ""
