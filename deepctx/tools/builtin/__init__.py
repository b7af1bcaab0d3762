"""The built-in tools. Each module exports its `Tool` subclasses, and `catalog.create_builtin_tools` lists them.

- Files: `read`, `write`, `edit`, `apply_patch`, and `search`, which has `grep` and `glob`.
- Commands and the web: `bash`, `fetch`.
- The conversation: `plan`, `ask`, `skill`, and `recall`, whose output `recall_results` builds.
- Sub-agents: `task`. The agent adds it, since it needs a function that runs one.
"""
