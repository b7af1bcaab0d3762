"""Ranked search for all words of a query. Words match as substrings, so scripts without spaces need no segmenter."""

import heapq
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from deepctx.util.text import truncate_line

MAX_WORD_COUNT = 32
MAX_SNIPPET_COUNT = 3
MAX_SNIPPET_CHARS = 200

_WORD_SEPARATORS = re.compile(r"[\s、。\uff0c]+")
_ENCLOSING_PUNCTUATION = "\"'`,;?“”‘’「」"
_MAX_EXAMINED_OCCURRENCES = 16  # in one text
_NEARBY_CHARS = 80
_TYPICAL_TEXT_CHARS = 1000


class Snippet(NamedTuple):
    """Part of a line, and its character offset in the text."""

    offset: int
    text: str


class WordMatch[Key](NamedTuple):
    """A text that holds every word."""

    key: Key
    char_count: int
    snippets: tuple[Snippet, ...]


class WordSearchResult[Key](NamedTuple):
    """The best matches in order, the number of all matches, and the words that no text holds."""

    matches: list[WordMatch[Key]]
    match_count: int
    missing_words: list[str]


class _Score(NamedTuple):
    """Compared field by field."""

    has_phrase: bool
    nearby_word_count: int
    whole_word_count: int
    density: float


class _Candidate[Key](NamedTuple):
    score: _Score
    sequence_number: int  # the later text wins a tie
    key: Key
    text: str
    match_index: int  # in the folded text


def split_query(query: str) -> list[str]:
    """Return the distinct words of `query`, folded and without the quotes or commas around them."""
    words = [word.strip(_ENCLOSING_PUNCTUATION) or word for word in _WORD_SEPARATORS.split(_fold_text(query))]
    return list(dict.fromkeys(filter(None, words)))[:MAX_WORD_COUNT]


def search_words[Key](texts: Iterable[tuple[Key, str]], words: list[str], limit: int) -> WordSearchResult[Key]:
    """Rank the `texts` that hold all `words`, which come from `split_query`. At most `limit` texts stay in memory."""
    missing_words = words
    match_count = 0
    whole_word_patterns = [re.compile(rf"(?<!\w){re.escape(word)}(?!\w)") for word in words]
    best: list[_Candidate[Key]] = []
    for key, text in texts:
        folded = _fold_text(text)
        missing_words = [word for word in missing_words if word not in folded]
        if not all(word in folded for word in words):
            continue
        match_count += 1
        score, match_index = _score_text(folded, words, whole_word_patterns)
        heapq.heappush(best, _Candidate(score, match_count, key, text, match_index))
        if len(best) > limit:
            heapq.heappop(best)
    matches = [
        WordMatch(candidate.key, len(candidate.text), _build_snippets(candidate.text, candidate.match_index, words))
        for candidate in sorted(best, reverse=True)
    ]
    return WordSearchResult(matches, match_count, missing_words)


def _fold_text(text: str) -> str:
    # Folding "İ" leaves a combining dot, which would keep "istanbul" from matching.
    return unicodedata.normalize("NFC", text).casefold().replace("\u0307", "")


def _score_text(folded: str, words: list[str], patterns: list[re.Pattern[str]]) -> tuple[_Score, int]:
    """Return the score of the best occurrence of the text's rarest word, and its index."""
    counts = {word: folded.count(word) for word in words}
    phrase_index = folded.find(" ".join(words))
    indices = list(islice(_find_all(folded, min(words, key=counts.__getitem__)), _MAX_EXAMINED_OCCURRENCES))
    if phrase_index >= 0:
        indices.insert(0, phrase_index)
    match_index = max(indices, key=lambda index: _count_words(_get_nearby_text(folded, index), words))
    nearby_text = _get_nearby_text(folded, match_index)
    # BM25's term weight: repetitions saturate, and a long text needs more of them.
    saturation = 0.3 + len(folded) / _TYPICAL_TEXT_CHARS
    score = _Score(
        has_phrase=phrase_index >= 0,
        nearby_word_count=_count_words(nearby_text, words),
        whole_word_count=sum(1 for pattern in patterns if pattern.search(nearby_text)),
        density=sum(count / (count + saturation) for count in counts.values()),
    )
    return score, match_index


def _find_all(text: str, word: str) -> Iterator[int]:
    index = text.find(word)
    while index >= 0:
        yield index
        index = text.find(word, index + len(word))


def _count_words(text: str, words: list[str]) -> int:
    return sum(1 for word in words if word in text)


def _find_snippet_start(text: str, index: int) -> int:
    start = max(0, index - _NEARBY_CHARS)
    return max(start, text.rfind("\n", start, index) + 1)


def _get_nearby_text(text: str, index: int) -> str:
    start = _find_snippet_start(text, index)
    return text[start : start + MAX_SNIPPET_CHARS].partition("\n")[0]


def _build_snippets(text: str, match_index: int, words: list[str]) -> tuple[Snippet, ...]:
    """Show the line at `match_index`, and then lines for the words that it lacks."""
    folded = _fold_text(text)
    snippets: list[Snippet] = []
    while len(snippets) < MAX_SNIPPET_COUNT:
        index = _unfold_index(text, folded, match_index)
        line = truncate_line(_get_nearby_text(text, index), MAX_SNIPPET_CHARS)
        snippets.append(Snippet(_find_snippet_start(text, index), line))
        nearby_text = _get_nearby_text(folded, match_index)
        words = [word for word in words if word not in nearby_text and not folded.startswith(word, match_index)]
        if not words:
            break
        match_index = folded.find(words[0])
    return tuple(sorted(snippets))


def _unfold_index(text: str, folded: str, folded_index: int) -> int:
    if len(text) == len(folded):
        return folded_index
    return bisect_left(range(len(text)), folded_index, key=lambda end: len(_fold_text(text[:end])))
