"""All state that is derived from a session log."""

from collections.abc import Callable, Iterable
from typing import Literal, Protocol

from deepctx.context.breakdown import MessageBreakdown
from deepctx.context.history import History
from deepctx.context.items import Item
from deepctx.context.outline import Outline
from deepctx.context.token_estimator import TokenEstimator, UsageReport
from deepctx.context.tokenizer import Tokenizer
from deepctx.context.usage import SizeSample, UsageTracker
from deepctx.providers.base import ModelInfo
from deepctx.session import entries

_REWRITE_REASONS: frozendict[type[entries.AnyEntry], str] = frozendict(
    {
        entries.Pruning: "a pruning",
        entries.Compaction: "a compaction",
        entries.Prefix: "a change of instructions or tools",
        entries.SummaryRevision: "an edited summary",
        entries.Restore: "a restored item",
        entries.CompactionUndo: "an undo",
        entries.Rewind: "a rewind",
        entries.RewindUndo: "a redo",
        entries.ModelChange: "a change of model",
    }
)


class EntrySource(Protocol):
    """The part of a session that `build_context` reads."""

    def iter_entries(self, *kinds: type[entries.AnyEntry]) -> Iterable[entries.AnyEntry]:
        """Iterate over the entries of the given types, or over all of them, in log order."""

    def read_entry(self, entry_id: int, /) -> entries.AnyEntry:
        """Return one entry."""


class RevertedEntries:
    """The ids that undos and rewinds have reverted. These act backward, so they are collected before the replay."""

    def __init__(self, reversals: Iterable[entries.AnyEntry]) -> None:
        self.undo_ids: dict[int, int] = {}  # by the id of the undone compaction
        self.rewound_ranges: dict[int, range] = {}  # by the id of the rewind
        for entry in reversals:
            if isinstance(entry, entries.CompactionUndo):
                self.undo_ids[entry.target] = entry.id
            elif isinstance(entry, entries.Rewind):
                self.rewound_ranges[entry.id] = range(entry.target, entry.id)
            elif isinstance(entry, entries.RewindUndo):
                self.rewound_ranges.pop(entry.target, None)

    def __contains__(self, entry_id: int) -> bool:
        return entry_id in self.undo_ids or any(entry_id in ids for ids in self.rewound_ranges.values())

    def __bool__(self) -> bool:
        return bool(self.undo_ids or self.rewound_ranges)


