"""Model Context Protocol clients: the tools, prompts, resources and instructions of the configured servers.

- `manager`: `McpManager`, which owns the servers and is the `ToolSource` of their tools.
- `server`: `McpServerHandle`, the state and the life cycle of one server.
- `launch_context`: `LaunchContext`, what the servers share.
- `catalog`: `Catalog`, what one server offers.
- `remote_tool`: `McpTool`, the `Tool` that calls a server.
- `tool_search`: `mcp_search` and `mcp_call`, which replace the specs when those are too large.
- `messages`: `expand_prompt` and `load_resources`, which build the parts of a user message.
- `elicitation`: a server's request for input, as questions to the user.
- `browser`: `open_browser`.

Only these import the SDK, which is slow to load: `connection` (`McpConnection`), `stdio_transport`, `http_transport`,
`oauth`, `listing` (reads a `Catalog`) and `content` (converts results).
"""
