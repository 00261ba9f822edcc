"""Every error that the engine raises on purpose."""

import copy
import re
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC
from difflib import get_close_matches
from typing import Self
lazy from email.utils import parsedate_to_datetime

from oloproof_core.scrubbing import Scrubber

QUOTA_EXHAUSTED = "quota_exhausted"
PROXY_REFUSED = "The proxy refused the credentials (HTTP 407). Give them in the proxy's URL."

# By status: how providers say that waiting will not help. "You exceeded your current quota" is not
# among them, because Gemini says it of its limits by the minute too.
_OUT_OF_QUOTA = {
    429: (
        r"insufficient_quota|credit_balance_exhausted|_(spend|usage)_limit_exceeded"  # OpenAI
        r"|enforced_spend_limit_reached"  # Anthropic
        r"|PerDayPer(Project|User)"  # Gemini
        r"|exceeded_current_quota_error"  # Moonshot
    ),
    400: (  # Anthropic
        r"Your credit balance is too low to access the Anthropic API"
        r"|You have reached your specified (workspace )?API usage limits"
    ),
}


class OloproofError(Exception):
    """The base of every error that is raised on purpose.

    Attributes:
        message: What went wrong. It never quotes case content, so it may be shown anywhere.
        detail: More about it, or None. It may quote a case, so it stays on this machine.
        exit_code: The code with which the command would exit.
    """

    exit_code = 5

    def __init__(self, message: str, detail: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail
        self._shows_detail = True

    def __str__(self) -> str:
        shown = self.detail and self._shows_detail
        return f"{self.message} {self.detail}" if shown else self.message

    def withholding_detail(self, withhold: bool) -> Self:
        """A copy with no traceback or cause, whose text leaves out `detail` if so asked."""
        bare = copy.copy(self)
        bare._shows_detail = not withhold
        return bare


class ConfigError(OloproofError):
    """A file, option or reference is wrong, and the user can correct it."""

    exit_code = 2


class RefusedUnderPin(ConfigError):
    """A workspace refused a push to a project whose policy is pinned, so the run may not pass."""

    status = 412


class StoreError(OloproofError):
    """The store could not be read or written."""


class Outage(OloproofError):
    """The system as a whole is not answering, so its failures say nothing about the cases."""

    def __init__(self, message: str, detail: str | None = None, may_heal: bool = False) -> None:
        super().__init__(message, detail)
        self.may_heal = may_heal


class CallFailed(Exception):
    """One attempt at one case failed. `cause` is a stable code, free of case content."""

    advice = ""  # for the message of an outage that it causes, so also free of case content

    def __init__(
        self,
        cause: str,
        detail: str = "",
        *,
        transient: bool = False,
        throttled: bool = False,
        retry_after_s: float = 0.0,
    ) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail
        self.transient = transient or throttled
        self.throttled = throttled
        self.retry_after_s = retry_after_s

    @classmethod
    def from_status(cls, status: int, body: str, headers: Mapping[str, str], now: float) -> Self:
        """What an HTTP error means, whether it came as a status, inside a 200 or from an SDK."""
        wait_s = _retry_after_s({name.lower(): value for name, value in headers.items()}, now)
        # Anthropic's 529 is an overload. OpenRouter's 402 with a wait is a cap on calls in flight.
        throttled = status in (429, 529) or (status == 402 and wait_s > 0)
        wording = _OUT_OF_QUOTA.get(status)
        if (status == 402 and not throttled) or (wording and re.search(wording, body)):
            return cls(QUOTA_EXHAUSTED, f"HTTP {status}: {body}")
        if throttled or status == 408 or status >= 500:
            cause = f"http_{status}"
            return cls(cause, body, transient=True, throttled=throttled, retry_after_s=wait_s)
        return cls(f"http_{status}", body)


def _retry_after_s(headers: Mapping[str, str], now: float) -> float:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) / per_second)
    with suppress(KeyError, ValueError, OverflowError):
        date = parsedate_to_datetime(headers["retry-after"])
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now)
    return 0.0


def as_known_error(error: Exception) -> OloproofError:
    if isinstance(error, OloproofError):
        return error
    where = traceback.extract_tb(error.__traceback__)[-1:]
    detail = " ".join([str(error), *(f"({frame.filename}:{frame.lineno})" for frame in where)])
    return OloproofError(f"Internal error: {type(error).__name__}.", Scrubber().clean(detail))


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name and lists what there is."""
    names = sorted(known)
    if not names:
        return "There are none."
    by_lower_case = {name.lower(): name for name in names}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    guess = f"Did you mean {by_lower_case[nearest[0]]!r}? " if nearest else ""
    return f"{guess}Known: {', '.join(names[:60])}{', …' if len(names) > 60 else ''}."
