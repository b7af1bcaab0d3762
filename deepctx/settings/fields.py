"""The settable fields, and parsing them from a file, the environment or flags into layers."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
lazy from difflib import get_close_matches

from deepctx.settings import validators
from deepctx.settings.schema import Effort, Mode, PresetName, ProviderName, PruningMode, ThemeName
from deepctx.util.errors import SettingsError
from deepctx.util.text import truncate_line

FIELDS = frozendict(
    {
        "provider": validators.create_choice_validator(ProviderName),
        "model": validators.NAME,
        "baseUrl": validators.URL,
        "thinkingEnabled": validators.BOOLEAN,
        "reasoningEffort": validators.create_choice_validator(Effort),
        "summaryModel": validators.NAME,
        "preset": validators.create_choice_validator(PresetName),
        "contextWindow": validators.TOKENS,
        "autoCompactWindow": validators.THRESHOLD,
        "largeOutputThresholdBytes": validators.BYTES,
        "contextPruning.mode": validators.create_choice_validator(PruningMode),
        "contextPruning.ttl": validators.DURATION,
        "contextPruning.keepLastAssistants": validators.COUNT,
        "contextPruning.softTrimRatio": validators.RATIO,
        "contextPruning.hardClearRatio": validators.RATIO,
        "contextPruning.minPrunableToolChars": validators.COUNT,
        "contextPruning.softTrim.maxChars": validators.COUNT,
        "contextPruning.softTrim.headChars": validators.COUNT,
        "contextPruning.softTrim.tailChars": validators.COUNT,
        "contextPruning.hardClear.enabled": validators.BOOLEAN,
        "contextPruning.hardClear.placeholder": validators.NAME,
        "contextPruning.tools.allow": validators.NAMES,
        "contextPruning.tools.deny": validators.NAMES,
        "heartbeat.every": validators.INTERVAL,
        "permissions.allow": validators.NAMES,
        "permissions.deny": validators.NAMES,
        "permissions.defaultMode": validators.create_choice_validator(Mode),
        "theme": validators.create_choice_validator(ThemeName),
    }
)
# Fields that only a flag or a variable can set.
RUNTIME_FIELDS = frozendict(offline=validators.BOOLEAN, allowAll=validators.BOOLEAN)
ALL_FIELDS = FIELDS | RUNTIME_FIELDS
# Fields whose value is valid only for the provider that it was written for.
PROVIDER_SPECIFIC_FIELDS = ("model", "baseUrl", "summaryModel")
# Of several variables for a field, the first that is set wins.
ENVIRONMENT_VARIABLES: Mapping[str, tuple[str, ...]] = frozendict(
    provider=("DEEPCTX_PROVIDER",),
    model=("DEEPCTX_MODEL",),
    baseUrl=("DEEPCTX_BASE_URL",),
    preset=("DEEPCTX_PRESET",),
    contextWindow=("DEEPCTX_CONTEXT_WINDOW", "CONTEXT_WINDOW"),
    autoCompactWindow=("DEEPCTX_AUTO_COMPACT_WINDOW", "AUTO_COMPACT_WINDOW"),
    largeOutputThresholdBytes=("DEEPCTX_LARGE_OUTPUT_THRESHOLD_BYTES", "COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES"),
    offline=("DEEPCTX_OFFLINE",),
)
MAX_WARNINGS = 20

_FLAG_NAMES = frozendict(
    {
        "provider": "--provider",
        "model": "--model",
        "reasoningEffort": "--effort",
        "preset": "--preset",
        "permissions.allow": "--allow-tool",
        "permissions.deny": "--deny-tool",
        "permissions.defaultMode": "--mode",
        "allowAll": "--allow-all",
    }
)
_SEPARATE_SECTIONS = ("mcpServers", "servers", "hooks")
# OpenClaw nests these sections under a prefix, and its files are read unchanged.
_OPENCLAW_SECTIONS = ("contextPruning", "heartbeat")
_OPENCLAW_PREFIX = "agents.defaults."


class SourcedValue(NamedTuple):
    """A validated value, and the flag, variable, file or preset that set it."""

    value: Any
    source: str


type Layer = dict[str, SourcedValue]  # the values of one source, by dotted field name


def parse_flags(flags: Mapping[str, object], source: str = "") -> Layer:
    """Validate values given by field name. Each one's source is its flag, unless `source` names another."""
    layer: Layer = {}
    for field, value in flags.items():
        if isinstance(value, Mapping):
            layer |= parse_flags({f"{field}.{name}": item for name, item in value.items()})
        elif value not in (None, "", [], ()):
            flag = _FLAG_NAMES.get(field, field)
            location = field if source else flag
            layer[field] = SourcedValue(ALL_FIELDS[field].validate(value, location), source or flag)
    return layer


