"""Translates the tool names in agent definition files, as Claude Code and Copilot write them, to deepctx's."""

import re

EDIT_TOOLS = ("edit", "apply_patch")
SEARCH_TOOLS = ("grep", "glob")
MCP_PREFIX = "mcp__"

# The keys are lower case, without "-" and "_". An empty value is a tool that no sub-agent gets.
_TOOLS_BY_ALIASES: frozendict[str, tuple[str, ...]] = frozendict(
    {
        "read readfile view notebookread": ("read",),
        "ls listdirectory": ("read", "glob"),
        "grep textsearch usages": ("grep",),
        "glob filesearch": ("glob",),
        "search codebase": ("read", *SEARCH_TOOLS),
        "write create createfile new": ("write",),
        "edit multiedit notebookedit applypatch strreplace": EDIT_TOOLS,
        "editfiles": ("write", *EDIT_TOOLS),
        "bash shell execute powershell terminal runcommands runinterminal runtasks runtests": ("bash",),
        "fetch webfetch web": ("fetch",),
        "plan todo todos todowrite": ("plan",),
        "recall": ("recall",),
        "skill": ("skill",),
        "task agent customagent runsubagent ask askuserquestion": (),
    }
)
_TOOLS_BY_ALIAS = frozendict(
    {alias: tools for aliases, tools in _TOOLS_BY_ALIASES.items() for alias in aliases.split()}
)
_COPILOT_TOOL_SETS = frozenset({"read", "edit", "search", "execute", "web", "agent", "vscode", "runcommands"})


def translate_tool_name(name: str, *, is_copilot: bool) -> tuple[str, ...] | None:
    """Return the glob patterns of the deepctx tools that `name` stands for, or None if it has no equivalent."""
    if name == "*":
        return ("*",)
    if name.startswith(MCP_PREFIX):
        server, _, tool = name.removeprefix(MCP_PREFIX).partition("__")
        return (_build_mcp_pattern(server, tool),)
    group, separator, member = name.rpartition("/")
    if separator and group.lower() not in _COPILOT_TOOL_SETS:
        return (_build_mcp_pattern(group, member),)
    alias = re.sub("[-_]", "", group if member == "*" else member).lower()
    if is_copilot and alias == "edit":  # Copilot's `edit` also creates files
        alias = "editfiles"
    return _TOOLS_BY_ALIAS.get(alias)


def _build_mcp_pattern(server: str, tool: str) -> str:
    return re.sub(r"[^\w*-]", "_", f"{MCP_PREFIX}{server}__{tool or '*'}")
