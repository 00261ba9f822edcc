"""The circuit breaker, which tells cases that fail from a system that is down."""

import math
from collections.abc import Callable
from time import monotonic
from typing import Any

from oloproof_core.calls.retries import Outcome, Retrier
from oloproof_core.errors import CallFailed, Outage
from oloproof_core.vocabulary import SECRET_IN_ANSWER

REFUSED_CREDENTIALS = "refused the credentials"

_LONG_STREAK = 20
_SHORT_STREAK = 4
_SILENCE_S = 5
_CANARY_TRIES = 3
_SYSTEM_WIDE = {
    "http_401": f"The {{}} {REFUSED_CREDENTIALS} (HTTP 401).",
    "http_403": f"The {{}} {REFUSED_CREDENTIALS} (HTTP 403).",
}


class CircuitBreaker[Request]:
    """Tracks the failures since the last answer, and opens when there are too many in a row.

    While it is open no call starts. Once none is in flight, `check_system` repeats a request that
    was answered before, to learn whether the system is up. `answered_before` returns such a request
    from the store, if there is one.

    With `may_all_fail`, a few failures and no answer are no sign of an outage: the cases may have
    been picked because they fail.
    """

    def __init__(
        self, answered_before: Callable[[], Request | None], may_all_fail: bool = False
    ) -> None:
        self.is_open = False
        self._excusable = _LONG_STREAK if may_all_fail else 0  # failures before the first answer
        self._answered_before = answered_before
        self._last_answered: Request | None = None
        self._streak: list[CallFailed] = []
        self._last_answer_at = monotonic()
        self._refused_at = -math.inf

    def reset(self) -> None:
        self.is_open, self._refused_at = False, -math.inf
        self._streak.clear()
        self._last_answer_at = monotonic()

    def suspects_outage(self, request: Request, outcome: Outcome[Any]) -> bool:
        """Record an outcome. Returns True for a failure, which may be part of an outage."""
        if _is_answer(outcome):
            self._last_answered = request
            return False
        self._streak.append(outcome.result)
        if outcome.result.cause in _SYSTEM_WIDE:
            self._refused_at = monotonic()
        silent = monotonic() - self._last_answer_at > _SILENCE_S
        self.is_open |= len(self._streak) >= (_SHORT_STREAK if silent else _LONG_STREAK)
        return True

    def was_refused_since(self, started_at: float) -> bool:
        """If so, the answer to a call begun then does not show that the credentials still work."""
        return self._refused_at >= started_at

    async def check_system(self, retrier: Retrier[Request, Any]) -> None:
        """Raise Outage if the system is down. Otherwise the failures count against their cases."""
        last = self._streak[-1]
        canary = self._answered_before() or self._last_answered
        if canary is None:
            self._excusable -= len(self._streak)
            if self._excusable > 0 and not self.is_open and last.cause not in _SYSTEM_WIDE:
                return
            raise _outage(retrier.subject, last, "No call to the {} succeeded")
        # An outage that begins among the last few cases leaves only a short streak.
        suspect = any(each.transient or each.cause in _SYSTEM_WIDE for each in self._streak)
        if len(self._streak) < _SHORT_STREAK and not suspect:
            return
        for _ in range(_CANARY_TRIES):
            outcome = await retrier.call(canary)
            if _is_answer(outcome):
                return
            if outcome.result.transient:  # it has had its retries already
                break
        raise _outage(
            retrier.subject, last, "The {} stopped answering, even a case that it answered before"
        )


def _is_answer(outcome: Outcome[Any]) -> bool:
    """An answer that leaks a credential is not stored, but still shows that the system is up."""
    return not isinstance(outcome.result, CallFailed) or outcome.result.cause == SECRET_IN_ANSWER


def _outage(subject: str, failure: CallFailed, otherwise: str) -> Outage:
    message = _SYSTEM_WIDE.get(failure.cause, f"{otherwise}: {failure.cause}.")
    message = f"{message.format(subject)} {failure.advice}".rstrip()
    return Outage(message, failure.detail, may_heal=failure.transient)
