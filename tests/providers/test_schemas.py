"""No tool's schema can make every request fail."""

import pytest

from deepctx.providers.formats.schemas import normalize_schema
from deepctx.session.entries import ToolSpec
from tests.support.server import Reply

NUMBER = {"type": "number"}


def create_tool(name, property_schema):
    return ToolSpec(name, "Does it.", {"type": "object", "properties": {"value": property_schema}}, server="mcp")


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "array", "items": [NUMBER]}, {"type": "array", "prefixItems": [NUMBER], "items": {}}),
        ({"items": [NUMBER], "additionalItems": False}, {"prefixItems": [NUMBER], "maxItems": 1}),
        ({"items": [NUMBER], "additionalItems": NUMBER}, {"prefixItems": [NUMBER], "items": NUMBER}),
        ({"anyOf": [{"items": {"items": [NUMBER]}}]}, {"anyOf": [{"items": {"prefixItems": [NUMBER]}}]}),
        ({"minimum": 0, "exclusiveMinimum": True, "exclusiveMaximum": False}, {"exclusiveMinimum": 0}),
        ({"type": "string", "required": True}, {"type": "string"}),
        ({"properties": {"items": NUMBER, "required": NUMBER}}, {"properties": {"items": NUMBER, "required": NUMBER}}),
        ({"default": {"items": [1, 2]}}, {"default": {"items": [1, 2]}}),
    ],
)
def test_older_drafts_are_converted_at_any_depth(schema, expected):
    normalized = normalize_schema({"properties": {"value": schema}, "$defs": {"shared": schema}})
    assert normalized["properties"]["value"] == normalized["$defs"]["shared"] == expected


async def test_a_draft_7_tuple_is_accepted_at_the_first_attempt(server, conversation):
    conversation.tools += (create_tool("move", {"type": "array", "items": [NUMBER, NUMBER]}),)
    await conversation.send_message("Hello")
    assert (server.requests[0].tools, server.rejections) == (["read", "move"], [])


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-compatible"])
async def test_each_invalid_schema_is_sent_as_text_and_the_others_are_kept(server, start_conversation, provider):
    conversation = start_conversation(provider)
    invalid_tools = [create_tool(f"invalid_{index}", {"type": "int"}) for index in range(8)]
    conversation.tools += (*invalid_tools, create_tool("valid", NUMBER))
    await conversation.send_message("Hello")
    await conversation.send_message("Again")
    request = server.requests[-1]
    assert len(request.tools) == 10
    assert request.raw.count(b"Arguments, as JSON Schema") == len(conversation.retries) == 8
    assert conversation.retries[0].reason.endswith("(now sending the schema of invalid_0 as text)")


@pytest.mark.parametrize(
    "message",
    [
        "Invalid schema for function 'odd': 'x' is not permitted.",
        "GenerateContentRequest.tools[0].function_declarations[1].parameters: unsupported",
    ],
)
async def test_a_tool_that_is_rejected_in_any_form_is_omitted(server, start_conversation, message):
    server.script = lambda request: Reply(message, status=400) if "odd" in request.tools else None
    conversation = start_conversation()
    conversation.tools += (create_tool("odd", NUMBER), create_tool("valid", NUMBER))
    await conversation.send_message("Hello")
    assert server.requests[-1].tools == ["read", "valid"]
    assert conversation.retries[-1].reason.endswith("(now sending no tool odd)")


async def test_an_error_that_names_no_tool_degrades_only_mcp_tools(server, start_conversation):
    server.queue_replies(Reply("JSON schema conversion failed", status=500))
    conversation = start_conversation("llamacpp")
    conversation.tools += (create_tool("odd", NUMBER),)
    await conversation.send_message("Hello")
    properties = [tool["function"]["parameters"]["properties"] for tool in server.requests[-1].body["tools"]]
    assert [list(names) for names in properties] == [["path"], []]
