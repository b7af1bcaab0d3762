"""Model names as people write them in agent definitions."""

import pytest

from deepctx.providers.model_aliases import find_model

MODEL_IDS = [
    "claude-sonnet-4-5-20250929",
    "claude-sonnet-5-6",
    "claude-sonnet-5-6:thinking",
    "claude-haiku-4-5-20251001",
    "gpt-6",
    "gpt-6-mini",
    "gpt-6.2",
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sonnet", "claude-sonnet-5-6"),
        ("sonnet[1m]", "claude-sonnet-5-6"),
        ("Haiku", "claude-haiku-4-5-20251001"),
        ("Claude Sonnet 4.5", "claude-sonnet-4-5-20250929"),
        ("GPT-6 (copilot)", "gpt-6"),
        ("GPT-6 mini", "gpt-6-mini"),
        ("gpt-5", None),
        ("opus", None),
        ("6", None),
    ],
)
def test_an_alias_finds_the_newest_plain_model(name, expected):
    assert find_model(name, MODEL_IDS) == expected
