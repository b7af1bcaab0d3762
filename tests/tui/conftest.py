import threading

import pytest

from deepctx.tui.dialogs.interruption import InterruptingDialog


@pytest.fixture
def model(server, project, monkeypatch):
    """The test server, as the provider that the environment names."""
    for name, value in server.build_environment().items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture
def gate():
    """An event that holds a reply back until it is set."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def no_enter_guard(monkeypatch):
    """Let an approval dialog accept Enter as soon as it opens."""
    monkeypatch.setattr(InterruptingDialog, "ENTER_GUARD_SECONDS", 0)
