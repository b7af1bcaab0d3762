"""The names of the built-in commands, for the launch, which must not import the registry and its handlers."""

BUILTIN_NAMES = frozenset({
    "agents", "checkpoints", "clear", "compact", "config", "context", "copy", "cost", "diff", "exit", "export", "fork",
    "handoff", "help", "import", "init", "inspect", "jobs", "mcp", "model", "new", "permissions", "pin", "quit", "redo",
    "resume", "rewind", "search", "session", "settings", "setup", "skills", "theme", "undo", "unpin", "usage",
})  # fmt: skip


def get_custom_command_name(template_name: str) -> str:
    """Return the name that runs a template: `template_name`, with a prefix if a built-in command has that name."""
    if template_name in BUILTIN_NAMES:
        return f"custom:{template_name}"
    return template_name
