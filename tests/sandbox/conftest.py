import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sandbox import require_sandbox


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    """A home directory that commands can see. Being on PATH exposes it, although the sandbox has its own /tmp."""
    directory = tmp_path / "user"
    directory.mkdir()
    monkeypatch.setenv("HOME", str(directory))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{directory}", prepend=":")
    return directory


@pytest.fixture
def repository(project, user_home):
    subprocess.run(["git", "init", "--quiet"], check=True)
    return project


@pytest.fixture
def auto(repository, create_harness):
    """A ToolHarness in the auto mode."""
    require_sandbox()
    return create_harness(mode="auto")


@pytest.fixture
def without_sandbox(tmp_path, monkeypatch):
    """Put a bubblewrap on PATH that fails as it does in a container."""
    program = tmp_path / "bin/bwrap"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    return program
