"""The schema of the settings in effect, after every source and the preset have been merged."""

from typing import Literal

from msgspec import Struct, field

ProviderName = Literal[
    "deepseek", "anthropic", "openai", "openrouter", "gemini",
    "ollama", "llamacpp", "lmstudio", "vllm", "openai-compatible",
]  # fmt: skip
PresetName = Literal["default", "copilot", "deepcode", "openclaw"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
PruningMode = Literal["auto", "cache-ttl", "off"]
Mode = Literal["ask", "accept-edits", "auto", "plan"]
ThemeName = Literal["dark", "light"]
HookEvent = Literal[
    "SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PreCompact", "PostCompact", "Stop",
]  # fmt: skip


class Section(Struct, frozen=True, kw_only=True, rename="camel"):
    """Base class of the objects in a settings file, whose keys are in camel case."""


class SoftTrim(Section, frozen=True, kw_only=True):
    """How `cache-ttl` pruning shortens a long tool result."""

    max_chars: int = 4000
    head_chars: int = 1500
    tail_chars: int = 1500


class HardClear(Section, frozen=True, kw_only=True):
    """How `cache-ttl` pruning replaces an old tool result."""

    enabled: bool = True
    placeholder: str = "[Old tool result content cleared]"


class Rules(Section, frozen=True, kw_only=True):
    """An allow list and a deny list. The deny list wins."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class Permissions(Rules, frozen=True, kw_only=True):
    """The permission rules, and the mode of a new session."""

    default_mode: Mode = "ask"


class ProjectRules(Section, frozen=True, kw_only=True):
    """The permission rules of one project settings file. Their paths are relative to `directory`."""

    directory: str  # the parent of .deepctx
    source: str  # the settings file, or the .claude directory
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class ContextPruning(Section, frozen=True, kw_only=True):
    """When and how old tool results are shortened."""

    mode: PruningMode = "auto"
    ttl: float = 300.0  # seconds
    keep_last_assistants: int = 3
    soft_trim_ratio: float = 0.3
    hard_clear_ratio: float = 0.5
    min_prunable_tool_chars: int = 50_000
    soft_trim: SoftTrim = SoftTrim()
    hard_clear: HardClear = HardClear()
    tools: Rules = Rules()


class Heartbeat(Section, frozen=True, kw_only=True):
    """Requests that keep the provider's prompt cache from expiring while the session is idle."""

    every: float = 0.0  # seconds; 0 is off


class CompactionStyle(Section, frozen=True, kw_only=True):
    """The compaction parameters that only a preset can set."""

    ratio: float = 0.8
    at_price_step: bool = True
    background: bool = True
    keep: Literal["tail", "new", "third"] = "tail"
    as_transcript: bool = False


class McpOAuth(Section, frozen=True, kw_only=True):
    """A client that the user registered with a server's authorization server. Most servers need none."""

    client_id: str = ""
    client_secret: str = ""
    issuer: str = ""  # the only authorization server that gets `client_secret`
    callback_port: int = 0  # 0: any free port
    scopes: str = ""  # separated by spaces; empty: those that the server suggests


class McpServer(Section, frozen=True, kw_only=True):
    """A stdio or HTTP server, with its variables expanded."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    oauth: McpOAuth = McpOAuth()
    timeout: float = 30.0  # seconds to start
    disabled: bool = False


class Hook(Section, frozen=True, kw_only=True):
    """A command that runs at an event."""

    event: HookEvent
    matcher: str = ""
    condition: str = ""  # a permission rule in Claude Code's syntax, which a tool call must also match
    command: str
    args: tuple[str, ...] | None = None  # if set, `command` is a program, and no shell runs
    timeout: float  # seconds
    is_async: bool = False
    blocks_on_failure: bool = False
    directory: str  # its CLAUDE_PROJECT_DIR


class Settings(Section, frozen=True, kw_only=True):
    """Every setting. docs/settings.md describes those that a user can set."""

    provider: ProviderName | None = None  # None if no provider is configured
    model: str = ""  # empty: the provider's default, or the server's first
    base_url: str = ""  # empty: the provider's own
    api_key: str = ""  # the key that may be sent to this endpoint
    auth_token: bool = False  # the key is an Anthropic bearer token
    thinking_enabled: bool | None = None
    reasoning_effort: Effort | None = None
    context_window: int | None = None
    auto_compact_window: int | float | Literal["off"] | None = None  # tokens, or a share of the window
    large_output_threshold_bytes: int = 20_480
    context_pruning: ContextPruning = ContextPruning()
    heartbeat: Heartbeat = Heartbeat()
    summary_model: str = ""
    preset: PresetName = "default"
    compaction: CompactionStyle = CompactionStyle()
    unknown_model_window: int = 131_072
    mcp_servers: dict[str, McpServer] = field(default_factory=dict)
    permissions: Permissions = Permissions()  # from flags, the user's file and "always" answers
    project_rules: tuple[ProjectRules, ...] = ()  # innermost first
    hooks: tuple[Hook, ...] = ()
    allow_all: bool = False
    offline: bool = False
    theme: ThemeName = "dark"
    secrets: tuple[str, ...] = ()  # every provider and MCP key
