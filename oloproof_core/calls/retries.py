"""One call: its requests, the attempts at each, and the waits between them."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import NamedTuple, Protocol

from oloproof_core.calls.concurrency import ConcurrencyLimit
from oloproof_core.calls.throttling import Pacer
from oloproof_core.errors import PROXY_REFUSED, QUOTA_EXHAUSTED, CallFailed, Outage

MAX_ATTEMPTS = 4
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 0.3, 5
MAX_RETRY_AFTER_S = 120
THROTTLED_PATIENCE_S = 75  # outlasts a limit that is counted by the minute
UNREACHABLE_PATIENCE_S = 4

_STOP_CHECK_S = 0.5
_WORTH_SAYING_S, _STILL_NEWS_S = 2, 10
_STOPS_AT_ONCE = {
    QUOTA_EXHAUSTED: "The {} has used up its quota or credit.",
    "http_407": PROXY_REFUSED,
}


class Outcome[Reply](NamedTuple):
    result: Reply | CallFailed
    attempts: int
    latency_ms: float


class Abandoned(Exception):
    """Calls were halted before this one's next attempt."""


class Postponed(Exception):
    """This call is one too many for a system that is down, and should be begun again later."""


class Stopwatch:
    """Times only the request itself, so that our own waiting never counts as latency."""

    ms = 0.0

    def __enter__(self) -> None:
        self._started = perf_counter()

    def __exit__(self, *_: object) -> None:
        self.ms = (perf_counter() - self._started) * 1000


class Retrying(Protocol):
    """Repeats an attempt until it succeeds, or raises its last CallFailed."""

    def __call__[T](self, attempt: Callable[[Stopwatch], Awaitable[T]], /) -> Awaitable[T]: ...


@dataclass
class _Tally:
    attempts: int = 1
    latency_ms: float = 0
    at_most: float = math.inf  # calls in flight, for its next attempt


