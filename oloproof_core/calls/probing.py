"""Finding the concurrency that a server takes without queueing, by doubling or halving it on trial.

A queue delays every call, even the quickest, while a heavy tail delays only a few. So two levels
are compared by the share of calls that are answered within a little over the lower level's median.
A call that is still in flight past that time counts as slow, so slow calls cannot hide.
"""

import math
from dataclasses import dataclass, field
from itertools import takewhile
from statistics import median_low
from typing import NamedTuple

from oloproof_core.errors import CallFailed

# Twice the calls that a server can take have twice the latency. Between these two, the level stays.
_FLAT, _QUEUED = 1.3, 1.7
_MOST_SLOWDOWN = 2  # over all the rises: with other callers, each of ours adds only a little
_NEGLIGIBLE_S = 0.02  # not worth fewer calls, and often our own work
_FEWEST, _ENOUGH, _MOST = 16, 64, 256  # attempts in a sample
_CLEARLY_SLOWER, _SLOWER, _CLEARLY_NOT = 0.45, 0.7, 0.9  # quick calls, against the lower level's
_BUSY = 0.75  # of a level in flight, for an attempt to say anything about that level
_TIMEOUT_MARGIN = 2.5
_SHORTEST_SAMPLE_S = 0.25
_FIRST_REST, _LONGEST_REST = 2, 128  # rounds of calls between two probes


@dataclass(slots=True)
class Attempt:
    began_at: float
    in_flight: int  # when it began, itself included
    latency_s: float = math.inf  # until it is answered
    sample: _Sample | None = None


class Learned(NamedTuple):
    """What one shard passes to the next, on another machine."""

    level: int
    unloaded: tuple[float, ...] = ()  # latencies at the starting level or below it
    goes_up: bool = True
    rounds_to_rest: int = _FIRST_REST
    resting_for: int = 0  # answers


@dataclass(eq=False)
class _Sample:
    level: int
    least_in_flight: float = 0
    attempts: list[Attempt] = field(default_factory=list)  # in order, less those that failed
    begun: int = 0
    failed: int = 0
    was_throttled: bool = False

    def is_ready(self, now: float) -> bool:
        first = self.attempts[:_FEWEST]
        answered = sum(each.latency_s < math.inf for each in first)
        is_full = len(first) == _FEWEST and answered > 0.75 * _FEWEST
        return is_full and now - first[0].began_at >= _SHORTEST_SAMPLE_S

    def latencies(self, begun_by: float) -> list[float]:
        """Up to the first call that began after that time and has yet to be answered."""

        def is_known(attempt: Attempt) -> bool:
            return attempt.began_at <= begun_by or attempt.latency_s < math.inf

        return [each.latency_s for each in takewhile(is_known, self.attempts)]

    def settled(self, now: float) -> list[float]:
        """Of the first calls, and of later ones that have had the time to be answered."""
        first = [each.latency_s for each in self.attempts[:_FEWEST]]
        return max(first, self.latencies(now - _QUEUED * median_low(first)), key=len)

    def slow_s(self, now: float) -> float:
        """What nine calls in ten have taken at most, so far."""
        times = sorted(min(each.latency_s, now - each.began_at) for each in self.attempts)
        return times[int(0.9 * len(times))]

    def is_slower(self, others: list[float], within_s: float, now: float) -> bool | None:
        """Whether fewer of its calls than of `others` take that time. None until it is plain."""
        if within_s == math.inf:
            return True  # most of the others went unanswered, so fewer calls is the safe choice
        own = self.latencies(now - within_s)
        if len(own) < _FEWEST:
            return None
        quick = _share_within(own, within_s) / _share_within(others, within_s)
        if len(own) < _ENOUGH and _CLEARLY_SLOWER < quick < _CLEARLY_NOT:
            return None
        return quick < _SLOWER

    def fails_more(self, other: _Sample) -> bool:
        """By two standard errors."""
        share = (self.failed + other.failed) / (self.begun + other.begun)
        error = math.sqrt(share * (1 - share) * (1 / self.begun + 1 / other.begun))
        return self.failed / self.begun - other.failed / other.begun > 2 * error


def _share_within(latencies: list[float], seconds: float) -> float:
    return sum(each <= seconds for each in latencies) / len(latencies)


