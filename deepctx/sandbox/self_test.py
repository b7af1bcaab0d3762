"""Proves that a backend confines a command, using only files and a listener that the test creates."""

import socket
import subprocess
import tempfile
from pathlib import Path

from deepctx.sandbox.profile import SandboxBackend, SandboxProfile
from deepctx.util.errors import SandboxError
from deepctx.util.text import truncate_line

TIMEOUT_SECONDS = 30
_MAX_CAUSE_CHARS = 300
_SUCCESS_OUTPUT = "confined"
_SCRIPT = f"""
fail() {{ echo "a sandboxed command $1"; exit 1; }}
exec 2>/dev/null
echo > created || fail "cannot write to the project"
echo > protected && fail "can write to a protected file"
echo > ../readable/created && fail "can write outside the project"
read -r < hidden && fail "can read a hidden file"
: < "/dev/tcp/127.0.0.1/$port" && fail "can connect to a port outside"
echo {_SUCCESS_OUTPUT}
"""


def run_self_test(backend: SandboxBackend) -> None:
    """Raise SandboxError unless `backend` runs a command, and blocks its forbidden reads, writes and connections."""
    with tempfile.TemporaryDirectory(prefix="deepctx-") as name, socket.create_server(("127.0.0.1", 0)) as listener:
        root = Path(name).resolve()
        profile = _create_profile(root)
        argv = backend.build_argv(profile, root / "project", f"port={listener.getsockname()[1]}{_SCRIPT}")
        try:
            process = subprocess.run(
                argv,
                cwd=root / "project",
                env={},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(f"its self-test did not finish in {TIMEOUT_SECONDS} seconds.") from None
    output = process.stdout.decode(errors="replace").strip()
    if output != _SUCCESS_OUTPUT:
        cause = truncate_line(output, _MAX_CAUSE_CHARS) or f"exit status {process.returncode}"
        raise SandboxError(f"its self-test failed ({cause}). Run deepctx outside other sandboxes, or use another mode.")


def _create_profile(root: Path) -> SandboxProfile:
    for name in ("project", "readable", "temporary"):
        (root / name).mkdir()
    project = root / "project"
    for name in ("protected", "hidden"):
        (project / name).write_text("content\n")
    return SandboxProfile(
        {
            project: "writable",
            project / "protected": "protected",
            project / "hidden": "hidden",
            root / "readable": "readable",
        },
        root / "temporary",
    )
