"""Concurrency that finds its own level, against servers on a simulated clock."""

import asyncio
import random
from collections import Counter
from contextlib import closing, nullcontext
from unittest.mock import patch

import pytest

from oloproof_core.calls import circuit_breaker
from oloproof_core.calls.circuit_breaker import CircuitBreaker
from oloproof_core.calls.concurrency import Bounds, ConcurrencyLimit
from oloproof_core.calls.pool import Dispatcher
from oloproof_core.calls.retries import Retrier
from oloproof_core.calls.throttling import Pacer
from oloproof_core.errors import CallFailed, Outage
from tests.core.calls.test_pacing import Skipping, at_most

LATENCIES = {
    "even": lambda rng: 0.5,
    "lognormal": lambda rng: rng.lognormvariate(-1, 1),
    "pareto": lambda rng: min(0.15 * rng.paretovariate(1.3), 10),
    "two kinds": lambda rng: rng.choice([0.05, 1]) * rng.uniform(0.8, 1.2),
}


class Server:
    """Serves `slots` calls at once. The rest queue, or fail with the cause in `past_slots`.

    `fault` takes the time and the case, and may return a cause to fail with.
    """

    def __init__(self, slots=None, latency="even", past_slots=None, fault=None, seed=0):
        self._slots, self._past_slots, self._fault = slots, past_slots, fault or (lambda *_: None)
        self._latency, self._rng = LATENCIES.get(latency, latency), random.Random(seed)
        self._queue = asyncio.Semaphore(slots) if slots else nullcontext()
        self.clock, self.outcomes, self.failures = Skipping(), {}, Counter()
        self.in_flight, self.loads, self.work_s = 0, [], 0.0
        random.seed(seed)

    def run(self, cases, concurrency=None, timeout_s=30, callers=1):
        self._timeout_s = timeout_s
        bounds = Bounds(concurrency) if concurrency else Bounds(8, 256, timeout_s)
        limits = [ConcurrencyLimit(bounds.part(1 / callers)) for _ in range(callers)]

        async def share_out(cases):
            retriers = [Retrier(self._call, Pacer(), each) for each in limits]
            pools = [Dispatcher(each, CircuitBreaker(lambda: None)) for each in retriers]
            await asyncio.gather(*(each.run(cases, self.outcomes.__setitem__) for each in pools))

        with (
            closing(asyncio.SelectorEventLoop(self.clock)) as loop,
            patch.object(circuit_breaker, "monotonic", lambda: self.clock.now),
        ):
            loop.time = lambda: self.clock.now
            loop.run_until_complete(share_out(iter(range(1, cases + 1))))
        assert len(self.outcomes) == cases
        return self

    @property
    def missing(self):
        return sum(each.result != "answer" for each in self.outcomes.values())

    @property
    def usual_load(self):
        return sorted(self.loads)[len(self.loads) // 2]

    def _call(self, case, retrying):
        return retrying(lambda _: self._attempt(case))

    async def _attempt(self, case):
        is_full = self._slots and self.in_flight >= self._slots
        cause = (is_full and self._past_slots) or self._fault(self.clock.now, case)
        if not cause:
            self.in_flight += 1
            self.loads.append(self.in_flight)
            # As a real server does, it goes on with a call that its caller has given up.
            served = asyncio.create_task(self._serve())
            if (await asyncio.wait([served], timeout=self._timeout_s))[0]:
                return "answer"
        self.failures[cause or "timeout"] += 1
        await asyncio.sleep(self._timeout_s if cause == "timeout" else 0.01)
        raise CallFailed(cause or "timeout", transient=True, throttled=cause == "http_429")

    async def _serve(self):
        async with self._queue:
            await asyncio.sleep(seconds := self._latency(self._rng))
        self.in_flight, self.work_s = self.in_flight - 1, self.work_s + seconds


def per_second(calls):
    admits = at_most(calls, 1)
    return lambda now, case: None if admits(now, case) else "http_429"


def at_random(share, cause):
    return lambda *_: cause if random.random() < share else None


@pytest.mark.parametrize("past_slots", [None, "http_503", "http_429"])
def test_a_large_server_is_filled(past_slots):
    server = Server(128, past_slots=past_slots).run(2000)
    assert server.clock.now < 2000 * 0.5 / 8 / 8
    assert (server.missing, server.failures.total() < 150) == (0, True)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("latency", ["lognormal", "pareto", "two kinds"])
def test_uneven_latencies_do_not_stop_the_rise(latency, seed):
    assert 128 <= max(Server(None, latency, seed=seed).run(1200).loads) <= 256


@pytest.mark.parametrize("latency", LATENCIES)
@pytest.mark.parametrize("slots", [1, 4, 8])
def test_a_small_server_is_kept_busy_and_its_queue_short(slots, latency):
    server = Server(slots, latency, seed=slots).run(400)
    assert max(server.loads) <= 16 and server.usual_load <= 8 and not server.failures
    assert server.clock.now < 1.25 * server.work_s / slots


def test_the_level_falls_to_what_a_server_serves():
    assert max(Server(2).run(400).loads[-100:]) <= 4


def test_small_slowdowns_may_not_add_up():
    server = Server(latency=lambda rng: 0.5 * (max(server.in_flight, 8) / 8) ** 0.35)
    assert 32 <= max(server.run(2000).loads) <= 128


def test_callers_that_share_a_server_do_not_creep_up_together():
    assert Server(8, "lognormal").run(2000, callers=8).usual_load <= 24


@pytest.mark.parametrize("cause", ["http_503", "connection_lost", "http_429"])
@pytest.mark.parametrize("slots", [1, 4, 12])
def test_a_server_that_refuses_past_its_limit_loses_no_case(slots, cause):
    server = Server(slots, "lognormal", cause, seed=slots).run(400)
    assert server.missing == 0 and server.failures.total() < 40
    assert server.clock.now < 1.6 * server.work_s / slots


def test_nothing_is_probed_that_could_time_out():
    server = Server(8, lambda rng: 20).run(200, timeout_s=30)
    assert (max(server.loads), server.failures) == (8, {})


def test_a_queue_that_outlasts_the_timeout_is_shortened():
    assert Server(1, lambda rng: 5).run(100, timeout_s=30).missing == 0


@pytest.mark.parametrize("from_s", [0, 5])
def test_errors_that_come_with_the_load_bring_it_down(from_s):
    def when_busy(now, case):
        is_busy = now > from_s and server.in_flight >= 16
        return "http_500" if is_busy and random.random() < 0.3 else None

    server = Server(fault=when_busy)
    assert sorted(server.run(3000).loads[-1000:])[500] <= 16


@pytest.mark.parametrize("cause", ["http_500", "http_503"])
def test_errors_at_any_load_do_not_wear_the_level_down(cause):
    assert Server(fault=at_random(0.05, cause)).run(1500).clock.now < 1500 * 0.5 / 8 / 3


def test_a_case_that_always_fails_has_four_attempts_at_any_level():
    server = Server(fault=lambda now, case: None if case % 20 else "http_503").run(1000)
    assert (server.missing, server.failures.total()) == (50, 200) and max(server.loads) > 16


@pytest.mark.parametrize("latency_s", [0.01, 0.1, 0.5])
def test_a_limit_on_the_rate_is_met_with_few_refusals(latency_s):
    server = Server(latency=lambda rng: latency_s, fault=per_second(40)).run(900)
    assert server.clock.now < 1.15 * 900 / 40 and server.failures.total() < 45


def test_a_set_number_is_never_passed_and_falls_on_throttling():
    assert set(Server(latency="lognormal").run(500, concurrency=12).loads[12:]) == {12}
    server = Server(20, "lognormal", "http_429").run(600, concurrency=64)
    assert server.missing == 0 and server.failures.total() < 44 + 15


def test_a_short_outage_costs_no_more_cases_than_at_the_start():
    server = Server(fault=lambda now, case: "http_503" if 7 < now < 11 else None).run(2500)
    assert max(server.loads) == 256 and server.missing <= 8


@pytest.mark.parametrize(("cause", "bound_s"), [("http_503", 25), ("timeout", 14 * 30)])
def test_a_long_outage_is_found_as_soon_at_a_high_level(cause, bound_s):
    server = Server(fault=lambda now, case: cause if now > 7 else None)
    with pytest.raises(Outage):
        server.run(4000)
    assert server.clock.now < bound_s and server.failures.total() < 2.5 * 256
    assert (max(server.loads), server.missing) == (256, 0)
