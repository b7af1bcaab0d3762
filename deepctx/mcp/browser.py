"""Opening a URL in the user's browser."""

import os
import shlex
import subprocess
import sys
import threading
from contextlib import suppress


def open_browser(url: str) -> None:
    """Start $BROWSER or the desktop's default, if there is one. Callers also show `url`, so a failure is ignored.

    The `webbrowser` module is not used, because its programs would write over the screen or take the terminal.
    """
    default_command = "open" if sys.platform == "darwin" else "xdg-open"
    with suppress(OSError, ValueError):
        words = [word for word in shlex.split(os.environ.get("BROWSER", "")) if word != "%s"]
        process = subprocess.Popen(
            [*(words or [default_command]), url],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=process.wait, daemon=True).start()
