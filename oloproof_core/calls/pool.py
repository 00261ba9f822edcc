"""Workers that serve batches of calls in order of arrival."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from time import monotonic

from oloproof_core.calls.circuit_breaker import CircuitBreaker
from oloproof_core.calls.retries import Abandoned, Outcome, Postponed, Retrier

GRACE_S = 2.0  # for calls in flight when the run stops: their answers are already paid for


@dataclass(eq=False)
class _Batch[Request, Reply]:
    keep: Callable[[Request, Outcome[Reply]], None]
    done: asyncio.Future[bool]
    unsettled: int = 1  # calls without an outcome, plus one until its requests run out

    def settle(self) -> None:
        self.unsettled -= 1
        if not self.unsettled and not self.done.done():
            self.done.set_result(True)


class Dispatcher[Request, Reply]:
    """Keeps as many calls open as the retrier's limit allows, across the ends of batches.

    With a `breaker`, a failure is held back until the system is known to be up. Failures during an
    outage are dropped, so they never become results and a later attempt makes those calls again.
    """

    def __init__(
        self, retrier: Retrier[Request, Reply], breaker: CircuitBreaker[Request] | None = None
    ) -> None:
        self._retrier, self.limit, self._breaker = retrier, retrier.limit, breaker
        self._queue: deque[tuple[_Batch[Request, Reply], Iterator[Request], Callable[[], None]]]
        self._queue = deque()
        self._open: set[_Batch[Request, Reply]] = set()
        self._held: list[tuple[_Batch[Request, Reply], Request, Outcome[Reply]]] = []
        self._workers: set[asyncio.Task[None]] = set()
        self._closed = False
        self._ending: asyncio.Task[None] | None = None

    async def run(
        self,
        requests: Iterable[Request],
        keep: Callable[[Request, Outcome[Reply]], None],
        on_drained: Callable[[], None] = lambda: None,
    ) -> bool:
        """Pass each request's outcome to `keep`. Returns False if closed before the last."""
        if self._closed:
            return False
        batch = _Batch(keep, asyncio.get_running_loop().create_future())
        self._queue.append((batch, iter(requests), on_drained))
        self._open.add(batch)
        self._start_workers()
        try:
            return await batch.done
        finally:
            self._open.discard(batch)

    @property
    def halted(self) -> bool:
        return self._retrier.halted

    def halt(self) -> None:
        """Begin no further attempt. Safe to call from any thread."""
        self._closed = self._retrier.halted = True

    async def close(self, grace_s: float = GRACE_S) -> None:
        self.halt()
        await self._end(None, grace_s)

    def _start_workers(self) -> None:
        while self._may_call() and len(self._workers) < self.limit.level:
            self._workers.add(asyncio.create_task(self._work()))

    def _may_call(self) -> bool:
        paused = self._retrier.halted or (self._breaker and self._breaker.is_open)
        return bool(self._queue) and not paused

    async def _work(self) -> None:
        try:
            while self._may_call() or self._must_check_system():
                await (self._call_next() if self._may_call() else self._check_system())
                if len(self._workers) > self.limit.level:
                    break
        except Abandoned:
            if self._closed:  # after `halt` without `close`, nothing else would end the batch
                self._end(None, GRACE_S)
        except Exception as error:
            self._end(error, GRACE_S)
        finally:
            self._workers.discard(asyncio.current_task())

    async def _call_next(self) -> None:
        batch, requests, on_drained = self._queue[0]
        if (request := next(requests, None)) is None:
            self._queue.popleft()
            on_drained()
            batch.settle()
            return
        batch.unsettled += 1
        breaker, started_at = self._breaker, monotonic()
        try:
            outcome = await self._retrier.call(request)
        except Postponed:
            self._queue.appendleft((batch, iter([request]), lambda: None))
            return
        if breaker and breaker.suspects_outage(request, outcome):
            self._held.append((batch, request, outcome))
        elif breaker and breaker.was_refused_since(started_at):
            batch.keep(request, outcome)
            batch.settle()
        else:
            self._held.append((batch, request, outcome))
            self._deliver_held()

    def _must_check_system(self) -> bool:
        return bool(self._held) and len(self._workers) == 1 and not self._retrier.halted

    async def _check_system(self) -> None:
        assert self._breaker
        await self._breaker.check_system(self._retrier)
        self._deliver_held()

    def _deliver_held(self) -> None:
        held, self._held = self._held, []
        for batch, request, outcome in held:
            batch.keep(request, outcome)
            batch.settle()
        if self._breaker:
            self._breaker.reset()
        self._start_workers()

    def _end(self, error: Exception | None, grace_s: float) -> asyncio.Task[None]:
        self._retrier.halted = True
        if self._ending is None:
            self._ending = asyncio.create_task(self._end_batches(error, grace_s))
        return self._ending

    async def _end_batches(self, error: Exception | None, grace_s: float) -> None:
        if self._workers:
            _, late = await asyncio.wait(self._workers, timeout=grace_s)
            for worker in late:
                worker.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        for batch in self._open:
            if not batch.done.done():
                batch.done.set_exception(error) if error else batch.done.set_result(False)
        self._queue.clear()
        self._held.clear()
        if self._breaker:
            self._breaker.reset()
        # After an outage the same batches may be tried again.
        self._retrier.halted, self._ending = self._closed, None
