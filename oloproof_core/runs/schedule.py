"""The order in which a run takes its cases, and the points at which it may stop."""

import random
from collections.abc import Sequence
from itertools import accumulate, chain

from oloproof_core.results import Document
from oloproof_core.stats import sequential


class EarlyStopping(Document):
    seed: int
    first_look: int
    stopped_after: int | None = None  # cases


class Schedule:
    """A look reads a whole prefix of the order, and never splits a group."""

    def __init__(self, size: int, groups: Sequence[int] | None, plan: EarlyStopping | None) -> None:
        self.order: Sequence[int] = range(size)
        self.looks: list[int] = []
        if plan is None:
            return
        units: dict[int, list[int]] = {}
        for position, group in enumerate(groups or self.order):
            units.setdefault(group, []).append(position)
        # Python keeps random() the same for a seed in every version, but not shuffle().
        draw = random.Random(plan.seed).random
        shuffled = sorted(units.values(), key=lambda _: draw())
        ends = list(accumulate(map(len, shuffled)))
        self.order = list(chain.from_iterable(shuffled))
        self.looks = [ends[look - 1] for look in sequential.looks(plan.first_look, len(shuffled))]

    def share(self, cases: int) -> float:
        """The part of the error budget that an interval on the first `cases` may spend."""
        return sequential.share(len(self.looks), early=cases < len(self.order))
