"""Marks the tests that need a working sandbox."""

import os
from functools import cache

import pytest

from deepctx.sandbox.manager import SandboxManager
from deepctx.util.errors import SandboxError

IS_SANDBOX_REQUIRED = bool(os.environ.get("REQUIRE_SANDBOX"))


@cache
def find_sandbox_problem():
    sandbox = SandboxManager()
    try:
        sandbox.require_available()
    except SandboxError as error:
        return str(error)
    finally:
        sandbox.close()
    return None


def require_sandbox():
    """Skip the test if the self-test fails, or fail it if REQUIRE_SANDBOX is set."""
    if problem := find_sandbox_problem():
        (pytest.fail if IS_SANDBOX_REQUIRED else pytest.skip)(problem)
