"""Cursor motions over the editor's encoded text. Each maps an index to an index.

`TextArea` moves by code point and has its own word boundaries. These motions follow readline, and treat a grapheme
cluster or a folded paste as one unit.
"""

import re

from rich.cells import split_graphemes

from deepctx.tui.prompt.draft import PASTE_PADDING, PASTE_PLACEHOLDER

_MAX_GRAPHEME_CHARS = 32
_WORD = re.compile(rf"{PASTE_PLACEHOLDER.pattern}|\w+")
_SHELL_WORD = re.compile(f"{PASTE_PLACEHOLDER.pattern}|[^\\s\ud800-\udbff]+")


def find_previous_character(text: str, index: int) -> int:
    """Return the start of the grapheme cluster or folded paste that ends at `index`."""
    if index == 0:
        return 0
    if text[index - 1] == PASTE_PADDING:
        return len(text[:index].rstrip(PASTE_PADDING)) - 1
    start = max(index - _MAX_GRAPHEME_CHARS, 0)
    return index - _measure_graphemes(text[start:index])[-1]


def find_next_character(text: str, index: int) -> int:
    """Return the end of the grapheme cluster or folded paste that starts at `index`."""
    if index == len(text):
        return index
    if placeholder := PASTE_PLACEHOLDER.match(text, index):
        return placeholder.end()
    return index + _measure_graphemes(text[index : index + _MAX_GRAPHEME_CHARS])[0]


def find_word_start(text: str, index: int) -> int:
    """Return the start of the last alphanumeric word before `index`."""
    return _find_last_start(_WORD, text, index)


def find_shell_word_start(text: str, index: int) -> int:
    """Return the start of the last whitespace-delimited word before `index`."""
    return _find_last_start(_SHELL_WORD, text, index)


def find_word_end(text: str, index: int) -> int:
    """Return the end of the first alphanumeric word after `index`."""
    word = _WORD.search(text, index)
    return word.end() if word else len(text)


def _find_last_start(pattern: re.Pattern[str], text: str, end: int) -> int:
    return max((word.start() for word in pattern.finditer(text, 0, end)), default=0)


def _measure_graphemes(text: str) -> list[int]:
    """Return the length of each grapheme cluster. Line breaks, tabs and placeholders never join a cluster."""
    lengths = []
    for part in re.findall("[\n\t\ud800-\udfff]|[^\n\t\ud800-\udfff]+", text):
        spans, _ = split_graphemes(part)
        lengths += [end - start for start, end, _ in spans]
    return lengths
