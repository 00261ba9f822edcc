"""One call: its attempts, paced by the rate limit."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Generic, NamedTuple, TypeVar

from aiolimiter import AsyncLimiter

from oloproof_core.errors import CallFailed, Outage

Request = TypeVar("Request")
Reply = TypeVar("Reply")

MAX_ATTEMPTS = 4
FIRST_BACKOFF_S = 0.3
MAX_RETRY_AFTER_S = 120


class Outcome(NamedTuple, Generic[Reply]):
    result: Reply | CallFailed
    attempts: int
    latency_ms: float


class Abandoned(Exception):
    """Calls were halted before this one's next attempt."""


def limiter(per_second: float | None) -> AsyncLimiter | None:
    # A bucket of one spaces the requests evenly; a larger one would open with a burst.
    return AsyncLimiter(1, 1 / per_second) if per_second else None


class Retrier(Generic[Request, Reply]):
    def __init__(
        self,
        attempt: Callable[[Request], Awaitable[Reply]],
        pace: AsyncLimiter | None,
        subject: str = "system",
    ) -> None:
        self.halted, self.subject = False, subject
        self._attempt, self._limiter = attempt, pace

    async def call(self, request: Request) -> Outcome[Reply]:
        attempts = 0
        while True:
            if self._limiter:
                await self._limiter.acquire()
            if self.halted:
                raise Abandoned
            attempts += 1
            started = perf_counter()
            try:
                reply = await self._attempt(request)
            except CallFailed as failure:
                _refuse_long_wait(failure, self.subject)
                if not failure.transient or attempts == MAX_ATTEMPTS:
                    return Outcome(_without_frames(failure), attempts, _ms_since(started))
                wait = max(failure.retry_after_s, FIRST_BACKOFF_S * 2 ** (attempts - 1))
            else:
                return Outcome(reply, attempts, _ms_since(started))
            await asyncio.sleep(wait + random.uniform(0, FIRST_BACKOFF_S))


def _ms_since(started: float) -> float:
    return (perf_counter() - started) * 1000


def _without_frames(failure: CallFailed) -> CallFailed:
    # Its frames hold the response body, which may be megabytes.
    failure.__context__ = None
    return failure.with_traceback(None)


def _refuse_long_wait(failure: CallFailed, subject: str) -> None:
    if failure.retry_after_s > MAX_RETRY_AFTER_S:
        raise Outage(
            f"The {subject} answered {failure.cause} with a Retry-After of "
            f"{failure.retry_after_s:.0f} s, more than the {MAX_RETRY_AFTER_S} s worth waiting.",
            failure.detail,
        )
