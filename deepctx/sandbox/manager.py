"""The sandbox of one run. Nothing is loaded or started until it is first needed."""

import asyncio
import sys
import threading
from pathlib import Path
lazy import tempfile

from deepctx.permissions.policy import PermissionPolicy
from deepctx.util.errors import DeepctxError, SandboxError
lazy from deepctx.sandbox.bubblewrap import BubblewrapBackend
lazy from deepctx.sandbox.command import SandboxedCommand
lazy from deepctx.sandbox.profile import SandboxBackend
lazy from deepctx.sandbox.project_scanner import ProjectScanner
lazy from deepctx.sandbox.seatbelt import SeatbeltBackend
lazy from deepctx.sandbox.self_test import run_self_test


class SandboxManager:
    """Decides which commands are sandboxed, and owns what they share: a backend and a temporary directory."""

    def __init__(self) -> None:
        self._start_lock = threading.Lock()
        self._state: _RunningSandbox | None = None
        self._problem: str | None = None

    def require_available(self) -> None:
        """Raise SandboxError, with the cause and the fix, if the self-test fails. The first call blocks to run it."""
        self._start_sandbox()

    async def find_problem(self) -> str | None:
        """Return why the auto mode is unavailable, or None if it is available."""
        try:
            await asyncio.to_thread(self._start_sandbox)
        except SandboxError as error:
            return str(error)
        return None

    async def prepare_command(
        self, policy: PermissionPolicy, command: str, *, is_sandbox_requested: bool
    ) -> SandboxedCommand | None:
        """Return the runner for `command`, or None if it is to run outside the sandbox.

        This precedes the permission check, so that a later change of mode cannot unconfine an allowed command.
        """
        isolation = await asyncio.to_thread(policy.select_isolation, command, is_sandbox_requested=is_sandbox_requested)
        if isolation == "none":
            return None
        if isolation == "search" and await self.find_problem():
            return None  # the permission check then asks
        state = await asyncio.to_thread(self._start_sandbox)
        return SandboxedCommand(
            state.backend, state.scanner, state.private_directory, policy, is_search=isolation == "search"
        )

    def close(self) -> None:
        """End every sandboxed process, and delete the temporary directory. This blocks."""
        with self._start_lock:
            if self._state:
                self._state.close()
                self._state = None

    def _start_sandbox(self) -> _RunningSandbox:
        with self._start_lock:
            if self._state is None and self._problem is None:
                try:
                    self._state = _RunningSandbox()
                except (DeepctxError, OSError) as error:
                    self._problem = f"The auto mode needs a sandbox, but {error}"
            if self._state is None:
                raise SandboxError(self._problem)
            return self._state


class _RunningSandbox:
    """A backend that has passed the self-test, with the state that its commands share."""

    def __init__(self) -> None:
        self.backend = _create_backend()
        try:
            run_self_test(self.backend)
            self._temporary = tempfile.TemporaryDirectory(prefix="deepctx-sandbox-", ignore_cleanup_errors=True)
        except BaseException:
            self.backend.close()
            raise
        self.private_directory = Path(self._temporary.name).resolve()
        self.scanner = ProjectScanner()

    def close(self) -> None:
        self.backend.close()
        self.scanner.close()
        self._temporary.cleanup()


def _create_backend() -> SandboxBackend:
    backend_types: dict[str, type[SandboxBackend]] = {"linux": BubblewrapBackend, "darwin": SeatbeltBackend}
    if sys.platform not in backend_types:
        raise SandboxError(f"there is none for {sys.platform}. Use another mode.")
    return backend_types[sys.platform]()