def parse_environment() -> Layer:
    """Validate the fields that environment variables set."""
    layer: Layer = {}
    for field, variables in ENVIRONMENT_VARIABLES.items():
        if variable := find_set_variable(variables):
            layer[field] = SourcedValue(ALL_FIELDS[field].validate(os.environ[variable], variable), variable)
    return layer


def find_set_variable(variables: Iterable[str]) -> str | None:
    """Return the first of the environment `variables` that is not blank."""
    return next((name for name in variables if os.environ.get(name, "").strip()), None)


def parse_fields(document: Mapping[str, object], source: str, warnings: list[str]) -> Layer:
    """Validate the fields of a settings file, except the sections that have parsers of their own."""
    top_level: Layer = {}
    openclaw: Layer = {}

    def visit_section(section: object, prefix: str) -> None:
        for name, value in extract_known_fields(section, _list_child_names(prefix), source, prefix, warnings).items():
            dotted_name = prefix + name
            field = dotted_name.removeprefix(_OPENCLAW_PREFIX)
            if field not in FIELDS and field not in _SEPARATE_SECTIONS:
                visit_section(value, f"{dotted_name}.")
            elif field in FIELDS and value != "":
                layer = top_level if field == dotted_name else openclaw
                layer[field] = SourcedValue(FIELDS[field].validate(value, f"{source}: {dotted_name}"), source)

    visit_section(document, "")
    return merge_layers([top_level, openclaw])


def extract_known_fields(
    section: object, known_names: list[str], source: str, prefix: str, warnings: list[str]
) -> dict[str, object]:
    """Return the non-null members of an object under their canonical names, and warn of all other spellings."""
    if not isinstance(section, dict):
        expected = ", ".join(known_names)
        raise SettingsError(f"{source}: {prefix.rstrip('.')} must be an object with the fields {expected}.")
    canonical_names = {name.lower(): name for name in known_names}
    fields: dict[str, object] = {}
    for key, value in section.items():
        name = canonical_names.get(key.strip().lower())
        if name in fields:
            raise SettingsError(f"{source}: {prefix}{name} is given twice.")
        if name and value is not None:
            fields[name] = value
        if key in (name, "$schema") or len(warnings) >= MAX_WARNINGS:
            continue
        if name:
            warnings.append(f"{source}: {truncate_line(prefix + key, 80)} is read as {prefix}{name}.")
        else:
            warnings.append(f"{source}: {_describe_unknown_field(key, known_names, prefix)}")
    return fields


def merge_layers(layers: Iterable[Layer]) -> Layer:
    """Take each field from the first layer that sets it. Deny lists are concatenated instead."""
    merged: Layer = {}
    for layer in layers:
        for field, value in layer.items():
            if field not in merged:
                merged[field] = value
            elif field.endswith(".deny"):
                merged[field] = concatenate_values(merged[field], value)
    return merged


def concatenate_values(first: SourcedValue, second: SourcedValue) -> SourcedValue:
    """Join two lists and their sources, without duplicates."""
    items = dict.fromkeys(first.value + second.value)
    sources = dict.fromkeys((first.source, second.source))
    return SourcedValue(tuple(items), " + ".join(sources))


def _list_child_names(prefix: str) -> list[str]:
    openclaw_fields = [_OPENCLAW_PREFIX + field for field in FIELDS if field.startswith(_OPENCLAW_SECTIONS)]
    dotted_names = (*FIELDS, *_SEPARATE_SECTIONS, *openclaw_fields)
    descendants = [name.removeprefix(prefix) for name in dotted_names if name.startswith(prefix)]
    return list(dict.fromkeys(name.partition(".")[0] for name in descendants))


def _describe_unknown_field(key: str, known_names: list[str], prefix: str) -> str:
    label = truncate_line(prefix + key, 80)
    if key.lower().replace("_", "") == "apikey":
        return f"{label} is ignored. Give a key in DEEPCTX_API_KEY, or on the first-run screen, which stores it safely."
    # A correctly spelled field in the wrong object is the closest match of all.
    candidates = {field.rpartition(".")[2].lower(): field for field in FIELDS if field.endswith(f".{key}")}
    candidates |= {name.lower(): prefix + name for name in known_names}
    closest = get_close_matches(key[:80].lower(), candidates, n=1, cutoff=0)[0]
    return f"unknown field {label} is ignored. The nearest is {candidates[closest]}."
