"""Builds the demo's agent, with nothing that could write a file, run a program or use the network."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

import deepctx
from deepctx.agent.agent import Agent
from deepctx.agent.runtime import AgentRuntime, RunLimits
from deepctx.demo.context_observer import COMPACTION_RATIO
from deepctx.demo.project_index import ProjectIndex, build_project_index
from deepctx.demo.provider import MODEL_NAME, DemoProvider
from deepctx.demo.tour import UNPRUNED_TOOL
from deepctx.session.entries import Prefix
from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.settings.load import LoadedSettings, Origin
from deepctx.settings.paths import get_data_directory
from deepctx.settings.schema import ContextPruning, Permissions, Rules, Settings
from deepctx.util.clock import Clock
from deepctx.workspace.ripgrep import list_files

_WINDOWS = (32_000, 24_000, 16_000, 12_000)
# Source bytes for each token of the window: enough to fill it, prune it and fill it again.
_BYTES_PER_TOKEN_FOR_ONE_COMPACTION = 5
_BYTES_PER_TOKEN_FOR_TWO_COMPACTIONS = 10


def get_demo_store() -> SessionStore:
    """Return the store that keeps demo sessions apart from real ones."""
    return SessionStore(get_data_directory() / "demo-sessions", resume_command="deepctx --demo --resume")


def create_demo_agent(
    user_settings: Settings,
    cwd: Path,
    open_session: Callable[[Path], Session],
    *,
    is_paced: bool,
    clock: Clock | None = None,
    limits: RunLimits | None = None,
) -> Agent:
    """Return an agent that tours `cwd`, or deepctx's own source if `cwd` has too little code."""
    index = _select_project(cwd)
    session = open_session(index.directory)
    if session.cwd != index.directory:  # resumed from another directory
        index = _select_project(session.cwd)
    provider = DemoProvider(index, _select_window(index), clock or Clock(), is_paced=is_paced)
    runtime = AgentRuntime(session.cwd, _build_demo_settings(user_settings), clock=clock, limits=limits)
    agent = Agent(runtime, session, provider=provider)
    provider.extend_window(_estimate_instruction_tokens(agent.context.prefix))
    return agent


def _build_demo_settings(user_settings: Settings) -> LoadedSettings:
    """Keep only the user's theme, secrets and deny rules."""
    settings = Settings(
        model=MODEL_NAME,
        auto_compact_window=COMPACTION_RATIO,
        context_pruning=ContextPruning(tools=Rules(deny=(UNPRUNED_TOOL,))),
        permissions=Permissions(deny=user_settings.permissions.deny),
        project_rules=tuple(replace(rules, allow=()) for rules in user_settings.project_rules),
        offline=True,
        theme=user_settings.theme,
        secrets=user_settings.secrets,
    )
    origins = {"model": Origin(MODEL_NAME, "--demo"), "autoCompactWindow": Origin(f"{COMPACTION_RATIO:.0%}", "--demo")}
    return LoadedSettings(settings, origins)


def _select_project(cwd: Path) -> ProjectIndex:
    contains_home = Path.home().resolve().is_relative_to(cwd)  # not a project, and slow to list
    if not contains_home:
        index = build_project_index(cwd, list_files(cwd))
        if index.tour_bytes >= min(_WINDOWS) * _BYTES_PER_TOKEN_FOR_ONE_COMPACTION:
            return index
    package_directory = Path(deepctx.__file__).resolve().parent
    return build_project_index(package_directory, list_files(package_directory), is_own_source=True)


def _select_window(index: ProjectIndex) -> int:
    max_window = index.tour_bytes // _BYTES_PER_TOKEN_FOR_TWO_COMPACTIONS
    return max((window for window in _WINDOWS if window <= max_window), default=min(_WINDOWS))


def _estimate_instruction_tokens(prefix: Prefix) -> int:
    """Return a generous estimate in whole thousands, so that long instructions leave the tour its space."""
    byte_count = len(prefix.skills) + sum(len(instruction.text.encode()) for instruction in prefix.instructions)
    return byte_count // 2000 * 1000
