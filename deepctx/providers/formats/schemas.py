"""Tool parameter schemas in the subset of JSON Schema 2020-12 that every provider accepts.

MCP servers publish schemas in any draft, and a provider rejects the whole request for one schema that it cannot read.
"""

from typing import Any

from msgspec.structs import replace

from deepctx.providers.json_values import JsonObject, encode_json, get_objects
from deepctx.session.entries import ToolSpec

MAX_SCHEMA_DEPTH = 64  # anything nested deeper accepts any value

_COMBINATORS = ("anyOf", "oneOf", "allOf")
_REJECTED_ROOT_KEYWORDS = (*_COMBINATORS, "not", "enum")
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_SCHEMA_KEYWORDS = (
    *_COMBINATORS,
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("not", "if", "then", "else"),
)
_BOUNDS = frozendict(exclusiveMinimum="minimum", exclusiveMaximum="maximum")


def normalize_schema(schema: JsonObject) -> JsonObject:
    """Return `schema` as a plain object schema. The properties of top-level alternatives are merged into it."""
    schema = _upgrade_schema(schema, depth=0)
    branches = [branch for keyword in _COMBINATORS for branch in get_objects(schema, keyword)]
    properties: JsonObject = {}
    for source in (*branches, schema):
        if isinstance(source.get("properties"), dict):
            properties |= source["properties"]
    root = {keyword: value for keyword, value in schema.items() if keyword not in _REJECTED_ROOT_KEYWORDS}
    return root | {"type": "object", "properties": properties}


def move_schema_to_description(tool: ToolSpec) -> ToolSpec:
    """Return `tool` with a schema that accepts any object. The model reads the real one as text."""
    description = f"{tool.description}\nArguments, as JSON Schema: {encode_json(tool.parameters).decode()}"
    return replace(tool, description=description, parameters={"additionalProperties": True})


def _upgrade_schema(value: Any, depth: int) -> Any:
    """Convert a schema, or a list of schemas, from an older draft. Data such as `default` is left as it is."""
    if depth > MAX_SCHEMA_DEPTH:
        return {}
    if isinstance(value, list):
        return [_upgrade_schema(element, depth + 1) for element in value]
    if not isinstance(value, dict):
        return value
    schema = {}
    for keyword, child in value.items():
        if keyword in _SCHEMA_MAP_KEYWORDS and isinstance(child, dict):
            schema[keyword] = {name: _upgrade_schema(subschema, depth + 1) for name, subschema in child.items()}
        elif keyword in _SCHEMA_KEYWORDS:
            schema[keyword] = _upgrade_schema(child, depth + 1)
        elif keyword != "$schema":
            schema[keyword] = child
    _upgrade_array_keywords(schema)
    _upgrade_boolean_keywords(schema)
    return schema


def _upgrade_array_keywords(schema: JsonObject) -> None:
    additional_items = schema.pop("additionalItems", None)
    if isinstance(schema.get("items"), list):  # a tuple, up to draft 2019-09
        if tuple_items := schema.pop("items"):
            schema["prefixItems"] = tuple_items
        if isinstance(additional_items, dict):
            schema["items"] = additional_items
        elif additional_items is False:
            schema["maxItems"] = len(tuple_items)
    if schema.get("type") == "array":
        schema.setdefault("items", {})  # OpenAI and Gemini require the keyword


def _upgrade_boolean_keywords(schema: JsonObject) -> None:
    for exclusive_keyword, inclusive_keyword in _BOUNDS.items():
        if isinstance(schema.get(exclusive_keyword), bool):  # draft 4
            is_exclusive = schema.pop(exclusive_keyword)
            if is_exclusive and inclusive_keyword in schema:
                schema[exclusive_keyword] = schema.pop(inclusive_keyword)
    if not isinstance(schema.get("required", []), list):  # draft 3 has a flag on the property
        del schema["required"]
