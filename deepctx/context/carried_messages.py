"""Which of the user's messages and the model's final answers a compaction carries, and how much of each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from deepctx.context.budget import Budget
from deepctx.context.items import truncate_middle
from deepctx.session.entries import AssistantMessage, CarriedMessage, UserMessage
from deepctx.util.errors import DeepctxError
from deepctx.util.markup import wrap_if_tagged

# Shares of the tokens that messages may take after a compaction.
REQUESTS_SHARE = 0.35
MAX_PRIORITY_REQUESTS_SHARE = 0.6  # open requests, the first and the newest stay whole up to this
OLDER_ANSWERS_SHARE = 0.1

MAX_SHORT_MESSAGE_TOKENS = 80
MIN_MESSAGE_TOKENS = 30  # less of a long message would say nothing
MESSAGE_OVERHEAD_TOKENS = 12  # the tags around each message
WHOLE_ANSWER_COUNT = 3
OLDER_ANSWER_TOKENS = 80
MAX_OLDER_ANSWER_COUNT = 40

type TokenCounts = dict[int, float]  # by message id


class MessageSelection(NamedTuple):
    """The messages that fit, shortened where necessary, and the ids of the others."""

    messages: list[CarriedMessage]
    dropped_ids: tuple[int, ...]


def select_user_messages(budget: Budget, last_replaced_id: int, available_tokens: float) -> MessageSelection:
    """Select from the requests and dialog responses up to `last_replaced_id`. Short ones are dropped last."""
    context = budget.context
    messages = [_convert_request(budget, request) for request in context.requests if request.id <= last_replaced_id]
    request_sizes = _measure_messages(budget, messages)
    messages += list_dialog_responses(budget, last_replaced_id)
    messages.sort(key=lambda message: message.id)
    sizes = request_sizes | _measure_messages(budget, [m for m in messages if m.id not in request_sizes])

    limits = _allocate_priority_requests(budget, request_sizes, available_tokens)
    share = available_tokens * REQUESTS_SHARE
    remaining = max(share / 2, share - sum(limits.values()))
    others = [message for message in reversed(messages) if message.id not in limits]
    short_messages = [message for message in others if sizes[message.id] <= MAX_SHORT_MESSAGE_TOKENS]
    for message in _rank_short_messages(short_messages, sizes):
        remaining -= sizes[message.id] + MESSAGE_OVERHEAD_TOKENS
        if remaining < 0:
            break
        limits[message.id] = sizes[message.id]
    long_sizes = {message.id: sizes[message.id] for message in others if sizes[message.id] > MAX_SHORT_MESSAGE_TOKENS}
    limits |= _allocate_long_messages(long_sizes, remaining)

    selected = [_truncate_message(budget, message, limits[message.id]) for message in messages if message.id in limits]
    return MessageSelection(selected, tuple(message.id for message in messages if message.id not in limits))


def list_dialog_responses(budget: Budget, last_replaced_id: int) -> list[CarriedMessage]:
    """Return the refusal reasons and replies up to `last_replaced_id`. A reason given for several calls occurs once."""
    context = budget.context
    responses: dict[tuple[str, str], CarriedMessage] = {}
    for response in context.outline.dialog_responses:
        if response.id <= last_replaced_id and response.id not in context.history.shortened_requests:
            question = response.subject if response.kind == "reply" else ""
            responses[question, response.text] = response
    return list(responses.values())


def select_answers(budget: Budget, last_replaced_id: int, max_tokens: float) -> MessageSelection:
    """Select the final answers up to `last_replaced_id`, newest first: three whole, then older ones shortened."""
    context = budget.context
    answer_ids = [answer_id for answer_id in context.outline.answer_ids if answer_id <= last_replaced_id]
    recent_ids = context.outline.answer_ids[-WHOLE_ANSWER_COUNT:]
    older_tokens = budget.post_compaction_tokens * OLDER_ANSWERS_SHARE
    selected = []
    for answer in _read_answers(budget, answer_ids[::-1][: WHOLE_ANSWER_COUNT + MAX_OLDER_ANSWER_COUNT]):
        if answer.id not in recent_ids:
            max_tokens = min(max_tokens, older_tokens)
        size = budget.count_tokens(answer.text)
        limit = max_tokens - MESSAGE_OVERHEAD_TOKENS
        if answer.id not in recent_ids or answer.id in context.pinned_ids:  # a pin has the whole text
            limit = min(limit, OLDER_ANSWER_TOKENS)
        elif size > limit:
            limit *= 2 / 3  # leaves tokens for the answers before it
        if limit < min(size, MIN_MESSAGE_TOKENS):
            break
        selected.append(_truncate_message(budget, answer, limit))
        max_tokens -= budget.count_tokens(selected[-1].text) + MESSAGE_OVERHEAD_TOKENS
    selected_ids = {answer.id for answer in selected}
    return MessageSelection(selected, tuple(answer_id for answer_id in answer_ids if answer_id not in selected_ids))


def _convert_request(budget: Budget, request: UserMessage) -> CarriedMessage:
    context = budget.context
    attachment_lines = [wrap_if_tagged(f"(attached: {attachment.path})") for attachment in request.attachments]
    text = context.history.shortened_requests.get(request.id) or "\n".join([request.text, *attachment_lines])
    return CarriedMessage(request.id, "request", text, context.outline.request_statuses[request.id])


def _read_answers(budget: Budget, answer_ids: Sequence[int]) -> Iterator[CarriedMessage]:
    history = budget.context.history
    for answer_id in answer_ids:
        try:
            reply = history.read_entry(answer_id)
        except DeepctxError:  # damaged since the session was opened
            continue
        assert isinstance(reply, AssistantMessage)
        yield CarriedMessage(answer_id, "answer", history.shortened_requests.get(answer_id) or reply.text)


def _measure_messages(budget: Budget, messages: Sequence[CarriedMessage]) -> TokenCounts:
    return {message.id: budget.count_tokens(message.subject + message.text) for message in messages}


def _truncate_message(budget: Budget, message: CarriedMessage, max_tokens: float) -> CarriedMessage:
    text = truncate_middle(message.text, budget.estimate_char_count(message.text, max_tokens), message.id)
    return replace(message, text=text, is_shortened=text != message.text)


def _allocate_priority_requests(budget: Budget, sizes: TokenCounts, available_tokens: float) -> TokenCounts:
    """Pinned and current requests are whole. The first, the newest and those since the last answer are if they fit."""
    pinned_ids = budget.context.pinned_ids
    last_answer_id = budget.context.history.last_answer_id
    request_ids = list(sizes)
    open_ids = [request_id for request_id in request_ids if request_id > last_answer_id]
    boundary_ids = request_ids[:1] + request_ids[-1:]
    limits = {
        request_id: size
        for request_id, size in sizes.items()
        if request_id in pinned_ids or request_id in open_ids[-1:]
    }
    remaining = available_tokens * MAX_PRIORITY_REQUESTS_SHARE - sum(limits.values())
    for request_id in open_ids + boundary_ids:
        cost = sizes[request_id] + MESSAGE_OVERHEAD_TOKENS
        if request_id not in limits and cost <= remaining:
            limits[request_id] = sizes[request_id]
            remaining -= cost
    for request_id in boundary_ids:
        limits.setdefault(request_id, min(sizes[request_id], available_tokens * REQUESTS_SHARE))
    return limits


def _rank_short_messages(newest_first: Sequence[CarriedMessage], sizes: TokenCounts) -> list[CarriedMessage]:
    """Order by size, so that the most fit. Repetitions come last: a hundred "continue" must not displace a rule."""
    newest_ids = {message.text: message.id for message in reversed(newest_first)}
    return sorted(newest_first, key=lambda message: (message.id != newest_ids[message.text], sizes[message.id]))


def _allocate_long_messages(sizes: TokenCounts, available_tokens: float) -> TokenCounts:
    """`sizes` is ordered newest first. The newest stay whole within half of the tokens; the others share the rest."""
    limits: TokenCounts = {}
    remaining = available_tokens
    for message_id, size in sizes.items():
        if remaining - size - MESSAGE_OVERHEAD_TOKENS < available_tokens / 2:
            break
        limits[message_id] = size
        remaining -= size + MESSAGE_OVERHEAD_TOKENS

    shared_count = max(0, int(remaining // (MIN_MESSAGE_TOKENS + MESSAGE_OVERHEAD_TOKENS)))
    shared_ids = list(sizes)[len(limits) :][:shared_count]
    remaining -= MESSAGE_OVERHEAD_TOKENS * len(shared_ids)
    for index, message_id in enumerate(sorted(shared_ids, key=sizes.__getitem__)):
        limits[message_id] = min(sizes[message_id], remaining / (len(shared_ids) - index))
        remaining -= limits[message_id]
    return limits
