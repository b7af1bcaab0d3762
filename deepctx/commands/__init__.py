"""Slash commands, written once for the screen and for `-p`.

`registry` lists the commands and runs a typed line. A handler takes the agent and the argument text, and returns a
`result.CommandResult`. `arguments` parses that text, and `crash_report` records unexpected errors. `startup_warnings`
lists what a front end reports at launch, with the built-in `names`. The handlers, by topic:

- The context: `context`, `inspector`, `checkpoints`, `pins`, `usage`.
- Sessions: `sessions`, `session_info`, `history`, `changes`, `handoff`, `importing`, `subagents`.
- The setup: `configuration`, `permissions`, `mcp_servers`, `project`, `jobs`.
"""
