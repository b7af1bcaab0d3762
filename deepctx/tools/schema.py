"""Minimal JSON Schemas for tool arguments.

The schemas that msgspec generates contain titles and references, which cost tokens and which some providers reject.
"""

from functools import cache
from typing import Any

from msgspec import inspect

_JSON_TYPE_NAMES: frozendict[type[inspect.Type], str] = frozendict(
    {
        inspect.StrType: "string",
        inspect.IntType: "integer",
        inspect.FloatType: "number",
        inspect.BoolType: "boolean",
        inspect.DictType: "object",
    }
)


@cache
def build_json_schema(arguments_type: type) -> dict[str, Any]:
    """Return the schema of a Struct type. The result is cached, so callers must not modify it."""
    return _convert_type(inspect.type_info(arguments_type))


def summarize_schema(schema: dict[str, Any]) -> str:
    """Return a one-line form for error messages, such as `items [text, status (optional) active|done|pending]`."""
    if "items" in schema:
        return f"[{summarize_schema(schema['items'])}]"
    if "enum" in schema:
        return "|".join(schema["enum"])
    fields = []
    for name, field_schema in schema.get("properties", {}).items():
        label = name if name in schema.get("required", ()) else f"{name} (optional)"
        fields.append(f"{label} {summarize_schema(field_schema)}".strip())
    return ", ".join(fields)


def _convert_type(type_info: inspect.Type) -> dict[str, Any]:
    match type_info:
        case inspect.Metadata():
            return _convert_type(type_info.type) | (type_info.extra_json_schema or {})
        case inspect.StructType():
            properties = {field.name: _convert_type(field.type) for field in type_info.fields}
            schema: dict[str, Any] = {"type": "object", "properties": properties}
            required = [field.name for field in type_info.fields if field.required]
            if required:
                schema["required"] = required
            return schema
        case inspect.ListType():
            return {"type": "array", "items": _convert_type(type_info.item_type)}
        case inspect.LiteralType():
            return {"type": "string", "enum": list(type_info.values)}
        case inspect.UnionType():
            # The other members are accepted, but not advertised.
            return _convert_type(type_info.types[0])
    return {"type": _JSON_TYPE_NAMES[type(type_info)]}
