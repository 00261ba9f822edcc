"""When a run makes its interim analyses, and how much of the error budget each one spends."""

import math
from itertools import count, takewhile

GROWTH = 1.2
EARLY_SHARE = 0.2


def interim_analyses(
    first: int, total: int, growth: float = GROWTH, least_step: int = 1
) -> list[int]:
    sizes: list[int] = []
    growing = (math.ceil(first * growth**j) for j in count())
    for size in takewhile(lambda size: size < total, growing):
        if not sizes or size - sizes[-1] >= least_step:
            sizes.append(size)
    return sizes


def share(n_interim: int, early: bool) -> float:
    """The shares add up to 1, so the intervals of all the analyses hold together."""
    if not n_interim:
        return 1.0
    return EARLY_SHARE / n_interim if early else 1 - EARLY_SHARE
