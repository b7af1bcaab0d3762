"""Reading a session together with those that it was handed off from. Their ids form one increasing sequence."""

from collections.abc import Iterator
from typing import NamedTuple

from deepctx.session.entries import AnyEntry, Compaction
from deepctx.session.history import build_rewound_predicate
from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError


class _Segment(NamedTuple):
    session: Session
    entry_ids: range


class Lineage:
    """The entries from `first_id` to `last_id`. Only the ancestors that hold some of them are opened, read-only.

    Attributes:
        problem: Why an ancestor cannot be read, or "".

    """

    def __init__(self, session: Session, first_id: int, last_id: int) -> None:
        self.problem = ""
        self._segments: list[_Segment] = []
        visited_ids = set()
        while session.id not in visited_ids:
            visited_ids.add(session.id)
            handoff = next(session.iter_entries(Compaction), None)
            parent_last_id = handoff.replaced[1] if handoff and handoff.parent else 0
            entry_ids = range(max(first_id, parent_last_id + 1), min(last_id, session.last_id) + 1)
            self._segments.insert(0, _Segment(session, entry_ids))
            if not (handoff and handoff.parent) or first_id > parent_last_id:
                break
            try:
                session = Session.open_read_only(handoff.parent, session.store)
            except DeepctxError as error:
                self.problem = f"Ids up to {parent_last_id} are in an earlier session, which cannot be read: {error}"
                break
            last_id = min(last_id, parent_last_id)  # the parent may have been continued since

    def iter_entries(self, *, include_rewound: bool) -> Iterator[AnyEntry]:
        """Decode the entries one at a time, oldest first."""
        for session, entry_ids in self._segments:
            is_rewound = build_rewound_predicate(session)
            for entry_id in entry_ids:
                if entry_id in session and (include_rewound or not is_rewound(entry_id)):
                    yield session.read_entry(entry_id)
