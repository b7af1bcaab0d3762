"""The points of one summary that the next no longer makes. Models reword, so points are compared by their terms."""

import re
from collections.abc import Iterator
from functools import lru_cache

MIN_KEPT_TERM_SHARE = 0.6
MIN_WORD_CHARS = 4  # most shorter words are articles, pronouns and prepositions
STEM_CHARS = 4

_LIST_MARKER = re.compile(r"^\s*(?:[-*+>]|\d+[.)])\s+(?:\[.\]\s+)?")
_SENTENCE_BREAK = re.compile(r"(?<=\w\w[.!?])\s+(?=[A-Z`*])|(?<=[。！？])")
_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_PAIR = re.compile(f"(?=([{_UNSPACED_SCRIPTS}]{{2}}))")
_WORD = re.compile(rf"[^\W{_UNSPACED_SCRIPTS}]+(?:\.[^\W{_UNSPACED_SCRIPTS}]{{2,}})*")
_EXACT_TERM = re.compile(r"[_.]|\d\d")  # an identifier, a file name or a number


@lru_cache(16)
def find_dropped_points(previous_summary: str, summary: str) -> tuple[str, ...]:
    """Return each sentence of `previous_summary` of which `summary` lacks an exact term, or too many words."""
    kept_terms = _extract_terms(summary)
    dropped_points = []
    for point in _iter_points(previous_summary):
        terms = _extract_terms(point)
        missing_terms = terms - kept_terms
        is_mostly_missing = len(terms & kept_terms) < MIN_KEPT_TERM_SHARE * len(terms)
        if is_mostly_missing or any(map(_EXACT_TERM.search, missing_terms)):
            dropped_points.append(point)
    return tuple(dict.fromkeys(dropped_points))


def strip_list_marker(line: str) -> str:
    """Return a Markdown line without its indentation, bullet, number or checkbox."""
    return _LIST_MARKER.sub("", line).strip()


def _iter_points(summary: str) -> Iterator[str]:
    for line in summary.split("\n"):
        if not line.lstrip().startswith(("#", "```")):
            yield from _SENTENCE_BREAK.split(strip_list_marker(line))


def _extract_terms(text: str) -> set[str]:
    terms = set(_UNSPACED_PAIR.findall(text))
    for word in _WORD.findall(text.casefold()):
        if _EXACT_TERM.search(word):
            terms.add(word)
        elif len(word) >= MIN_WORD_CHARS:
            terms.add(word[:STEM_CHARS])
    return terms
