"""Matching text that the model quoted with other quote characters, another Unicode form or other indentation.

All text here has LF line endings.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, islice
lazy import difflib

from msgspec import Struct

from deepctx.workspace.replacement import find_matches

MAX_SEARCH_CHARS = 50_000  # comparing the old and the new text is quadratic at worst
MAX_LISTED_LOCATIONS = 8
_STRAIGHT_QUOTES = str.maketrans("‘’‚‛“”„‟", "''''\"\"\"\"")
_INDENTATION = re.compile(r"^[ \t]+", re.MULTILINE)
_TOKEN = re.compile(r"\w+|\s+|.")
_TAB_WIDTHS = (4, 2, 8)

type _Reindenter = Callable[[str], str]


class AdaptedEdit(Struct, frozen=True):
    """An edit, rewritten in the file's own characters and indentation."""

    old_text: str
    new_text: str
    difference: str  # what the model's quotation had wrong


def find_similar_lines(text: str, search: str) -> list[int]:
    """Return the first line numbers at which `search` starts, whatever its quotes, Unicode form and indentation."""
    folded_text = _INDENTATION.sub("", fold_text(text))
    folded_search = _INDENTATION.sub("", fold_text(search))
    if not folded_search.strip():
        return []
    spans = islice(find_matches(folded_text, folded_search), MAX_LISTED_LOCATIONS)
    return [folded_text.count("\n", 0, span.start) + 1 for span in spans]


def adapt_edit(text: str, old_text: str, new_text: str) -> AdaptedEdit | None:
    """Adapt an edit whose `old_text` is not in `text`. Return None unless exactly one location can be meant."""
    line_numbers = find_similar_lines(text, old_text)
    if len(line_numbers) != 1 or len(old_text) > MAX_SEARCH_CHARS:
        return None
    start_index = line_numbers[0] - 1
    stop_index = start_index + old_text.count("\n") + 1
    lines = text.split("\n", stop_index)[start_index:stop_index]
    region = "\n".join(lines)

    differences = []
    if fold_text(old_text) not in fold_text(region):
        reindented = reindent_edit(lines, old_text, new_text)
        if reindented is None:
            return None
        old_text = reindented.old_text
        new_text = reindented.new_text
        differences.append(reindented.difference)
    actual_text = _find_unfolded(region, old_text)
    if actual_text is None:
        return None
    if actual_text != old_text:
        has_same_quotes = unicodedata.normalize("NFD", actual_text) == unicodedata.normalize("NFD", old_text)
        differences.append("Unicode form" if has_same_quotes else "quote characters")
        new_text = _restore_characters(actual_text, old_text, new_text)
    return AdaptedEdit(actual_text, new_text, " and ".join(differences))


def fold_text(text: str) -> str:
    """Decompose and straighten quotes. The result's length is the sum of the lengths for each character."""
    return text if text.isascii() else unicodedata.normalize("NFD", text).translate(_STRAIGHT_QUOTES)


def _compute_folded_offsets(text: str) -> list[int]:
    """Return the index in `fold_text(text)` for each index in `text`, including its end."""
    return list(accumulate((len(fold_text(character)) for character in text), initial=0))


def _find_unfolded(region: str, search: str) -> str | None:
    """Return the part of `region` that folds like `search`, unless that would split a character from its accent."""
    if search in region:
        return search
    folded_region = fold_text(region)
    start = folded_region.find(fold_text(search))
    end = start + len(fold_text(search))
    offsets = _compute_folded_offsets(region)
    if start not in offsets or end not in offsets or any(map(unicodedata.combining, folded_region[end : end + 1])):
        return None
    return region[offsets.index(start) : offsets.index(end)]


def _restore_characters(actual_text: str, old_text: str, new_text: str) -> str:
    """Return `new_text` with the characters of `actual_text` wherever it repeats `old_text`."""
    old_tokens = _TOKEN.findall(old_text)
    new_tokens = _TOKEN.findall(new_text)
    token_offsets = list(accumulate((len(fold_text(token)) for token in old_tokens), initial=0))
    actual_offsets = _compute_folded_offsets(actual_text)
    pieces = []
    matcher = difflib.SequenceMatcher(None, old_tokens, new_tokens)
    for tag, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        piece = "".join(new_tokens[new_start:new_stop])
        if tag == "equal":
            start = bisect_left(actual_offsets, token_offsets[old_start])
            stop = bisect_left(actual_offsets, token_offsets[old_stop])
            if fold_text(actual_text[start:stop]) == fold_text(piece):
                piece = actual_text[start:stop]
        pieces.append(piece)
    return "".join(pieces)


def reindent_edit(lines: list[str], old_text: str, new_text: str) -> AdaptedEdit | None:
    """Apply to both texts the one change of indentation that makes each line of `old_text` start like its `lines`."""
    pairs = list(zip(old_text.split("\n"), lines, strict=True))
    code_pairs = [(old_line, line) for old_line, line in pairs if old_line.strip()]
    first_old_line, first_line = code_pairs[0]
    for reindent in _iter_reindenters(_get_indentation(first_old_line), _get_indentation(first_line)):
        try:
            if all(_starts_alike(line, reindent(old_line)) for old_line, line in code_pairs):
                old_lines = _reindent_lines(old_text, reindent)
                # The blank lines inside the match may have trailing whitespace in the file.
                for index in range(1, len(lines) - 1):
                    if not lines[index].strip():
                        old_lines[index] = lines[index]
                return AdaptedEdit("\n".join(old_lines), "\n".join(_reindent_lines(new_text, reindent)), "indentation")
        except ValueError:
            continue
    return None


def _iter_reindenters(old_indentation: str, indentation: str) -> Iterator[_Reindenter]:
    """Yield the uniform changes that could apply: a shift, then the conversions between tabs and spaces."""
    if indentation.endswith(old_indentation):
        yield partial(_shift_line, removed="", added=indentation.removesuffix(old_indentation))
    elif old_indentation.endswith(indentation):
        yield partial(_shift_line, removed=old_indentation.removesuffix(indentation), added="")
    for width in _TAB_WIDTHS:
        yield partial(_convert_indentation, old_unit=" " * width, new_unit="\t")
        yield partial(_convert_indentation, old_unit="\t", new_unit=" " * width)


def _reindent_lines(text: str, reindent: _Reindenter) -> list[str]:
    """Blank lines stay, except a last one with whitespace, which is the indentation of the line that follows."""
    *lines, last_line = text.split("\n")
    reindented = [reindent(line) if line.strip() else line for line in lines]
    return [*reindented, reindent(last_line) if last_line else ""]


def _shift_line(line: str, removed: str, added: str) -> str:
    if not line.startswith(removed):
        raise ValueError("The line has less indentation than is to be removed.")
    return added + line.removeprefix(removed)


def _convert_indentation(line: str, old_unit: str, new_unit: str) -> str:
    indentation = _get_indentation(line)
    return indentation.replace(old_unit, new_unit) + line.removeprefix(indentation)


def _starts_alike(line: str, prefix: str) -> bool:
    return fold_text(line).startswith(fold_text(prefix))


def _get_indentation(line: str) -> str:
    return line.removesuffix(line.lstrip(" \t"))
