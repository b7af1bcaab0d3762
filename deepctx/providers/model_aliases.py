"""Resolves model names as people write them, such as `sonnet` or `GPT-6 (copilot)`, to a provider's ids."""

import re
from collections.abc import Iterable

_MODEL_ID = re.compile(r"(?=.*[-\d/:])[^\s()\[\]]+")
_QUALIFIER = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")  # "(copilot)", "[1m]"
_MAX_VERSION_DIGITS = 2  # a longer number is a date


def is_model_id(name: str) -> bool:
    """Return whether `name` could be sent to an API as it is, unlike a bare family name or a display name."""
    return _MODEL_ID.fullmatch(name) is not None


def find_model(name: str, model_ids: Iterable[str]) -> str | None:
    """Return the id that equals `name`, or else the best one that has all of its words.

    The best has the fewest other words, then the highest version. If `name` has a version, it must be equal.
    """
    words, version = _split_name(_QUALIFIER.sub("", name))
    ranks = {}
    for model_id in model_ids:
        if model_id.lower() == name.lower():
            return model_id
        id_words, id_version = _split_name(model_id)
        if words and words <= id_words and version in ((), id_version):
            ranks[model_id] = (-len(id_words), id_version)
    return max(ranks, key=ranks.__getitem__, default=None)


def _split_name(name: str) -> tuple[set[str], tuple[int, ...]]:
    """Return the words and the version numbers of `name`."""
    numbers = re.findall("[0-9]+", name)
    version = tuple(int(number) for number in numbers if len(number) <= _MAX_VERSION_DIGITS)
    return set(re.findall("[a-z]+", name.lower())), version
