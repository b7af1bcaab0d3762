"""Process-wide interpreter settings that shorten the start and the exit. The entry point applies them first."""

import atexit
import gc
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
lazy from pathlib import Path

GC_THRESHOLD_OBJECTS = 10_000
_LAZY_LIBRARIES = frozenset({"anyio", "h11", "httpcore", "httpx", "mcp", "msgspec", "rich", "textual"})
# Every module-level import in these packages is lazy. Other packages may import a module for its side effects.
LAZY_PACKAGES = sys.stdlib_module_names | _LAZY_LIBRARIES | {"deepctx"}
_EAGER_MODULES = frozenset({"httpcore", "httpx"})  # they read their own exports through locals()
_START_TIME = time.time()


def tune_interpreter() -> None:
    """Defer each import in `LAZY_PACKAGES` to the first use of its name, and suspend garbage collection."""
    sys.set_lazy_imports_filter(_allows_lazy_import)
    sys.set_lazy_imports("all")
    # httpx would import its own command line, with rich and pygments: more than half of its import time.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    gc.disable()  # the start allocates many objects and no garbage


def is_installation_replaced() -> bool:
    """Whether deepctx was reinstalled since this process started, so that a lazy import mixes two versions."""
    try:
        return Path(__file__).stat().st_ctime > _START_TIME
    except OSError:
        return True


def resume_garbage_collection() -> None:
    """End the suspension, once the start is over. The objects so far live until exit, so no collection visits them."""
    if not gc.isenabled():
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD_OBJECTS)
        gc.enable()


@contextmanager
def skip_teardown() -> Iterator[None]:
    """If the block raises SystemExit, end the process without freeing its objects one by one.

    Threads are still joined, and `atexit` handlers that were registered within the block still run.
    """
    exit_status = None

    def exit_immediately() -> None:
        if isinstance(exit_status, int):
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError):  # closed
                    stream.flush()
            os._exit(exit_status)

    atexit.register(exit_immediately)  # handlers run in reverse order, so this one is the last
    try:
        yield
    except SystemExit as request:
        exit_status = request.code
        raise


def _allows_lazy_import(importing_module: str | None, imported_module: str, names: tuple[str, ...] | None) -> bool:
    if importing_module is None or importing_module in _EAGER_MODULES:
        return False
    return importing_module.partition(".")[0] in LAZY_PACKAGES
