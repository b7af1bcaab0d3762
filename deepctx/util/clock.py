"""The source of time, injected so that tests never wait for a cache TTL or a retry delay."""

import asyncio
import time


class Clock:
    """The system's wall clock."""

    def now(self) -> float:
        """Return the seconds since the Unix epoch."""
        return time.time()

    async def sleep(self, seconds: float) -> None:
        """Suspend the calling task for `seconds`."""
        await asyncio.sleep(seconds)
