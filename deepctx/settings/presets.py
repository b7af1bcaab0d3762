"""Presets: named sets of default values. Every other source overrides them."""

import re
from typing import NamedTuple

from deepctx.settings.fields import Layer, SourcedValue


class PresetRule(NamedTuple):
    """Values that apply if both regular expressions match. Of two rules that set a field, the first wins."""

    values: dict[str, object]
    provider: str = ".*"
    model: str = ".*"
    requires_auth_token: bool = False  # the key must be an Anthropic bearer token


_THRESHOLD_ONLY = PresetRule({"compaction.atPriceStep": False, "contextPruning.mode": "off"})

PRESETS: dict[str, list[PresetRule]] = {
    "default": [],
    "copilot": [PresetRule({"compaction.keep": "new"}), _THRESHOLD_ONLY],
    "deepcode": [
        PresetRule({"contextWindow": 1024**2}, provider="deepseek", model=""),
        PresetRule(
            {"contextWindow": 1024**2},
            provider="deepseek|openrouter|openai-compatible",
            model="(.*/)?deepseek-(v4|flash).*",
        ),
        PresetRule(
            {
                "compaction.ratio": 0.5,
                "compaction.background": False,
                "compaction.keep": "third",
                "compaction.asTranscript": True,
                "unknownModelWindow": 256 * 1024,
            }
        ),
        _THRESHOLD_ONLY,
    ],
    "openclaw": [
        PresetRule({"heartbeat.every": 3600.0}, provider="anthropic", requires_auth_token=True),
        PresetRule(
            {"contextPruning.mode": "cache-ttl", "contextPruning.ttl": 3600.0, "heartbeat.every": 1800.0},
            provider="anthropic",
        ),
        _THRESHOLD_ONLY,
    ],
}


def build_preset_layer(name: str, provider: str, model: str, is_auth_token: bool) -> Layer:
    """Return the values that the preset `name` sets for this provider and model."""
    layer: Layer = {}
    for rule in PRESETS[name]:
        if rule.requires_auth_token and not is_auth_token:
            continue
        if re.fullmatch(rule.provider, provider) and re.fullmatch(rule.model, model.lower()):
            for field, value in rule.values.items():
                layer.setdefault(field, SourcedValue(value, f"preset {name}"))
    return layer
