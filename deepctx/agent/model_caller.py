"""One model request, repeated with a smaller context when the window turns out to be too small."""

import asyncio
import logging
from collections.abc import Callable
from itertools import takewhile

from msgspec.structs import replace

from deepctx.agent.events import ReplyProgress
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.window_manager import WindowManager
from deepctx.context.budget import Budget
from deepctx.context.compaction import is_worth_compacting
from deepctx.context.inventory import describe_largest_item
from deepctx.context.request import build_request
from deepctx.context.silent_truncation import detect_hidden_window
from deepctx.providers.base import ContextOverflowError, Request, RetryScheduled, StreamEvent, TextDelta
from deepctx.session.entries import AssistantMessage, AuxiliaryUsage, Purpose, UserMessage
from deepctx.util.errors import DeepctxError

MAX_ATTEMPTS = 5
BYTES_PER_STREAMED_TOKEN = 4

logger = logging.getLogger(__name__)


class ModelCaller:
    """Streams replies from the provider and records them. Network retries are the provider's job."""

    def __init__(
        self, recorder: SessionRecorder, models: ModelManager, window_manager: WindowManager, purpose: Purpose = "turn"
    ) -> None:
        self._purpose = purpose
        self._recorder = recorder
        self._models = models
        self._window_manager = window_manager
        self._streamed_bytes = 0
        self._streamed_text: list[str] = []

    @property
    def streamed_tokens(self) -> int:
        """The estimated size of the reply that is being streamed, or 0."""
        return self._streamed_bytes // BYTES_PER_STREAMED_TOKEN

    async def request_reply(self, deliver_messages: Callable[[], bool]) -> AssistantMessage:
        """Request and record the next reply.

        `deliver_messages` records the messages that were queued during a wait for compaction, and returns whether
        there were any.
        """
        can_retry_truncated_reply = True
        for attempt in range(1, MAX_ATTEMPTS + 1):
            budget = await self._window_manager.ensure_capacity()
            while deliver_messages():
                budget = await self._window_manager.ensure_capacity()
            self._models.record_selection()
            sent_items = self._recorder.context.items
            request = build_request(budget, self._recorder.session.id, self._purpose, sent_items)
            logger.debug("Request attempt %d: about %d of %d tokens", attempt, budget.used_tokens, budget.window)
            try:
                reply = await self._stream_reply(request)
            except ContextOverflowError as overflow:
                logger.debug("Context overflow: %s", overflow)
                failure = str(overflow)
                self._window_manager.handle_overflow(overflow, budget)
                continue

            if self._recorder.context.items is not sent_items:  # the user edited the context during the request
                return self._accept_reply(replace(reply, rewritten=True))
            hidden_window = detect_hidden_window(budget, reply.usage.input)
            if self._models.record_window_limit(budget.model, hidden_window):
                failure = f"The server silently keeps only about {hidden_window:,} tokens, so that is now the window."
                self._recorder.record_notice(failure, "warning")
                self._discard_reply(reply, "the prompt was truncated", attempt)
                continue
            if can_retry_truncated_reply and attempt < MAX_ATTEMPTS and _is_truncated_by_window(reply, request, budget):
                can_retry_truncated_reply = False
                self._window_manager.force_compaction()
                self._discard_reply(reply, "the reply reached the end of the window", attempt)
                continue
            return self._accept_reply(reply)
        largest_item = describe_largest_item(self._models.get_budget())
        raise DeepctxError(f"{failure} The largest part of the request is {largest_item}.")

    async def _stream_reply(self, request: Request) -> AssistantMessage:
        provider = self._models.require_provider()
        try:
            reply = await provider.complete(request, self._report_progress)
        except asyncio.CancelledError, DeepctxError:
            partial_text = "".join(self._streamed_text).strip()
            if partial_text:
                self._recorder.record(AssistantMessage(text=partial_text, stop="interrupted", model=provider.info.name))
            raise
        finally:
            self._reset_stream()
        if not provider.info.supports_images and _has_new_user_images(request):  # a rejection may have revealed it
            warning = f"{provider.info.name} takes no images, so it did not see yours. /model switches the model."
            self._recorder.record_notice(warning, "warning")
        return reply

    def _report_progress(self, progress: StreamEvent) -> None:
        if isinstance(progress, RetryScheduled):
            self._reset_stream()
        else:
            self._streamed_bytes += len(progress.text.encode(errors="replace"))
        if isinstance(progress, TextDelta):
            self._streamed_text.append(progress.text)
        self._recorder.publish(ReplyProgress(progress))

    def _reset_stream(self) -> None:
        self._streamed_text = []
        self._streamed_bytes = 0

    def _accept_reply(self, reply: AssistantMessage) -> AssistantMessage:
        if reply.usage.input:  # the server's count has recalibrated the estimate
            self._models.set_window_ceiling(None)
        # The log redacts secrets in arguments, but the calls must execute as the model sent them.
        return replace(self._recorder.record(reply), calls=reply.calls)

    def _discard_reply(self, reply: AssistantMessage, reason: str, attempt: int) -> None:
        self._recorder.record(AuxiliaryUsage(purpose="turn", model=reply.model, usage=reply.usage, cost=reply.cost))
        self._recorder.publish(ReplyProgress(RetryScheduled(reason, attempt, 0.0)))


def _has_new_user_images(request: Request) -> bool:
    """Whether the user attached an image since the last reply."""
    new_messages = takewhile(lambda message: not isinstance(message, AssistantMessage), reversed(request.messages))
    return any(isinstance(message, UserMessage) and message.images for message in new_messages)


def _is_truncated_by_window(reply: AssistantMessage, request: Request, budget: Budget) -> bool:
    """Whether the reply hit an output limit that was lowered to fit the window, and compaction would raise it."""
    was_limit_lowered = request.max_output_tokens < budget.model.max_output_tokens
    return reply.stop == "length" and was_limit_lowered and is_worth_compacting(budget)
