"""Shared fixtures. They isolate every test from the developer's settings, keys, sessions and proxies."""

import os

import pytest
from hypothesis import settings

lazy from tests.support.server import ModelServer
lazy from tests.support.tool_harness import ToolHarness

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_CLEARED_PREFIXES = (
    "DEEPCTX_",
    "DEEPSEEK_",
    "ANTHROPIC_",
    "OPENAI_",
    "OPENROUTER_",
    "GEMINI_",
    "CLAUDE_",
    "COPILOT_",
    "TIKTOKEN_",
)
_CLEARED_VARIABLES = ("CONTEXT_WINDOW", "AUTO_COMPACT_WINDOW", "NO_COLOR", "VISUAL", "EDITOR")


@pytest.fixture(autouse=True)
def home(tmp_path, tmp_path_factory, monkeypatch):
    """An empty DEEPCTX_HOME, with DEEPCTX_OFFLINE set. HOME is empty too: other agents' files are read from it."""
    for name in list(os.environ):
        if name.startswith(_CLEARED_PREFIXES) or name in _CLEARED_VARIABLES or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    directory = tmp_path / "home"
    directory.mkdir()
    monkeypatch.setenv("DEEPCTX_HOME", str(directory))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
    monkeypatch.setenv("DEEPCTX_OFFLINE", "1")
    return directory


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, which is the working directory."""
    directory = tmp_path / "project"
    (directory / ".git").mkdir(parents=True)
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def server():
    """A ModelServer that implements every wire format."""
    with ModelServer() as model_server:
        yield model_server


@pytest.fixture
async def create_harness(project):
    """A factory for ToolHarness objects in the project, which are closed after the test."""
    harnesses = []

    def create(**options):
        harnesses.append(ToolHarness(project, **options))
        return harnesses[-1]

    yield create
    for created in harnesses:
        await created.close()


@pytest.fixture
def harness(create_harness):
    """A ToolHarness that needs no approvals."""
    return create_harness(allow_all=True)
