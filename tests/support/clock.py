"""A `Clock` that tests control."""

import asyncio

from deepctx.util.clock import Clock


class FakeClock(Clock):
    """Time passes only in `advance`. With `instant`, `sleep` advances the time and returns immediately."""

    def __init__(self, instant=False):
        self.time = 1_800_000_000.0
        self.instant = instant
        self.sleep_durations = []
        self._sleepers = []

    def now(self):
        return self.time

    async def sleep(self, seconds):
        self.sleep_durations.append(seconds)
        if self.instant or seconds <= 0:
            self.time += max(0, seconds)
            return await asyncio.sleep(0)
        future = asyncio.get_running_loop().create_future()
        self._sleepers.append((self.time + seconds, future))
        return await future

    def advance(self, seconds):
        self.time += seconds
        for deadline, future in self._sleepers:
            if deadline <= self.time and not future.done():
                future.set_result(None)
        self._sleepers = [(deadline, future) for deadline, future in self._sleepers if not future.done()]
