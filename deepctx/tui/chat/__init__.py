"""The chat: a virtualized list of the session's messages, with browsing, search and selection.

- `view`: `ChatView`, the widget that the main screen uses.
- `controller`: `ChatController`, the part of the view that the modes and the mouse handler call.
- `transcript`: `Transcript`, which turns log entries and agent events into items.
- `base_item`: `ChatItem` and the rendering helpers that items share.
- `items`: the items for messages, checkpoints, notices and slash commands.
- `tool_items`: the items for tool calls and `!` commands.
- `subagent_row`: a sub-agent's progress, under its `task` call.
- `command_output`: the last lines of a command's output, and the pages of its saved output.
- `viewport`: `Viewport`, the scroll position and the cache of rendered rows.
- `mode`, `browse`, `search`: the modes in which the chat takes over the keyboard.
- `mouse`, `selection`: clicks, the scrollbar and text selection.
"""
