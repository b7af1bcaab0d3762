"""The branches of a session whose rows name their parents."""

from collections.abc import Iterator

from deepctx.importers.events import Content, Rollback
from deepctx.session.entries import UserMessage


class RowTree:
    """Finds the branch that the session ended on, and turns every other branch into a rollback.

    Branches fork at requests. Rows that merely share a parent, as the results of parallel calls do, stay together.
    """

    def __init__(self) -> None:
        self._request_by_key: dict[str, str | None] = {}  # the nearest request at or above each row
        self._previous_requests: dict[str, str | None] = {}  # for each request, the one before it on its branch
        self._last_request: str | None = None
        self._live_requests: set[str | None] | None = None
        self._abandoned_request_count = 0

    def add_row(self, key: str, parent_key: str | None, *, is_request: bool, is_root: bool = False) -> None:
        """Record a row, in file order. One whose parent is missing continues the row before it."""
        if key in self._request_by_key:
            return
        request = None if is_root else self._request_by_key.get(parent_key or "", self._last_request)
        if is_request:
            self._previous_requests[key] = request
            request = key
        self._request_by_key[key] = request
        self._last_request = request

    def apply_branches(self, key: str, contents: Iterator[Content]) -> Iterator[Content]:
        """Pass on the contents of the row `key`, after a rollback if the rows before it were abandoned."""
        is_live = self._request_by_key.get(key) in self._get_live_requests()
        for content in contents:
            if is_live and self._abandoned_request_count:
                yield Rollback(self._abandoned_request_count)
                self._abandoned_request_count = 0
            if not is_live and isinstance(content, UserMessage):
                self._abandoned_request_count += 1
            if is_live or self._abandoned_request_count:
                yield content

    def _get_live_requests(self) -> set[str | None]:
        if self._live_requests is None:
            self._live_requests = {None}
            request = self._last_request
            while request is not None:
                self._live_requests.add(request)
                request = self._previous_requests[request]
        return self._live_requests
