"""What a real process imports before its first paint, and for one prompt with `-p`."""

import re
import subprocess
import sys

import pytest

from tests.support.cli import run_cli
from tests.support.screen import TerminalProcess
from tests.support.server import Reply

NEVER_AT_STARTUP = (
    "PIL",
    "genai_prices",
    "html_to_markdown",
    "httpx2",
    "json5",
    "markdown_it",
    "mcp",
    "pydantic",
    "pygments",
    "pypdfium2",
    "tiktoken",
    "yaml",
    "deepctx.commands.registry",
    "deepctx.context.retention.retained",
    "deepctx.demo",
    "deepctx.permissions.shell_policy",
    "deepctx.sandbox.bubblewrap",
    "deepctx.tui.dialogs",
    "deepctx.tui.flows",
    "deepctx.workspace.mirror",
)
NEVER_BEFORE_FIRST_PAINT = ("httpx", "anyio", "textual.command", "deepctx.commands", "deepctx.headless")
NEVER_IN_HEADLESS_RUN = ("textual", "rich", "socksio", "tree_sitter", "deepctx.tui")
RECORD_MODULES_AT_FIRST_PAINT_PROGRAM = """
import pathlib, sys
from deepctx.util.interpreter import tune_interpreter
tune_interpreter()
from deepctx import cli
from deepctx.tui.app import DeepctxApp

def record_modules(app):
    pathlib.Path("modules.txt").write_text(" ".join(name for name, module in sys.modules.items() if module))
    app.exit()

DeepctxApp.on_ready = record_modules
cli.main()
"""
RESOLVE_LAZY_IMPORTS_PROGRAM = """
import importlib, pkgutil, sys, types
import deepctx
from deepctx.util.interpreter import tune_interpreter
tune_interpreter()
for module_info in pkgutil.walk_packages(deepctx.__path__, "deepctx."):
    importlib.import_module(module_info.name)
visited_names = set()
while pending_names := sys.modules.keys() - visited_names:
    visited_names |= pending_names
    for module in filter(None, map(sys.modules.get, sorted(pending_names))):
        for name, value in list(vars(module).items()):
            if type(value) is types.LazyImportType:
                getattr(module, name)
"""
REPORT_COLLECTOR_STATE_PROGRAM = """
import atexit, gc
from deepctx.__main__ import main
try:
    main()
finally:
    atexit.register(print, "collecting:", gc.isenabled())
"""


@pytest.fixture(autouse=True)
def server_environment(project, server, monkeypatch):
    for name, value in server.build_environment().items():
        monkeypatch.setenv(name, value)


def filter_modules(module_names, packages):
    prefixes = tuple(f"{package}." for package in packages)
    return [name for name in module_names if f"{name}.".startswith(prefixes)]


def test_the_first_paint_loads_no_heavy_module(project):
    with TerminalProcess(program=("-c", RECORD_MODULES_AT_FIRST_PAINT_PROGRAM)) as terminal:
        assert terminal.wait_for_exit() == 0
    module_names = (project / "modules.txt").read_text().split()
    assert "deepctx.tui.prompt.editor" in module_names
    assert filter_modules(module_names, NEVER_AT_STARTUP + NEVER_BEFORE_FIRST_PAINT) == []


def test_one_headless_prompt_loads_no_heavy_module(server):
    server.queue_replies("Hello.")
    process = run_cli("-p", "Hi", env={"PYTHONVERBOSE": "1"})
    module_names = re.findall(r"^import '([\w.]+)'", process.stderr, re.MULTILINE)
    assert process.stdout == "Hello.\n"
    assert "deepctx.providers.transport" in module_names
    assert filter_modules(module_names, NEVER_AT_STARTUP + NEVER_IN_HEADLESS_RUN) == []


def test_every_lazy_import_resolves():
    process = subprocess.run([sys.executable, "-c", RESOLVE_LAZY_IMPORTS_PROGRAM], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_a_headless_run_resumes_garbage_collection_and_flushes_what_exit_handlers_print(project, server, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    (project / "a.py").write_text("x = 1\n")
    server.queue_replies(Reply(calls=[("read", {"path": "a.py"})]), "Done.")
    command = [sys.executable, "-c", REPORT_COLLECTOR_STATE_PROGRAM, "-p", "Look"]
    assert subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True) == "Done.\ncollecting: True\n"


def test_a_project_file_does_not_shadow_a_lazily_imported_module(project, server):
    (project / "httpx.py").write_text("raise SystemExit('the project was imported')\n")
    server.queue_replies("Hello.")
    process = run_cli("-p", "Hi")
    assert (process.stdout, process.stderr) == ("Hello.\n", "")
