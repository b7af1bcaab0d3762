"""The provider that selects a script from the user's message and streams its steps at reading speed."""

import json
import os
import re
from collections.abc import Callable

from msgspec.structs import replace

from deepctx.demo import OPENING_PROMPT
from deepctx.demo.answers import answer_message
from deepctx.demo.context_observer import ContextObserver, count_tokens, find_unanswered_message, serialize_message
from deepctx.demo.project_index import ProjectIndex
from deepctx.demo.script import Script, Step
from deepctx.demo.summary import write_summary
from deepctx.demo.tour import Tour
from deepctx.providers.base import ModelInfo, Request, StreamEvent, TextDelta
from deepctx.session.entries import AssistantMessage, ToolCall, ToolResult, Usage
from deepctx.util.clock import Clock
from deepctx.util.formatting import join_paragraphs

MODEL_NAME = "scripted-demo"
SUMMARY_SECONDS = 8.0
_DELTA_CHARS = 11
_DELTA_INTERVAL_SECONDS = 0.05
_FIRST_TOKEN_SECONDS = 0.5
_CONTINUE_REQUEST = re.compile(
    r"(?i)\W*(?:please )?(?:continue|go on|go ahead|carry on|keep going|resume|next|more|tour)\W*"
)


class _ScriptPlayer:
    """A script and its current step. An interrupted step is played again."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._awaited_calls: tuple[ToolCall, ...] = ()
        self.step: Step | None = next(script)  # None once the script has ended

    def issue_calls(self, step: Step) -> tuple[ToolCall, ...]:
        """Give the calls of `step` their ids, and await their results."""
        self._awaited_calls = tuple(
            ToolCall(f"demo_{os.urandom(4).hex()}", call.tool_name, json.dumps(call.arguments)) for call in step.calls
        )
        if not step.calls:
            self.step = None
        return self._awaited_calls

    def advance(self, request: Request) -> None:
        """Move to the next step if `request` holds a finished result for each awaited call."""
        results_by_call_id = {
            message.call_id: message
            for message in request.messages
            if isinstance(message, ToolResult) and not message.is_interrupted
        }
        call_ids = [call.id for call in self._awaited_calls]
        if call_ids and all(call_id in results_by_call_id for call_id in call_ids):
            self.step = self._script.send([results_by_call_id[call_id] for call_id in call_ids])
        self._awaited_calls = ()


class DemoProvider:
    """A `Provider` with no server. With `is_paced`, it takes as long as a person needs to read along."""

    def __init__(self, index: ProjectIndex, window: int, clock: Clock, *, is_paced: bool) -> None:
        self.info = ModelInfo(
            provider="demo", name=MODEL_NAME, window=window, window_source="server", max_output_tokens=4096
        )
        self._index = index
        self._clock = clock
        self._is_paced = is_paced
        self._reset_scripts(session_id=None)

    def extend_window(self, token_count: int) -> None:
        """Add `token_count` to the window, before the first request."""
        self.info = replace(self.info, window=self.info.window + token_count)

    async def complete(self, request: Request, report: Callable[[StreamEvent], None]) -> AssistantMessage:
        """Return a summary, or the next step of the current script."""
        if request.session_id != self._session_id:
            self._reset_scripts(request.session_id)
        usage = self._observer.measure_usage(request)
        if request.purpose == "summary":
            with self._observer.track_summary():
                await self._sleep(SUMMARY_SECONDS)
            reply = AssistantMessage(text=write_summary(request, self._index.directory.name))
        else:
            self._observer.observe_request(request)
            reply = await self._play_step(request, report)
        usage = replace(usage, output=count_tokens(serialize_message(reply)))
        return replace(reply, model=MODEL_NAME, usage=usage, cost=0.0)

    async def discover_model(self) -> None:
        """Do nothing: there is no server to query."""

    async def refresh_cache(self, request: Request) -> Usage:
        """Return no usage: the simulated cache never expires."""
        return Usage()

    async def list_models(self) -> list[str]:
        """Return the one scripted model."""
        return [MODEL_NAME]

    async def close(self) -> None:
        """Do nothing: there is no connection."""

    def _reset_scripts(self, session_id: str | None) -> None:
        self._session_id = session_id
        self._observer = ContextObserver(self.info.window)
        self._tour_player: _ScriptPlayer | None = None
        self._current_player: _ScriptPlayer | None = None

    async def _play_step(self, request: Request, report: Callable[[StreamEvent], None]) -> AssistantMessage:
        await self._sleep(_FIRST_TOKEN_SECONDS)  # lets a concurrent summary request arrive and be announced
        player = self._select_player(request)
        step = player.step
        assert step is not None
        announcements = self._observer.pop_announcements(with_key_hints=self._is_paced)
        text = join_paragraphs([*(f"> {announcement}" for announcement in announcements), step.text])
        for start in range(0, len(text), _DELTA_CHARS):
            report(TextDelta(text[start : start + _DELTA_CHARS]))
            await self._sleep(_DELTA_INTERVAL_SECONDS)
        await self._sleep(step.pause_seconds)
        calls = player.issue_calls(step)
        return AssistantMessage(text=text, calls=calls, stop="calls" if calls else "end")

    def _select_player(self, request: Request) -> _ScriptPlayer:
        """Return the script that a new user message asks for, else the one in progress."""
        message = find_unanswered_message(request)
        if self._current_player:
            self._current_player.advance(request)
            if not message and self._current_player.step:
                return self._current_player
        if self._tour_player and self._tour_player.step is None:
            self._tour_player = None
        if message and message != OPENING_PROMPT and not _CONTINUE_REQUEST.fullmatch(message):
            script = answer_message(message, self._index, is_tour_paused=self._tour_player is not None)
            self._current_player = _ScriptPlayer(script)
            return self._current_player
        if self._tour_player is None:
            tour = Tour(self._index, self._observer, is_on_screen=self._is_paced)
            self._tour_player = _ScriptPlayer(tour.run_script())
        self._current_player = self._tour_player
        return self._current_player

    async def _sleep(self, seconds: float) -> None:
        await self._clock.sleep(seconds if self._is_paced else 0)
