"""How many stored answers to ask again, and what the new ones show."""

from bisect import bisect_left
from math import ceil
from typing import NamedTuple

import numpy as np

from oloproof_core.stats.discovery import log_choose
from oloproof_core.stats.special import bdtr

MISS_CHANCE = 0.001
ROUND, MOST_PROBES = 8, 64

_FALSE_CHANGE = 0.005  # in each direction
# A spot check goes on until a fall on this share of the cases would hardly show so little.
_LARGE_FALL, _FALL_MISSED = 0.45, 0.0002

# Without a build version, a resume looks for a smaller fall, and so asks more.
MOST_RESUME_PROBES = 96
_MODEST_FALL, _STANDARD_ERRORS, _FALSE_FALL = 0.2, 2.4, 0.05

_MOST_CONFIRMATIONS = 1000


def resume_probes(stored: int) -> int:
    """The most of its stored answers that a resume asks again, so that it still saves calls."""
    return min(stored, MOST_RESUME_PROBES, max(ROUND, 2 * stored // 3))


def confirmation_calls(calls: int, failures: int) -> int:
    """How many more calls must be clean, after so many failures in `calls` and then a clean run.

    A failure that comes once in n calls shows in 3n with a chance of 95%. A few failures may be
    bad luck at that same rate, so they are counted in threes.
    """
    return min(_MOST_CONFIRMATIONS, ceil(3 * calls / ceil(max(failures, 1) / 3)))


def sample_size(cases: int, slack: int, chance: float = MISS_CHANCE) -> int:
    """The fewest of `cases` to draw, so as to see one that changed if more than `slack` did."""
    unchanged = cases - slack - 1

    def is_enough(drawn: int) -> bool:
        return bool(np.exp(log_choose(unchanged, drawn) - log_choose(cases, drawn)) <= chance)

    return bisect_left(range(unchanged + 1), True, key=is_enough) if unchanged >= 0 else 0


class Moves(NamedTuple):
    """Of the cases asked again, how many got worse on one criterion and how many better.

    A system that only varies at random moves each way equally often.
    """

    asked: int = 0
    worse: int = 0
    better: int = 0

    def are_few(self) -> bool:
        """Whether a spot check may end here."""
        no_fall = not self.worse or bdtr(self.worse, self.asked, _LARGE_FALL) <= _FALL_MISSED
        return bool(no_fall) and 4 * self.better <= self.asked

    def show_change(self, criteria: int = 1) -> bool:
        """By a sign test or, on a suite too small for one, if most cases got worse."""
        fewer = min(self.worse, self.better)
        is_lopsided = bdtr(fewer, self.worse + self.better, 0.5) <= _FALSE_CHANGE / criteria
        return bool(is_lopsided) or 2 * (self.worse - self.better) > self.asked


class ResumeMoves(Moves):
    """The same counts, read more strictly: a net fall on a fifth of the cases must be ruled out."""

    def are_few(self) -> bool:
        return self._rules_out_a_fall() and 4 * self.better <= self.asked

    def show_change(self, criteria: int = 1) -> bool:
        leans_worse = bdtr(self.better, self.worse + self.better, 0.5) <= _FALSE_FALL
        return super().show_change(criteria) or bool(leans_worse and not self._rules_out_a_fall())

    def _rules_out_a_fall(self) -> bool:
        # Of worse minus better, had it fallen. Noise moves as many cases down as it does up.
        mean = _MODEST_FALL * self.asked
        variance = mean * (1 - _MODEST_FALL) + 2 * self.better
        return bool(self.worse - self.better <= mean - _STANDARD_ERRORS * variance**0.5)
