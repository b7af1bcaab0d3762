"""Stored sessions: an append-only log of entries, and the files beside it.

- `entries`: the entry types, which docs/session-format.md specifies.
- `session`: `Session`, which appends, reads and forks.
- `index`: `SessionStore`, which lists, finds and deletes sessions.
- `log`, `codec`: `LogFile` and the encoding of its lines.
- `saved_output`: which files of saved output belong to a session.
- `checkpoints`: each summary as a Markdown file.
- `subagents`: finding and opening the sessions of sub-agents.
- `history`, `search`, `export`: a log read as a conversation.
- `lineage`: `Lineage`, the entries of a session and of those that it was handed off from.
- `call_summary`: the one-line subject of a tool call.
- `markers`: the placeholders for content that was removed from the context.
"""
