"""Settings: their schema, their sources and how those are merged.

- `schema`: `Settings`, the merged result.
- `load`: `load_settings`, which reads and merges every source.
- `save`: writing the user's choices back.
- `fields`, `validators`, `document`: the settable fields, their value formats, and JSON5.
- `presets`, `project`, `trust`, `mcp_servers`: the sources with rules of their own.
- `hooks`: parsing hooks. `claude_code`: the deny rules and hooks in Claude Code's settings files.
- `credentials`, `vendors`: which API key may be sent to which endpoint.
- `paths`, `storage`: deepctx's directories, and the state that it keeps there.
"""
