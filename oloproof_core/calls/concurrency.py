"""How many calls may be in flight: a limit that falls on failures and may find its own level."""

import asyncio
import math
from collections import deque
from typing import NamedTuple

from oloproof_core.calls.probing import Attempt, Learned, Prober
from oloproof_core.errors import CallFailed

_SLOW_S = 1  # a refusal comes sooner
_HEAD_START_S = 0.05  # so that a new call cannot reach the server before a repeat
_RECENT_ANSWERS = 32
_SHORTEST_OUTAGE = 8  # failures in a row
_LONGEST_WAIT = 64  # in rounds of answers, before a limit that was refused is tried again


class Bounds(NamedTuple):
    """With no `ceiling` above it, `start` is a set number, which falls only on throttling."""

    start: int
    ceiling: int = 0
    timeout_s: float = 0

    @property
    def is_adaptive(self) -> bool:
        return self.ceiling > self.start

    def part(self, share: float) -> Bounds:
        """For one of several callers that together must keep to these bounds."""
        start = max(1, round(self.start * share))
        return self._replace(start=start, ceiling=int(self.ceiling * share))


class ConcurrencyLimit:
    """Admits attempts in order of arrival, up to a window that is never above `level`.

    `level` is the number of calls to have open, which the prober moves by their latency. The window
    responds to failures at once. If an attempt fails with more in flight than any that was answered
    lately, the window falls below that number, and later grows by one for each answer. Other
    failures come at any load, and leave it alone.
    """

    def __init__(self, bounds: Bounds, learned: Learned | None = None) -> None:
        self.bounds = bounds
        self.prober = Prober(*bounds, learned) if bounds.is_adaptive else None
        self._window = self.level
        self._waiting: deque[tuple[asyncio.Future[None], float]] = deque()
        self._head_starts: deque[float] = deque()  # the `at_most` of repeats just admitted
        self._admitted = self._in_flight = 0  # an admitted attempt may still wait for its pace
        self._failures_in_a_row, self._answered_at = 0, -math.inf
        self._served: deque[int] = deque(maxlen=_RECENT_ANSWERS)  # how many were in flight
        # Where the window last fell to, and how long it stays there.
        self._capacity, self._rounds_to_wait, self._answers_to_wait = self.level, 0, 0

    @property
    def level(self) -> int:
        return self.prober.level if self.prober else self.bounds.start

    @property
    def is_down(self) -> bool:
        """Whether more attempts have failed in a row than there are calls open."""
        return self._failures_in_a_row > max(self.level, _SHORTEST_OUTAGE)

    async def admit(self, at_most: float = math.inf) -> None:
        """Wait for room, and call `release` afterwards. A repeat with `at_most` goes first."""
        if not self._waiting and self._take_room(at_most):
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.insert(0 if at_most < math.inf else len(self._waiting), (turn, at_most))
        self._admit_waiting()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._admitted -= 1
        self._admit_waiting()

    def begin(self, now: float) -> Attempt:
        self._in_flight += 1
        attempt = Attempt(now, self._in_flight)
        if self.prober:
            self.prober.began(attempt)
        return attempt

    def end(self) -> None:
        self._in_flight -= 1

    def answered(self, attempt: Attempt, now: float) -> None:
        self._answered_at, self._failures_in_a_row = now, 0
        self._served.append(attempt.in_flight)
        if self.prober:
            self.prober.answered(attempt, now)
        if attempt.in_flight > self._capacity:
            self._rounds_to_wait //= 2
        self._answers_to_wait -= 1
        self._window = min(self._window + (self._answers_to_wait < 0), self.level)

    def failed(self, attempt: Attempt, failure: CallFailed, now: float) -> float:
        """Returns how many may be in flight with its repeat, so that load cannot fail it again."""
        if self.prober:
            self.prober.failed(attempt, failure, now)
            self._failures_in_a_row += failure.transient and not failure.throttled
            if self.is_down:
                self.prober.start_again()
            self._window = min(self._window, self.level)
        load = max(attempt.in_flight - 1, 1)
        if failure.throttled:
            self._back_off(load)
        if failure.throttled or not (self.prober and failure.transient):
            return math.inf
        took_s = now - attempt.began_at
        if failure.cause != "timeout" and took_s < _SLOW_S:
            load = min(load, max(self._in_flight, 1))  # leaves out others that were being refused
        elif now - self._answered_at > took_s / 2:
            return math.inf  # nothing is being answered, and one at a time would hide that longer
        self._back_off(load)
        return load

    def _back_off(self, load: int) -> None:
        if load >= self._window or load < max(self._served, default=0):
            return
        if load == self._capacity:
            self._rounds_to_wait = min(2 * self._rounds_to_wait + 1, _LONGEST_WAIT)
        self._window = self._capacity = load
        self._answers_to_wait = (1 + self._rounds_to_wait) * load

    def _admit_waiting(self) -> None:
        while self._waiting:
            turn, at_most = self._waiting[0]
            if not turn.cancelled():
                if not self._take_room(at_most):
                    return
                turn.set_result(None)
            self._waiting.popleft()

    def _take_room(self, at_most: float) -> bool:
        if self._admitted >= min(self._window, at_most, *self._head_starts):
            return False
        self._admitted += 1
        if at_most < math.inf:
            self._head_starts.append(at_most)
            asyncio.get_running_loop().call_later(_HEAD_START_S, self._end_head_start)
        return True

    def _end_head_start(self) -> None:
        self._head_starts.popleft()
        self._admit_waiting()
