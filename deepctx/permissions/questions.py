"""The interface through which a tool puts a question to the user."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

# "choice" accepts only an option. "text" expects a typed answer, though an option is accepted too.
type AnswerKind = Literal["choice", "text", "either"]


class Question(Struct, frozen=True):
    """A question with suggested answers."""

    text: str
    options: tuple[str, ...] = ()
    title: str = "The agent has a question"
    answer_kind: AnswerKind = "either"


# Returns an option or a typed answer, or None if the user dismissed the question.
type QuestionHandler = Callable[[Question], Awaitable[str | None]]


class QuestionChannel:
    """Carries questions to the front end. `has_user` is known before it connects, so the tool list never changes."""

    def __init__(self, *, has_user: bool) -> None:
        self.has_user = has_user
        self._handler: QuestionHandler | None = None

    def connect(self, handler: QuestionHandler) -> None:
        """Send later questions to `handler`."""
        self._handler = handler

    async def ask_question(self, question: Question) -> str | None:
        """Return the user's answer, or None if there is none."""
        return await self._handler(question) if self._handler else None
