"""Plays a recorded session as its model did, with files laid out so that the real tools return the recorded results.

A recording is JSONL. Each line has `t` (seconds), `role` and `text`; an assistant's line has `calls` (`name`, `args`),
and one `tool` line follows for each. Recorded commands are never run.
"""

import json
import re
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.references import ReferenceIndex, contains_lines, normalize_text
from tests.support.agent import make_tool_call, make_tool_reply, serialize_request

REREAD_MARGIN_LINES = 60
PATH_ARGUMENTS = ("path", "file_path")
_normalize_message = lru_cache(maxsize=4096)(normalize_text)


class Replacement(NamedTuple):
    old_text: str
    new_text: str


class RecordedCall(NamedTuple):
    name: str
    arguments: dict
    result: str

    @property
    def replacements(self):
        if "edit" not in self.name:
            return []
        return [
            Replacement(old_text, change.get("new_string") or change.get("newText") or "")
            for change in self.arguments.get("edits") or [self.arguments]
            if (old_text := change.get("old_string") or change.get("oldText"))
        ]


class RecordedStep(NamedTuple):
    seconds: float
    text: str
    calls: list

    @property
    def written_text(self):
        """All that the model wrote, but for paths, which the replay changes."""
        values = [value for call in self.calls for name, value in call.arguments.items() if name not in PATH_ARGUMENTS]
        return "\n".join([self.text, *iter_strings(values)])


@dataclass
class RecordedTurn:
    seconds: float
    request: str
    steps: list = field(default_factory=list)


def load_recording(path):
    turns = []
    lines = map(json.loads, path.read_bytes().splitlines())
    for line in lines:
        if line["role"] == "assistant":
            calls = [RecordedCall(call["name"].lower(), call["args"], next(lines)["text"]) for call in line["calls"]]
            turns[-1].steps.append(RecordedStep(line["t"], line["text"], calls))
        elif turns and not turns[-1].steps:
            turns[-1].request += "\n" + line["text"]
        else:
            turns.append(RecordedTurn(line["t"], line["text"] or "Go on."))
    return turns


def iter_strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from iter_strings(list(value.values()))
    elif isinstance(value, list):
        for element in value:
            yield from iter_strings(element)


class Player:
    """Replies with the recorded steps. If a step uses something that has left the request, it first fetches that."""

    def __init__(self, project, clock):
        self.steps = deque()
        self.counts = Counter()
        self._stage = FileStage(project)
        self._clock = clock
        self._start_time = clock.now()
        self._references = ReferenceIndex()
        self._normalized_history = ""
        self._has_refetched = False

    def start_turn(self, turn):
        # A reply without calls would end the turn early.
        self.steps = deque(step for step in turn.steps if step.calls or step is turn.steps[-1])
        self._references.add_text(turn.request)
        self._advance_clock(turn.seconds)

    def create_reply(self, request):
        if not self.steps:
            return "Done."
        step = self.steps[0]
        if not self._has_refetched and (refetches := self._plan_refetches(step, request)):
            self._has_refetched = True
            self.counts["refetch_steps"] += 1
            return make_tool_reply(*refetches)
        self._has_refetched = False
        self.steps.popleft()
        self._references.add_text(step.written_text)
        for call in step.calls:
            self._references.add_text(call.result, is_tool_result=True)
        self._normalized_history += normalize_text(json.dumps(step.calls, ensure_ascii=False))
        self._advance_clock(step.seconds)
        calls = [call for recorded_call in step.calls for call in self._stage.prepare_calls(recorded_call)]
        return make_tool_reply(*calls, text=step.text) if calls else step.text or "Done."

    def _advance_clock(self, seconds):
        self._clock.advance(max(0, self._start_time + seconds - self._clock.now()))

    def _plan_refetches(self, step, request):
        edits = [
            (call, old_text)
            for call in step.calls
            for old_text, _ in call.replacements
            if contains_lines(self._normalized_history, old_text)
        ]
        references = self._references.find_references(step.written_text)
        if not (edits or references):
            return []
        visible_text = "".join(map(_normalize_message, serialize_request(request)))
        lost_edits = [(call, old_text) for call, old_text in edits if not contains_lines(visible_text, old_text)]
        self.counts.update(dependent_steps=1, edits=len(edits), edits_in_view=len(edits) - len(lost_edits))
        refetches = [self._stage.prepare_reread(call, old_text) for call, old_text in lost_edits]
        missing_names = {
            name
            for name in references
            if not self._references.is_in_view(name, visible_text) and not any(name in text for _, text in lost_edits)
        }
        if missing_names:
            refetches.append(self._stage.prepare_command("", self._references.format_search_output(missing_names)))
        return refetches


class FileStage:
    """Writes the files that a call needs, and returns that call in deepctx's form."""

    def __init__(self, project):
        self._project = project
        self._output_count = 0

    def prepare_calls(self, call):
        if call.name == "read":
            return [self._prepare_read(call)]
        if call.name == "write" and "content" in call.arguments:
            path = self._map_path(call)
            (self._project / path).unlink(missing_ok=True)
            return [make_tool_call("write", path=path, content=call.arguments["content"])]
        if call.replacements:
            return [
                make_tool_call("edit", path=self._ensure_text(call, old), old_string=old, new_string=new)
                for old, new in call.replacements
            ]
        return [self.prepare_command(" ".join(map(str, call.arguments.values())), call.result)]

    def prepare_command(self, recorded_command, output):
        """The recorded command's words are passed to `:`, so that the call has its real size."""
        self._output_count += 1
        (self._project / f"{self._output_count}.out").write_text(output)
        words = " ".join(re.findall(r"\w+", recorded_command))
        return make_tool_call("bash", command=f": {words}; cat {self._output_count}.out")

    def prepare_reread(self, call, old_text):
        path = self._ensure_text(call, old_text)
        line_number = (self._project / path).read_text().partition(old_text)[0].count("\n") + 1
        line_count = old_text.count("\n") + 2 * REREAD_MARGIN_LINES
        return make_tool_call("read", path=path, offset=max(1, line_number - REREAD_MARGIN_LINES), limit=line_count)

    def _prepare_read(self, call):
        path = self._map_path(call)
        file = self._project / path
        offset = max(1, int(call.arguments.get("offset") or 1))
        shown_lines = re.sub(r"(?m)^ *\d+→", "", call.result).rstrip("\n").split("\n")
        is_partial = offset > 1 or "limit" in call.arguments
        lines = file.read_text().split("\n") if is_partial and file.exists() else []
        lines += [""] * (offset - 1 - len(lines))
        lines[offset - 1 : offset - 1 + len(shown_lines)] = shown_lines
        file.write_text("\n".join(lines))
        return make_tool_call("read", path=path, offset=offset, limit=len(shown_lines))

    def _ensure_text(self, call, text):
        path = self._map_path(call)
        file = self._project / path
        if not file.exists() or text not in file.read_text():
            with file.open("a") as stream:
                stream.write(f"\n{text}")
        return path

    def _map_path(self, call):
        recorded_path = Path(call.arguments.get("path") or call.arguments.get("file_path") or "unnamed")
        directory = "src/" + (re.sub(r"\W", "_", recorded_path.parent.name) or "top")
        (self._project / directory).mkdir(parents=True, exist_ok=True)
        return f"{directory}/" + re.sub(r"\.(png|jpe?g|gif|webp|pdf)$", ".txt", recorded_path.name)
