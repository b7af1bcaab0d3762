"""The dialogs for a question of the `ask` tool, and for a finished plan."""

from typing import ClassVar, Literal

from textual.binding import Binding, BindingType

from deepctx.permissions.questions import Question
from deepctx.session.entries import Mode
from deepctx.tui.dialogs.choice import Option
from deepctx.tui.dialogs.inline_choice import InlineChoiceDialog, InlineHost, Postponement
from deepctx.tui.dialogs.interruption import DraftEditor
from deepctx.tui.render.documents import create_text_document

type PlanChoice = Literal["start", "start fresh", "keep planning"]

_MAX_INLINE_OPTION_CHARS = 60  # a longer option could be cut off in the list


class QuestionDialog(InlineChoiceDialog[str]):
    """Finishes with one of the question's options, or with a typed answer."""

    TEXT_PLACEHOLDER = "Your answer"

    def __init__(self, question: Question, draft: DraftEditor, host: InlineHost) -> None:
        paragraphs = [(question.text, "bold")]
        if any(len(option) > _MAX_INLINE_OPTION_CHARS for option in question.options):
            paragraphs += [(f"{number}. {option}", "") for number, option in enumerate(question.options, 1)]
        options: list[Option[str | Postponement]] = [Option(option, option) for option in question.options]
        expects_text = question.answer_kind == "text" or not question.options
        if expects_text:
            options.append(Option("", "Type an answer"))
        elif question.answer_kind == "either":
            options.append(Option("", "Type another answer"))
        super().__init__(question.title, create_text_document(*paragraphs), options, draft, host, escape_label="skip")
        self._accepts_typing = not options[-1].value and not (draft.text or draft.escape_hint)
        self._starts_in_text_field = expects_text and self._accepts_typing

    def on_mount(self) -> None:
        """Focus the text field if text is expected, unless the next keys may be meant for the prompt."""
        if self._starts_in_text_field:
            self.call_next(self.open_text_field)

    def receive_character(self, character: str) -> None:
        """Start a typed answer, unless the user is writing a draft."""
        if not self._accepts_typing or self._draft.text:
            super().receive_character(character)
            return
        option = self.option_list.highlighted_choice
        option_keys = self.take_option_keys()
        if option and self.needs_text(option) and character.isalpha():  # the digit chose "Type another answer"
            option_keys = ""
        self.open_text_field(option_keys + character)

    def needs_text(self, option: Option[str | Postponement]) -> bool:
        """Ask for text after the last option."""
        return not option.value

    def submit_text(self, text: str) -> None:
        """Answer with `text`, unless it is empty."""
        if text:
            self.finish(text)


class PlanDialog(InlineChoiceDialog[PlanChoice]):
    """Asks whether to carry out the plan that ends the chat."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "interrupt", priority=True)]

    def __init__(self, next_mode: Mode, draft: DraftEditor, host: InlineHost) -> None:
        document = create_text_document((f"Starting switches to {next_mode} mode. PgUp scrolls the plan.", "muted"))
        options: list[Option[PlanChoice | Postponement]] = [
            Option("start", "Start", "with all that was read so far", shortcut="y"),
            Option("start fresh", "Start in a fresh context", "a new session with the plan and pins"),
            Option("keep planning", "Keep planning", shortcut="n"),
        ]
        super().__init__("Start on this plan?", document, options, draft, host, escape_label="keep planning")

    def action_interrupt(self) -> None:
        """Close. The turn has ended, so there is nothing to stop."""
        self.finish()

    def action_cycle_mode(self) -> None:
        """Close and leave plan mode, so that the user's next message starts the work."""
        self.finish()
        super().action_cycle_mode()
