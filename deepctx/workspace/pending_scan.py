"""The file in a session's directory that says that a command has started, and that its changes are not logged yet."""

import os
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError
from deepctx.util.files import write_atomically

_FILE_NAME = "pending-scan.json"


class PendingScan(Struct, frozen=True):
    """What the next run needs to complete the scan after a command, if this one is killed first."""

    label: str  # redacted
    since: int  # for the `WorkspaceChange`
    baseline_time_ns: int  # of the scan before the command; it tells whether the mirror is still as that scan left it
    next_baseline_time_ns: int | None = None  # of a later scan that is logged, and may or may not be committed
    last_active_ns: int = 0  # the file's modification time: the end of the command, or its start if it never ended


def save_pending_scan(session: Session, scan: PendingScan) -> None:
    """Write the file. If that fails, only the recovery from a kill is lost."""
    with suppress(DeepctxError, OSError):
        write_atomically(session.directory / _FILE_NAME, msgspec.json.encode(scan), durable=False)


def announce_next_baseline(session: Session, scan_time_ns: int) -> None:
    """If a scan is pending, also accept the mirror as the scan of `scan_time_ns` is about to leave it."""
    if scan := load_pending_scan(session):
        save_pending_scan(session, replace(scan, next_baseline_time_ns=scan_time_ns))


def mark_command_end(session: Session) -> None:
    """Record the present time as `last_active_ns`."""
    with suppress(OSError):
        os.utime(session.directory / _FILE_NAME)


def load_pending_scan(session: Session) -> PendingScan | None:
    """Return the scan that the last run left pending, if any."""
    path = session.directory / _FILE_NAME
    try:
        scan = msgspec.json.decode(path.read_bytes(), type=PendingScan)
        return replace(scan, last_active_ns=path.stat().st_mtime_ns)
    except OSError, msgspec.DecodeError:
        return None


def delete_pending_scan(session: Session) -> None:
    """Remove the file, if it exists."""
    with suppress(OSError):
        (session.directory / _FILE_NAME).unlink()
