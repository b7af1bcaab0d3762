"""The inputs of one planning pass, gathered once."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from deepctx.context.budget import Budget
from deepctx.context.items import Item
from deepctx.context.retention.open_reads import get_read_status
from deepctx.context.tracking.anchors import LineReader, SourceFiles
from deepctx.context.tracking.observations import Observation

MAX_FILE_COUNT = 100


class RetentionSnapshot:
    """The recent messages, the files that they touched as they are now, and the status of each read."""

    def __init__(self, budget: Budget, files: SourceFiles, kept_items: list[Item] | None = None) -> None:
        """Omit the attachments that `kept_items` still show. By default, these are all items of the context."""
        history = budget.context.history
        self.budget = budget
        self.files = files
        self.step = history.step
        self.refetched_ids = history.activity.refetched_ids
        items = history.items if kept_items is None else kept_items
        request_ids = {item.id for item in items if item.attached_paths or item.id in history.shortened_requests}
        self.observations = [
            observation
            for observation in history.observations.load_observations()
            if observation.kind != "attachment" or observation.id not in request_ids
        ]
        self.reads = get_read_status(budget)
        accesses: dict[str, list[Observation]] = defaultdict(list)
        for observation in self.observations:
            if observation.path:
                accesses[observation.path].append(observation)
        recent_paths = sorted(accesses, key=lambda path: accesses[path][-1].id)[-MAX_FILE_COUNT:]
        self.accesses_by_path = {path: accesses[path] for path in recent_paths}  # least recently used first
        self._accesses_by_id = {access.id: access for path in recent_paths for access in accesses[path]}

    def locate(self, access: Observation, path: str) -> list[range]:
        """Return the current lines of `path` that `access` showed or changed."""
        file = self.files.get_file(path)
        if access.action == "write":
            return [range(len(file.lines))]
        return file.locate(access.id, access.passages)

    def can_reread(self, result_id: int) -> bool:
        """Return whether the result is from a file that can be read now."""
        access = self._accesses_by_id.get(result_id)
        return access is not None and bool(self.files.get_file(access.path).lines)

    def is_outdated(self, result_id: int) -> bool:
        """Return whether the file no longer holds the lines that a read showed. It must be readable."""
        access = self._accesses_by_id[result_id]
        if self.budget.context.history.outdated_note_ids.get(access.path, 0) > result_id:
            return True  # also after a formatter, whose changes the line keys ignore
        return not all(map(self.files.get_file(access.path).find_unchanged, access.passages))

    def parse_sources(self) -> None:
        """Read and parse the files and messages ahead of their use. That is most of a pass, and safe in a thread."""
        for observation in self.observations:
            _ = observation.names
            if observation.call:
                _ = observation.named_lines, observation.line_keys
            elif observation.result is None:
                _ = observation.words
        for path, accesses in self.accesses_by_path.items():
            file = self.files.get_file(path)
            for access in accesses:
                for span in self.locate(access, path):
                    file.get_named_lines(span)

    def get_idle_steps(self, observation: Observation) -> int:
        """Return the age of a message. A read starts to age when the model acts on it."""
        return self.step - self.reads.acted_steps.get(observation.id, observation.step)


async def preload_sources(budget: Budget, read_lines: LineReader) -> SourceFiles:
    """Do the parsing for the next planning pass in a thread. The context may change meanwhile."""
    files = budget.context.history.observations.open_files(read_lines)
    await asyncio.to_thread(RetentionSnapshot(budget, files).parse_sources)
    return files


def find_whole_ids(items: Iterable[Item]) -> set[int]:
    """Return the ids of the replies and results that `items` show in full."""
    return {item.id for item in items if item.kind in ("assistant", "result") and not item.is_pruned}