class Context:
    """The result of applying a log's entries in order. Only `apply` changes it."""

    def __init__(
        self, read_entry: Callable[[int], entries.AnyEntry], tokenizer: Tokenizer, reverted: RevertedEntries
    ) -> None:
        self.reverted = reverted
        self.history = History(read_entry)
        self.outline = Outline()
        self.estimator = TokenEstimator(tokenizer)
        self.breakdown = MessageBreakdown(self.history, self.estimator)
        self.removed_tokens = {"pruning": 0, "compaction": 0}
        self.usage = UsageTracker()
        self.size_samples: list[SizeSample] = []
        self.prefix = entries.Prefix(system="")
        self.pins: list[entries.Pin] = []  # replaced on each change, never mutated
        self.mode: entries.Mode = "ask"
        self.announced_pins = self.pins  # as last reported to the model
        self.announced_mode: entries.Mode = self.mode
        self.model: entries.ModelChange | None = None
        self.name = ""
        self.checkpoint_count = 0
        self.is_last_compaction_undone = False
        self._window_limits: dict[str, entries.WindowLimit] = {}
        self._last_invalid_usage_id = 0  # counts made under a compaction that was later undone describe another context

    @property
    def items(self) -> list[Item]:
        """The messages of the next request."""
        return self.history.items

    @property
    def checkpoints(self) -> list[entries.Compaction]:
        """The compactions in effect, oldest first."""
        return self.history.checkpoints

    @property
    def requests(self) -> list[entries.UserMessage]:
        """Every user message that was not rewound, compacted ones included."""
        return self.history.requests

    @property
    def plan(self) -> tuple[entries.PlanItem, ...]:
        """The model's latest plan."""
        return self.history.plan

    @property
    def file_actions(self) -> dict[str, Literal["read", "changed"]]:
        """What the model has done to each path, most recent last."""
        return self.history.file_actions

    @property
    def turn_changed_paths(self) -> list[str]:
        """The files that edits and commands have changed since the last user message."""
        return list(self.history.turn_changed_paths)

    @property
    def pinned_ids(self) -> set[int]:
        """The ids of pinned messages. Pinned rules have none."""
        return {pin.target for pin in self.pins if pin.target}

    def get_window(self, model: ModelInfo) -> int:
        """Return the model's window, lowered by a learned limit until the settings or the server name another."""
        limit = self._window_limits.get(model.name)
        if limit is None or (model.window != limit.assumed_window and model.window_source in ("settings", "server")):
            return model.window
        return min(model.window, limit.window)

    def apply(self, entry: entries.AnyEntry) -> None:
        """Apply the next entry. A new undo or rewind acts backward: call `build_context` again instead."""
        if reason := _REWRITE_REASONS.get(type(entry)):
            self.usage.note_rewrite(reason)
        if not isinstance(entry, entries.ToolResult | entries.UserMessage):
            self._apply_to_session(entry)
        if not (self.reverted and entry.id in self.reverted):
            self._apply_to_conversation(entry)
            self.outline.add(entry)

    def _apply_to_conversation(self, entry: entries.AnyEntry) -> None:
        """Apply the effects that a rewind reverts."""
        match entry:
            case entries.ToolResult() | entries.UserMessage():
                self.history.add(entry)
            case entries.AssistantMessage():
                if entry.usage.input and not entry.rewritten and entry.id > self._last_invalid_usage_id:
                    report = UsageReport(entry.usage.input, self.prefix, self.items, len(self.items))
                    self.estimator.add_report(entry.model, report)
                self.history.add(entry)
            case entries.Note():
                self.history.add(entry)
                if entry.kind == "state":
                    self._mark_state_announced()
            case entries.WorkspaceChange():
                for transition in entry.files:
                    is_deleted = transition.after == entries.FileVersion() and not transition.problem
                    self.history.mark_file_changed(transition.path, entry.id, is_deleted=is_deleted)
            case entries.Pruning():
                self.history.prune(entry)
                self.removed_tokens["pruning"] += max(entry.before - entry.after, 0)
            case entries.Restore():
                self.history.restore(entry.target)
            case entries.Compaction():
                self.history.compact(entry)
                self.removed_tokens["compaction"] += max(entry.before - entry.after, 0)
                self._mark_state_announced()
                self.is_last_compaction_undone = False

    def _apply_to_session(self, entry: entries.AnyEntry) -> None:
        """Apply the effects that survive a rewind: usage, and the user's choices for the session."""
        match entry:
            case entries.AssistantMessage():
                self.usage.add_request("turn", entry.model, entry.usage, entry.cost, entry.at - entry.seconds)
                if entry.usage.input:
                    self.size_samples.append(SizeSample(entry.id, entry.at, entry.usage.input))
            case entries.AuxiliaryUsage():
                self.usage.add_request(entry.purpose, entry.model, entry.usage, entry.cost, entry.at)
            case entries.Pruning():
                removed_tokens = entry.before - entry.after
                sample = SizeSample(entry.id, entry.at, entry.after, "pruning", removed_tokens, entry.recached)
                self.size_samples.append(sample)
                if entry.cause in ("cache-ttl", "cold", "paid-off", "room"):
                    self.usage.add_pruning()
                if entry.cause == "cache-ttl":
                    self.usage.reset_idle_time(entry.at)
            case entries.Refetch():
                self.usage.add_refetch(entry)
                self.history.activity.mark_refetched(entry.target)
            case entries.Compaction():
                sample = SizeSample(entry.id, entry.at, entry.after, "checkpoint", entry.before - entry.after)
                self.size_samples.append(sample)
                self.checkpoint_count = entry.number
                if undo_id := self.reverted.undo_ids.get(entry.id):
                    self._last_invalid_usage_id = max(self._last_invalid_usage_id, undo_id)
            case entries.Prefix():
                self.prefix = entry
                self.history.invalidate_reasoning()
            case entries.SummaryRevision():
                self.history.revise_summary(entry)
            case entries.CompactionUndo():
                self.history.invalidate_reasoning()
                self.is_last_compaction_undone = True
            case entries.Rewind() if entry.id in self.reverted.rewound_ranges:
                self.pins = [pin for pin in self.pins if pin.target < entry.target]
            case entries.Pin():
                self.pins = [*self.pins, entry]
            case entries.Unpin():
                self.pins = [pin for pin in self.pins if pin.id != entry.target]
            case entries.ModeChange():
                self.mode = entry.mode
            case entries.ModelChange():
                self.model = entry
            case entries.WindowLimit():
                self._window_limits[entry.model] = entry
            case entries.Rename():
                self.name = entry.name

    def _mark_state_announced(self) -> None:
        self.announced_pins = self.pins
        self.announced_mode = self.mode


def build_context(log: EntrySource, tokenizer: Tokenizer) -> Context:
    """Replay a whole log."""
    reverted = RevertedEntries(log.iter_entries(entries.CompactionUndo, entries.Rewind, entries.RewindUndo))
    context = Context(log.read_entry, tokenizer, reverted)
    for entry in log.iter_entries():
        context.apply(entry)
    return context
