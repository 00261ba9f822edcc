"""When the next call may start: within the configured rate limit, and slower while throttled."""

import asyncio
import math
from bisect import bisect_right
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import pairwise
from time import thread_time

from aiolimiter import AsyncLimiter

_REFUSALS_TO_SLOW_DOWN = 3  # within a second; a stray one delays only its own call
_SECONDS_COMPARED, _SHARE_OF_LIMIT = 4, 0.94
_HEADROOM = 1  # extra calls a second, so that random refusals cannot drive the pace to zero
_DOUBLING_S = 4
_RECOVERED_S = 20
_PAUSE_SHARE, _LONGEST_PAUSE_S = 0.5, 5
_REMEMBERED_CALLS = 4096
_MOST_BUSY = 0.5  # of the event loop's time, while calls are timed

Sleep = Callable[[float], Awaitable[None]]


def limiter(per_second: float | None) -> AsyncLimiter | None:
    # A bucket of one spaces the requests evenly; a larger one would open with a burst.
    return AsyncLimiter(1, 1 / per_second) if per_second else None


class Pacer:
    """A throttled server gets about as many calls a second as it last accepted, evenly spaced.

    The pace then rises with the cube of the time since the last refusal: it stays near a limit that
    holds, and soon leaves one that has lifted.

    With `is_timed`, calls are also spaced by the processor time that each has cost us, so that
    replies do not queue in this process.
    """

    def __init__(self, configured: AsyncLimiter | None = None, is_timed: bool = False) -> None:
        self._configured, self._is_timed, self._started = configured, is_timed, 0
        self._queue = asyncio.Lock()
        self._accepted: deque[float] = deque(maxlen=_REMEMBERED_CALLS)  # start times
        self._refusals: deque[float] = deque(maxlen=_REFUSALS_TO_SLOW_DOWN)
        self._per_second = math.inf
        self._resume_at = self._last_slot = -math.inf

    async def turn(self, sleep: Sleep) -> float:
        """Waits until a call may start, and returns that time."""
        clock = asyncio.get_running_loop().time
        if self._configured or self._is_timed or clock() < self._resume_at + _RECOVERED_S:
            async with self._queue:
                await self._wait(sleep, clock)
        self._started += 1
        self._accepted.append(now := clock())
        return now

    def refused(self, started_at: float, hold_s: float) -> None:
        """Record that the call begun at `started_at` was throttled, and pause for `hold_s`."""
        now = asyncio.get_running_loop().time()
        with suppress(ValueError):
            self._accepted.remove(started_at)
        if now > self._resume_at + _RECOVERED_S:
            self._per_second = math.inf
        self._refusals.append(now)
        is_repeated = len(self._refusals) == _REFUSALS_TO_SLOW_DOWN and now - self._refusals[0] < 1
        is_slowed = self._per_second < math.inf
        if is_slowed and hold_s <= 1:
            hold_s = 0  # Retry-After is rounded up to a second, and the pace is more exact
        if is_repeated or is_slowed:
            hold_s = max(hold_s, self._slow_down(now))
        if hold_s:
            self._resume_at = max(self._resume_at, now + hold_s)

    def _slow_down(self, now: float) -> float:
        """Lower the pace, and return a pause that grows while the server accepts nothing."""
        if not self._accepted:
            self._accepted.append(now)  # the pause has to be measured from some time
        latest = self._accepted[-1]
        # The best of a few seconds, because the last may have been mostly a pause.
        ends = [bisect_right(self._accepted, latest - ago) for ago in range(_SECONDS_COMPARED + 1)]
        limit = max(end - start for end, start in pairwise(ends))
        self._per_second = _SHARE_OF_LIMIT * limit + _HEADROOM
        pause_s = min(_PAUSE_SHARE * (now - latest), _LONGEST_PAUSE_S)
        return max(pause_s, 1 / self._per_second)

    async def _wait(self, sleep: Sleep, clock: Callable[[], float]) -> None:
        await sleep(0)  # raises if the run was stopped while this call queued
        while True:
            while (wait_s := (slot := self._next_slot(clock())) - clock()) > 0:
                await sleep(wait_s)
            if self._configured:
                await self._configured.acquire()
            if clock() >= self._resume_at:  # otherwise a call was throttled while we waited
                break
        # Timers fire late. Counting from the slot keeps the pace; the bound keeps idle time from
        # being spent as a burst.
        self._last_slot = max(slot, clock() - 0.005)

    def _next_slot(self, now: float) -> float:
        calm_s = min(max(0.0, now - self._resume_at), _RECOVERED_S)
        per_second = self._per_second * (1 + (calm_s / _DOUBLING_S) ** 3)
        own_s = thread_time() / (self._started + 1) if self._is_timed else 0
        return max(self._resume_at, self._last_slot + max(1 / per_second, own_s / _MOST_BUSY))
