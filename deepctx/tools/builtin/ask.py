"""The `ask` tool."""

from typing import Annotated, override

from msgspec import Meta

from deepctx.permissions.questions import Question, QuestionChannel
from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolContext, ToolOutcome
from deepctx.util.errors import ToolError
from deepctx.util.text import truncate_line

MAX_OPTIONS = 9  # with the free-text answer, each has a digit


class AskArguments(ToolArguments):
    """The user can always type an answer that is not among `options`."""

    question: Annotated[str, Meta(min_length=1)]
    options: Annotated[list[str], Meta(max_length=MAX_OPTIONS)] = []  # noqa: RUF012 (msgspec copies it)


class AskTool(Tool[AskArguments]):
    """Puts a question to the user, and waits for the answer."""

    name = "ask"
    description = "Ask the user to decide something that you cannot find out. Put the option you recommend first."
    arguments_type = AskArguments
    is_read_only = True

    def __init__(self, channel: QuestionChannel) -> None:
        self._channel = channel

    @property
    @override
    def is_offered(self) -> bool:
        return self._channel.has_user

    @override
    async def prepare(self, arguments: AskArguments, context: ToolContext) -> PreparedCall:
        if not self._channel.has_user:
            raise ToolError("No user is present to answer. Decide yourself, and state your assumption.")
        options = tuple(context.redact(option) for option in arguments.options if option.strip())
        question = Question(context.redact(arguments.question), options)

        async def execute() -> ToolOutcome:
            answer = await self._channel.ask_question(question)
            if answer is None:
                raise ToolError("The user dismissed the question. End your turn, and wait for their next message.")
            return ToolOutcome(answer, truncate_line(answer, 60))

        return PreparedCall(execute)
