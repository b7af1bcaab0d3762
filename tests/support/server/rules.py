"""Validation that every provider applies."""

import hashlib
import json
import re
from functools import cache

lazy import jsonschema

KIMI_ALIAS = "coder"  # a Kimi model, served under a name that does not reveal it


class RejectionError(Exception):
    """The error response to an invalid request."""

    def __init__(self, message, status=400, code=None):
        super().__init__(message)
        self.message = message
        self.status = status
        self.code = code


def require(condition, message):
    if not condition:
        raise RejectionError(message)


def compute_signature(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def parse_gpt_version(model):
    match = re.search(r"gpt-(\d+)(?:\.(\d+))?", model)
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def validate_identifier(identifier, max_length=64):
    pattern = rf"^[a-zA-Z0-9_-]{{1,{max_length}}}$"
    require(re.fullmatch(pattern, identifier), f"{identifier!r} does not match '{pattern}'")


def validate_schema(schema, tool_index):
    error = _find_schema_error(json.dumps(schema))
    require(not error, f"tools.{tool_index}.input_schema: JSON schema is invalid: {error}")


@cache
def _find_schema_error(schema_json):
    schema = json.loads(schema_json)
    if schema.get("type") != "object" or {"oneOf", "allOf", "anyOf"} & set(schema):
        return "the top level must be an object without oneOf, allOf or anyOf"
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        return f"it must match draft 2020-12 ({error.message[:100]})"
    return ""


def parse_arguments(text):
    try:
        arguments = json.loads(text)
    except ValueError:
        raise RejectionError("tool call arguments are not valid JSON") from None
    require(isinstance(arguments, dict), "tool call arguments must be an object")
    return arguments


def validate_conversation(request):
    for name in request.tools:
        validate_identifier(name)
    require(len(set(request.tools)) == len(request.tools), "tool names must be unique")
    require(request.messages, "at least one message is required")
    require("\x00" not in request.system + request.text, "the request contains a NUL")
    _validate_call_pairing(request)


def is_kimi(request):
    return "kimi" in request.model.lower() or request.model == KIMI_ALIAS


def _validate_call_id(request, call):
    if is_kimi(request):  # the real template silently takes the tool's name from the id
        require(re.fullmatch(rf"functions\.{call.name}:\d+", call.id), f"{call.id!r} does not name its tool")
    else:
        validate_identifier(call.id, max_length=40)


def _validate_call_pairing(request):
    pending_ids = set()
    used_ids = set()
    for message in request.messages:
        if message.role == "tool":
            require(message.call_id in pending_ids, f"the tool result {message.call_id!r} answers no preceding call")
            pending_ids.remove(message.call_id)
            continue
        require(not pending_ids, f"calls were found without results immediately after: {sorted(pending_ids)}")
        for call in message.calls:
            require(call.id not in used_ids, f"call ids must be unique: {call.id}")
            validate_identifier(call.name)
            _validate_call_id(request, call)
            used_ids.add(call.id)
            pending_ids.add(call.id)
    require(not pending_ids, f"calls were found without results immediately after: {sorted(pending_ids)}")
