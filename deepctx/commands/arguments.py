"""Parsing of the text that follows a command's name."""

from collections.abc import Iterable
lazy from difflib import get_close_matches

from deepctx.util.errors import UsageError
from deepctx.util.text import truncate_line

_MAX_INTEGER_DIGITS = 9
_MAX_COMPARED_CHARS = 40


def split_first_word(text: str) -> tuple[str, str]:
    """Return the first word of `text` in lower case, and the rest as it was typed."""
    match text.split(maxsplit=1):
        case [word, remainder]:
            return word.lower(), remainder.strip()
        case _:
            return text.strip().lower(), ""


def extract_flag(text: str, flag: str) -> tuple[str, bool]:
    """Return `text` without the word `flag`, and whether it was present."""
    words = text.split()
    return " ".join(word for word in words if word != flag), flag in words


def strip_quotes(text: str) -> str:
    """Remove one pair of enclosing quotes, which users add to names with spaces out of shell habit."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text


def parse_integer(text: str) -> int | None:
    """Return `text` as a non-negative integer of bounded length, or None."""
    return int(text) if text.isdecimal() and len(text) <= _MAX_INTEGER_DIGITS else None


def parse_ordinal(text: str, count: int, noun: str) -> int:
    """Return `text` as a number from 1 to `count`, or raise a UsageError that names `noun`."""
    if count == 0:
        raise UsageError(f"There are no {noun}s yet.")
    number = parse_integer(text)
    if number is None or not 1 <= number <= count:
        valid_range = "the only one is 1" if count == 1 else f"give a number from 1 to {count}"
        raise UsageError(f"There is no {noun} {truncate_line(text, 40)}: {valid_range}.")
    return number


def find_closest_name(word: str, names: Iterable[str], min_similarity: float = 0.5) -> str | None:
    """Return the member of `names` that `word` most probably misspells."""
    matches = get_close_matches(word[:_MAX_COMPARED_CHARS], list(names), n=1, cutoff=min_similarity)
    return matches[0] if matches else None