class Prober:
    """Measures a level, probes the next, and goes on in that direction for as long as it pays.

    After a probe that does not, it rests for twice as long as before, and tries the other way.
    """

    def __init__(
        self, start: int, ceiling: int, timeout_s: float, learned: Learned | None = None
    ) -> None:
        self._start, self._ceiling, self._timeout_s = start, ceiling, timeout_s
        self._quickest_s = math.inf
        self._take(learned or Learned(start))

    @property
    def learned(self) -> Learned:
        level = self._before.level if self._before else self.level
        rest = self._rounds_to_rest, self._resting_for
        return Learned(level, tuple(self._unloaded), self._goes_up, *rest)

    def start_again(self) -> None:
        self._take(Learned(min(self._start, self.learned.level)))

    def began(self, attempt: Attempt) -> None:
        is_added = attempt.in_flight > self.level / 2
        if self._resting_for or (self._is_rising and not is_added):
            return
        sample = attempt.sample = self._sample
        sample.begun += 1
        if attempt.in_flight > sample.least_in_flight and len(sample.attempts) < _MOST:
            sample.attempts.append(attempt)

    def answered(self, attempt: Attempt, now: float) -> None:
        attempt.latency_s, attempt.sample = now - attempt.began_at, None
        self._quickest_s = min(self._quickest_s, attempt.latency_s)
        if self._resting_for:
            self._resting_for -= 1
        elif self._before and self._is_rising:
            self._review_rise(self._before, now)
        elif self._sample.is_ready(now):
            self._review_fall(self._before, now) if self._before else self._probe(now)

    def failed(self, attempt: Attempt, failure: CallFailed, now: float) -> None:
        if (sample := attempt.sample) is not self._sample:
            return
        sample.attempts = [each for each in sample.attempts if each is not attempt]
        sample.was_throttled |= failure.throttled
        sample.failed += not failure.throttled
        if self._before and self._is_rising and sample.fails_more(self._before):
            self._rest_at(self._before.level)
        elif self._at_start and self.level > self._start and sample.fails_more(self._at_start):
            self._rest_at(max(self.level // 2, self._start))

    @property
    def _is_rising(self) -> bool:
        return bool(self._before and self._before.level < self.level)

    def _take(self, learned: Learned) -> None:
        self.level, unloaded, self._goes_up, self._rounds_to_rest, self._resting_for = learned
        self._unloaded = list(unloaded)
        self._sample = _Sample(self.level)
        self._at_start: _Sample | None = None
        self._before: _Sample | None = None  # of the level that a probe has left

    def _review_rise(self, lower: _Sample, now: float) -> None:
        verdicts = [
            self._sample.is_slower(others, factor * median_low(others), now)
            for others, factor in ((lower.settled(now), _FLAT), (self._unloaded, _MOST_SLOWDOWN))
        ]
        if verdicts[0] or (verdicts[0] is False and verdicts[1]):
            self._rest_at(lower.level)
        elif verdicts[0] is False and self._sample.is_ready(now):
            self._rounds_to_rest = _FIRST_REST
            self._probe(now)

    def _review_fall(self, upper: _Sample, now: float) -> None:
        lower = self._sample.settled(now)
        within_s = _QUEUED * median_low(lower) + _NEGLIGIBLE_S
        if upper.is_slower(lower, within_s, now):
            self._probe(now)
        else:
            self._rest_at(upper.level)

    def _probe(self, now: float) -> None:
        sample = self._sample
        if self.level <= self._start:
            self._at_start, self._unloaded = sample, sample.settled(now)
        if self._goes_up and self._may_rise(now):
            self.level = min(2 * self.level, self._ceiling)
            self._before, self._sample = sample, _Sample(self.level, _BUSY * self.level)
        elif not self._goes_up and self._may_fall(now):
            self.level //= 2
            self._before, self._sample = sample, _Sample(self.level)
        else:
            self._rest_at(self.level)

    def _may_rise(self, now: float) -> bool:
        sample = self._sample
        is_busy = max(each.in_flight for each in sample.attempts) > _BUSY * self.level
        has_time = _TIMEOUT_MARGIN * sample.slow_s(now) < self._timeout_s
        return is_busy and has_time and not sample.was_throttled and self.level < self._ceiling

    def _may_fall(self, now: float) -> bool:
        """Not if no call was ever much quicker than they are now, since a probe costs time."""
        usual_s = median_low(self._sample.settled(now))
        return self.level > 1 and usual_s > _QUEUED * self._quickest_s + _NEGLIGIBLE_S

    def _rest_at(self, level: int) -> None:
        self.level, self._before, self._sample = level, None, _Sample(level)
        self._goes_up, self._resting_for = not self._goes_up, self._rounds_to_rest * level
        self._rounds_to_rest = min(2 * self._rounds_to_rest, _LONGEST_REST)
