"""Minutes of calls on a clock that skips every wait."""

import asyncio
import random
import selectors
from collections import deque
from contextlib import closing

import pytest

from oloproof_core.calls.circuit_breaker import CircuitBreaker
from oloproof_core.calls.concurrency import Bounds, ConcurrencyLimit
from oloproof_core.calls.pool import Dispatcher
from oloproof_core.calls.retries import Retrier
from oloproof_core.calls.throttling import Pacer, limiter
from oloproof_core.errors import CallFailed, Outage


class Skipping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += (timeout or 0) + 1e-6
        assert self.now < 3600, "the calls never ended"
        return super().select(0)


class Simulation:
    """`admits` takes the time and the case."""

    def __init__(self, admits, latency_s=0.05, cause="http_429", retry_after_s=0, rate_limit=None):
        self._admits, self._latency_s, self._rate_limit = admits, latency_s, rate_limit
        self._cause, self._retry_after_s = cause, retry_after_s
        self.clock, self.outcomes, self.starts = Skipping(), {}, []

    def run(self, cases, concurrency=64):
        random.seed(0)
        limit = ConcurrencyLimit(Bounds(concurrency))
        retrier = Retrier(self._call, Pacer(limiter(self._rate_limit)), limit)
        dispatcher = Dispatcher(retrier, CircuitBreaker(lambda: None))
        with closing(asyncio.SelectorEventLoop(self.clock)) as loop:
            loop.time = lambda: self.clock.now
            loop.run_until_complete(dispatcher.run(range(1, cases + 1), self.outcomes.__setitem__))
        assert self.answered == cases
        return self

    @property
    def answered(self):
        assert all(outcome.result == "answer" for outcome in self.outcomes.values())
        return len(self.outcomes)

    def _call(self, case, retrying):
        return retrying(lambda _: self._attempt(case))

    async def _attempt(self, case):
        self.starts.append(self.clock.now)
        is_admitted = self._admits(self.clock.now, case)
        await asyncio.sleep(self._latency_s * random.uniform(0.5, 1.5) if is_admitted else 0.01)
        if is_admitted:
            return "answer"
        traits = {"throttled": self._cause == "http_429", "retry_after_s": self._retry_after_s}
        raise CallFailed(self._cause, transient=True, **traits)


def test_failures_of_a_try_add_up_to_an_outage_even_if_they_come_a_few_at_a_time():
    async def refuse(case, retrying):
        raise CallFailed("http_400")

    async def three_at_a_time():
        retrier = Retrier(refuse, Pacer(), ConcurrencyLimit(Bounds(8)))
        dispatcher = Dispatcher(retrier, CircuitBreaker(lambda: None, may_all_fail=True))
        for start in range(1, 30, 3):
            await dispatcher.run(range(start, start + 3), outcomes.__setitem__)

    outcomes = {}
    with pytest.raises(Outage, match="No call to the system succeeded"):
        asyncio.run(three_at_a_time())
    assert len(outcomes) == 18


@pytest.mark.parametrize(("is_timed", "least_ms", "most_ms"), [(True, 20, 24), (False, 100, 300)])
def test_timed_calls_are_no_more_than_the_process_can_keep_up_with(
    monkeypatch, is_timed, least_ms, most_ms
):
    monkeypatch.setattr(
        "oloproof_core.calls.throttling.thread_time", lambda: 0.0005 * len(latencies_ms)
    )

    async def attempt(stopwatch):
        began = clock.now
        await asyncio.sleep(0.02)
        latencies_ms.append(1000 * (clock.now - began))
        clock.now += 0.0005  # our own work on the reply

    clock, latencies_ms = Skipping(), []
    limit = ConcurrencyLimit(Bounds(256))
    retrier = Retrier(lambda _, retrying: retrying(attempt), Pacer(is_timed=is_timed), limit)
    with closing(asyncio.SelectorEventLoop(clock)) as loop:
        loop.time = lambda: clock.now
        loop.run_until_complete(Dispatcher(retrier).run(range(1, 5001), lambda *_: None))
    assert least_ms <= sorted(latencies_ms)[4500] < most_ms
    assert clock.now < 5.5


def at_most(calls, seconds, until=3600):
    admitted = deque()

    def admits(now, case):
        while admitted and admitted[0] < now - seconds:
            admitted.popleft()
        if len(admitted) >= calls and now < until:
            return False
        admitted.append(now)
        return True

    return admits


@pytest.mark.parametrize("retry_after_s", [0, 1])
@pytest.mark.parametrize("latency_s", [0.01, 1])
def test_the_pace_settles_at_the_limit(latency_s, retry_after_s):
    run = Simulation(at_most(40, 1), latency_s, retry_after_s=retry_after_s).run(900)
    assert run.clock.now < 1.15 * 900 / 40 and len(run.starts) < 1000


@pytest.mark.parametrize(("limit", "cases"), [(600, 2400), (5, 50)])
def test_a_limit_by_the_minute_is_waited_out(limit, cases):
    assert Simulation(at_most(limit, 60), 1).run(cases).clock.now < 1.1 * 60 * cases / limit


def test_the_pace_recovers_when_the_limit_lifts():
    run = Simulation(at_most(10, 1, until=5), 0.2).run(10_000)
    assert sum(25 < at < 35 for at in run.starts) > 0.95 * 10 * 64 / 0.2


def test_refusals_at_random_do_not_wear_the_pace_down():
    rng = random.Random(0)
    assert Simulation(lambda *_: rng.random() > 0.1).run(2000).clock.now < 2000 / 8


def test_retry_after_holds_every_call_and_the_rate_limit_still_holds():
    run = Simulation(lambda now, case: not 1 < now < 1.1, retry_after_s=30, rate_limit=10).run(100)
    assert not any(1.15 < at < 31 for at in run.starts)
    assert min(b - a for a, b in zip(run.starts, run.starts[1:], strict=False)) > 0.099


@pytest.mark.parametrize(("cause", "bound_s"), [("http_429", 100), ("unreachable", 20)])
@pytest.mark.parametrize(("refused", "answered"), [(range(999), 0), ({3}, 899)])
def test_calls_that_never_get_through_end_as_an_outage(cause, bound_s, refused, answered):
    run = Simulation(lambda now, case: case not in refused, cause=cause)
    with pytest.raises(Outage) as raised:
        run.run(900)
    assert (raised.value.may_heal, run.answered) == (True, answered)
    assert run.clock.now < bound_s


def test_an_unreachable_call_is_made_again_for_as_long_as_others_get_through():
    Simulation(lambda now, case: case != 3 or now > 30, 1, "unreachable").run(400, 8)
