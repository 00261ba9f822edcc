"""Lets the command follow a flow run in its own process, without going through Prefect."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from oloproof_core.errors import OloproofError
from oloproof_core.results import Result
from oloproof_core.runs.live import LiveRun


class Observer:
    outcome: Result | OloproofError | None = None  # set before Prefect is told
    has_begun = False  # Prefect has let the flow start
    allows_adversarial = False  # never a flow parameter: it is for local runs only

    @contextmanager
    def watching(self, run: LiveRun) -> Iterator[None]:
        yield


current: ContextVar[Observer] = ContextVar("observer")


def get() -> Observer:
    return current.get(Observer())
