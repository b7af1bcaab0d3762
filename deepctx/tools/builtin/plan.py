"""The `plan` tool. It is also the smallest example of a tool."""

from typing import Annotated, override

from msgspec import Meta

from deepctx.session.entries import PlanItem
from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolContext, ToolOutcome

MAX_PLAN_ITEMS = 100


class PlanArguments(ToolArguments):
    """The whole plan, including the items that have not changed."""

    items: Annotated[list[PlanItem], Meta(max_length=MAX_PLAN_ITEMS)]


class PlanTool(Tool[PlanArguments]):
    """Replaces the plan. The plan is stored in the logged result, so the tool itself has no state."""

    name = "plan"
    description = "Replace your plan, which the user sees."
    arguments_type = PlanArguments
    is_read_only = True

    @override
    async def prepare(self, arguments: PlanArguments, context: ToolContext) -> PreparedCall:
        async def execute() -> ToolOutcome:
            done_items = [item for item in arguments.items if item.status == "done"]
            brief = f"{len(done_items)} of {len(arguments.items)} done"
            return ToolOutcome(f"Plan saved, {brief}.", brief, plan=tuple(arguments.items))

        return PreparedCall(execute)