class Retrier[Request, Reply]:
    """Makes one call, with pacing and retries.

    `work` passes each request that the call takes to the function that it is given. So a throttled
    turn of a conversation is repeated alone, and the call's latency is the sum of its requests'.

    A throttled or unreachable call says nothing about its case, so it is repeated until it gets
    through. If no call gets through for too long, the retrier raises Outage. With `patient=False`,
    such a call fails like any other. `while_waiting` may raise to end a long wait.
    """

    def __init__(
        self,
        work: Callable[[Request, Retrying], Awaitable[Reply]],
        pacer: Pacer,
        limit: ConcurrencyLimit,
        subject: str = "system",
        patient: bool = True,
        while_waiting: Callable[[], None] | None = None,
    ) -> None:
        self.halted, self.subject, self.limit = False, subject, limit
        self._work, self._pacer = work, pacer
        self._patient, self._while_waiting = patient, while_waiting
        # For each time limit, when the refusals began. Cleared whenever a call gets through.
        self._turned_away_since: dict[float, float] = {}
        self._failing: tuple[float, CallFailed] | None = None  # since when, and the latest
        self._in_flight, self._last_ended_at = 0, 0.0

    def trouble(self) -> str | None:
        """A sentence, if every attempt has failed for a while now in a way that may pass."""
        failing, now = self._failing, perf_counter()  # read once: the calls' thread changes it
        is_calling = self._in_flight or now - self._last_ended_at < _STILL_NEWS_S
        if not (failing and is_calling and now - failing[0] > _WORTH_SAYING_S):
            return None
        problem = "is throttling calls" if failing[1].throttled else "is not answering"
        return f"The {self.subject} {problem} ({failing[1].cause})."

    async def call(self, request: Request) -> Outcome[Reply]:
        tally = _Tally()
        result: Reply | CallFailed
        self._in_flight += 1
        try:
            result = await self._work(request, partial(self._retrying, tally))
        except CallFailed as failure:
            result = _without_frames(failure)
        finally:
            self._in_flight, self._last_ended_at = self._in_flight - 1, perf_counter()
        return Outcome(result, tally.attempts, tally.latency_ms)

    async def _retrying[T](self, tally: _Tally, attempt: Callable[[Stopwatch], Awaitable[T]]) -> T:
        attempts = failures = 0
        stopwatch = Stopwatch()
        while True:
            attempts += 1
            try:
                reply = await self._attempt(tally, partial(attempt, stopwatch), attempts)
            except CallFailed as failure:
                since = self._failing[0] if self._failing else perf_counter()
                self._failing = (since, failure) if failure.transient else None
                self._stop_if_hopeless(failure)
                if self._patient and (failure.throttled or failure.cause == "unreachable"):
                    self._stop_if_out_of_patience(failure)
                else:
                    self._turned_away_since.clear()
                    failures += 1
                    if not failure.transient or failures == MAX_ATTEMPTS:
                        tally.latency_ms += stopwatch.ms
                        raise
                # An outage must cost no more cases than it would have before the limit rose.
                if self.limit.is_down and self._in_flight > self.limit.level:
                    raise Postponed from None
                wait_s = max(failure.retry_after_s, _backoff_s(attempts))
            else:
                self._failing = None
                self._turned_away_since.clear()
                tally.latency_ms += stopwatch.ms
                return reply
            tally.attempts += 1
            await self._sleep(wait_s + random.uniform(0, FIRST_BACKOFF_S))

    async def _attempt[T](self, tally: _Tally, send: Callable[[], Awaitable[T]], number: int) -> T:
        limit, clock = self.limit, asyncio.get_running_loop().time
        await limit.admit(tally.at_most)
        try:
            started_at = await self._pacer.turn(self._sleep)
            if self.halted:
                raise Abandoned
            attempt = limit.begin(started_at)
            try:
                reply = await send()
            finally:
                limit.end()
        except CallFailed as failure:
            # A case that is refused again and again must not hold all the others up.
            if failure.throttled:
                self._pacer.refused(started_at, failure.retry_after_s if number == 1 else 0)
            tally.at_most = limit.failed(attempt, failure, clock())
            raise
        else:
            limit.answered(attempt, clock())
            tally.at_most = math.inf
            return reply
        finally:
            limit.release()

    async def _sleep(self, seconds: float) -> None:
        while seconds > _STOP_CHECK_S and not self.halted:
            await asyncio.sleep(_STOP_CHECK_S)
            seconds -= _STOP_CHECK_S
            if self._while_waiting:
                self._while_waiting()
        if self.halted:
            raise Abandoned
        await asyncio.sleep(seconds)

    def _stop_if_hopeless(self, failure: CallFailed) -> None:
        if self._patient and (message := _STOPS_AT_ONCE.get(failure.cause)):
            raise Outage(message.format(self.subject), failure.detail)
        if failure.retry_after_s > MAX_RETRY_AFTER_S:
            raise Outage(
                f"The {self.subject} answered {failure.cause} with a Retry-After of "
                f"{failure.retry_after_s:.0f} s, more than the {MAX_RETRY_AFTER_S} s worth "
                "waiting.",
                failure.detail,
            )

    def _stop_if_out_of_patience(self, failure: CallFailed) -> None:
        patience_s = THROTTLED_PATIENCE_S if failure.throttled else UNREACHABLE_PATIENCE_S
        now = asyncio.get_running_loop().time()
        if now - self._turned_away_since.setdefault(patience_s, now) < patience_s:
            return
        self._turned_away_since.clear()  # a flow's retry starts afresh
        problem = "cannot be reached"
        if failure.throttled:
            problem = f"throttled every call for {patience_s:g} s ({failure.cause})"
        raise Outage(f"The {self.subject} {problem}.", failure.detail, may_heal=failure.transient)


def _backoff_s(attempts: int) -> float:
    return min(FIRST_BACKOFF_S * 2.0 ** min(attempts - 1, 10), LONGEST_BACKOFF_S)


def _without_frames(failure: CallFailed) -> CallFailed:
    # The traceback's frames hold the response body, which may be megabytes.
    failure.__context__ = None
    return failure.with_traceback(None)
