"""Prefect stores an exception's text and its whole chain, so only clean ones may reach it."""

from collections.abc import Callable, Collection
from typing import TypeVar

from oloproof_core.errors import as_known_error

T = TypeVar("T")


def guarded(work: Callable[[], T], egress: Collection[str]) -> T:
    try:
        return work()
    except Exception as error:
        known = as_known_error(error)
    # Raised outside the handler, so that the original is not attached as its context.
    raise known.withholding_detail("error_detail" not in egress)
