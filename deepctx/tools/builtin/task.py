"""The `task` tool."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import override

from msgspec import Struct
from msgspec.structs import replace

from deepctx.resources.agent_definitions import EXPLORE_AGENT, GENERAL_AGENT, AgentDefinition
from deepctx.session.entries import ToolSpec
from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolContext, ToolOutcome
from deepctx.util.errors import ToolError
from deepctx.util.text import truncate_line

MAX_LISTED_DESCRIPTION_CHARS = 8000  # of all definitions together, since every request carries them
_CLAUDE_CODE_AGENTS = frozendict({"general-purpose": GENERAL_AGENT.name, "plan": EXPLORE_AGENT.name})


class TaskArguments(ToolArguments):
    """`agent` is the name of a definition, in any letter case."""

    prompt: str
    agent: str = ""


class SubagentTask(Struct, frozen=True):
    """A validated `task` call."""

    call_id: str
    definition: AgentDefinition
    prompt: str


class TaskTool(Tool[TaskArguments]):
    """Runs a sub-agent and returns its report. It needs no permission: each call of the sub-agent is checked."""

    name = "task"
    description = (
        "Delegate to a sub-agent with its own context; only its report returns. Use it for broad searches and audits. "
        "It sees only prompt: say what to report. Calls in one step run in parallel. Agents, default first:"
    )
    arguments_type = TaskArguments
    is_read_only = True  # for scheduling; a sub-agent serializes its own changes
    paginates_output = True  # a report is the point of the call, so only the step's budget shortens it

    def __init__(
        self,
        get_definitions: Callable[[], Sequence[AgentDefinition]],
        run_subagent: Callable[[SubagentTask], Awaitable[ToolOutcome]],
    ) -> None:
        """Take the definitions from `get_definitions`, since they are reloaded at each turn."""
        self._get_definitions = get_definitions
        self._run_subagent = run_subagent

    @override
    def build_spec(self) -> ToolSpec:
        definitions = self._get_definitions()
        max_chars = max(MAX_LISTED_DESCRIPTION_CHARS // len(definitions), 1)
        lines = [f"{definition.name}: {truncate_line(definition.description, max_chars)}" for definition in definitions]
        return replace(super().build_spec(), description="\n".join([self.description, *lines]))

    @override
    async def prepare(self, arguments: TaskArguments, context: ToolContext) -> PreparedCall:
        if not arguments.prompt.strip():
            raise ToolError("prompt is empty. Describe the task, and what to report.")
        task = SubagentTask(context.call_id, self._find_definition(arguments.agent), arguments.prompt)
        return PreparedCall(partial(self._run_subagent, task))

    def _find_definition(self, name: str) -> AgentDefinition:
        definitions = {definition.name.lower(): definition for definition in self._get_definitions()}
        key = name.strip().lower() or EXPLORE_AGENT.name
        if key not in definitions:
            key = _CLAUDE_CODE_AGENTS.get(key, key)
        if key not in definitions:
            raise ToolError(f"Unknown agent {truncate_line(name, 80)}. Available agents: {', '.join(definitions)}.")
        return definitions[key]
