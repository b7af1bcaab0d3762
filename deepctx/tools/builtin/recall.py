"""The `recall` tool, which retrieves pruned and compacted entries from the session log."""

import asyncio
from typing import Annotated, override

from msgspec import Meta

from deepctx.tools.base import NonNegativeInt, PreparedCall, Tool, ToolArguments, ToolContext, ToolOutcome
lazy from deepctx.tools.builtin.recall_results import recall_entries


class RecallArguments(ToolArguments):
    """`id`, `query`, or both to search a range. `offset` counts characters of the text that `id` selects."""

    id: Annotated[str | int, Meta(description="12, or a range: 12-40")] = ""
    query: Annotated[str, Meta(description="Words to find, in any order")] = ""
    offset: NonNegativeInt = 0
    session: Annotated[str, Meta(description="A sub-agent's id")] = ""


class RecallTool(Tool[RecallArguments]):
    """Returns log entries by id, an index of a large range, or the entries that best match a query."""

    name = "recall"
    description = "Bring back, word for word, earlier conversation that was taken out of your context."
    arguments_type = RecallArguments
    is_read_only = True
    paginates_output = True

    @override
    async def prepare(self, arguments: RecallArguments, context: ToolContext) -> PreparedCall:
        async def execute() -> ToolOutcome:
            return await asyncio.to_thread(
                recall_entries,
                context.session,
                id_range=str(arguments.id),
                query=arguments.query,
                offset=arguments.offset,
                subagent_id=arguments.session,
                budget_bytes=context.budget_bytes,
            )

        return PreparedCall(execute)
