import json

import pytest

from deepctx.settings.load import load_settings


def write_source(path, content):
    if isinstance(content, dict):
        content = json.dumps(content)
    if isinstance(content, str):
        content = content.encode()
    if content is not None:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)


@pytest.fixture
def load_sources(home, project, monkeypatch):
    """Write the given files, each from a dict, text or bytes, and load the settings. Files persist between calls."""

    def load_sources(user=None, *, project_file=None, mcp=None, env=None, flags=None, trust=False, switched=None):
        write_source(home / "settings.json", user)
        write_source(project / ".deepctx/settings.json", project_file)
        write_source(project / ".mcp.json", mcp)
        with monkeypatch.context() as patch:
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            return load_settings(project, flags or {}, trust=trust, switched=switched or {})

    return load_sources
