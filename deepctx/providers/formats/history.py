"""Incremental encoding of a conversation, so that a step encodes only the messages that changed."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from zlib import crc32

from msgspec import Struct

from deepctx.session.entries import AssistantMessage, Message
from deepctx.util.text import get_common_prefix_length


class Segment(Struct, frozen=True, gc=False):
    """The unit of encoding: one assistant message, or all the messages between two of them.

    The two kinds alternate, starting and ending with the second, which is empty where the history has no message.
    """

    messages: list[Message]
    start: int  # the index of its first message in the request
    prefix_digest: int  # the checksum of the encoded request before it, without cache breakpoints
    reply: AssistantMessage | None = None  # its own message, or the one that it follows
    first_call_index: int = 0  # the number of tool calls before `reply`

    @property
    def is_reply(self) -> bool:
        """Whether this segment is an assistant message."""
        return bool(self.messages) and self.messages[0] is self.reply

    @property
    def end(self) -> int:
        """The index after its last message."""
        return self.start + len(self.messages)


# Encodes a segment as comma-separated JSON values, with cache breakpoints after the messages at the given offsets.
type SegmentEncoder = Callable[[Segment, tuple[int, ...]], bytes]


class EncodedHistory:
    """The encoded segments of the last request that had one system prompt and tool list."""

    def __init__(self, encode_segment: SegmentEncoder, prefix_digest: int) -> None:
        self.digest = prefix_digest  # the checksum of the whole encoded request, without cache breakpoints
        self._encode_segment = encode_segment
        self._messages: list[Message] = []
        self._segments: list[Segment] = []
        self._encoded_segments: list[bytes] = []
        self._marked_segments: dict[tuple[int, tuple[int, ...]], bytes] = {}  # by segment index and offsets

    def update(self, messages: Sequence[Message]) -> None:
        """Encode the segments of `messages` that differ from those of the last request."""
        messages = list(messages)
        # The segment that ends where the two requests diverge may have grown, so it is discarded too.
        unchanged_count = get_common_prefix_length(self._messages, messages)
        self._truncate_segments(bisect_left(self._segments, unchanged_count, key=_get_end))
        self._messages = messages
        while not self._segments or self._segments[-1].is_reply or self._segments[-1].end < len(messages):
            self._append_segment(self._build_next_segment())

    def render(self, breakpoint_indexes: Iterable[int]) -> list[bytes]:
        """Return the encoded segments, with a cache breakpoint after each message in `breakpoint_indexes`."""
        offsets_by_segment = defaultdict(list)
        for message_index in breakpoint_indexes:
            segment_index = bisect_right(self._segments, message_index, key=_get_end)
            offsets_by_segment[segment_index].append(message_index - self._segments[segment_index].start)
        rendered = self._encoded_segments.copy()
        marked_segments = {}
        for index, offsets in offsets_by_segment.items():
            key = (index, tuple(offsets))
            rendered[index] = self._marked_segments.get(key) or self._encode_segment(self._segments[index], key[1])
            marked_segments[key] = rendered[index]
        self._marked_segments = marked_segments
        return rendered

    def _build_next_segment(self) -> Segment:
        if not self._segments:
            return Segment(_slice_inputs(self._messages, 0), 0, self.digest)
        previous = self._segments[-1]
        if previous.is_reply:
            inputs = _slice_inputs(self._messages, previous.end)
            return Segment(inputs, previous.end, self.digest, previous.reply, previous.first_call_index)
        reply = self._messages[previous.end]
        assert isinstance(reply, AssistantMessage)
        call_count = previous.first_call_index
        if previous.reply:
            call_count += len(previous.reply.calls)
        return Segment([reply], previous.end, self.digest, reply, call_count)

    def _append_segment(self, segment: Segment) -> None:
        data = self._encode_segment(segment, ())
        self._segments.append(segment)
        self._encoded_segments.append(data)
        self.digest = crc32(data, self.digest)

    def _truncate_segments(self, segment_count: int) -> None:
        if segment_count < len(self._segments):
            self.digest = self._segments[segment_count].prefix_digest
        del self._segments[segment_count:]
        del self._encoded_segments[segment_count:]
        self._marked_segments = {key: data for key, data in self._marked_segments.items() if key[0] < segment_count}


def _get_end(segment: Segment) -> int:
    return segment.end


def _slice_inputs(messages: list[Message], start: int) -> list[Message]:
    """Return the messages from `start` up to the next assistant message."""
    end = start
    while end < len(messages) and not isinstance(messages[end], AssistantMessage):
        end += 1
    return messages[start:end]
