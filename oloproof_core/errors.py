"""Every error that the engine raises on purpose."""

import copy
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self

from oloproof_core.scrubbing import Scrubber


class OloproofError(Exception):
    """`message` never quotes case content and may go anywhere; `detail` may, and stays local."""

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


class StoreError(OloproofError):
    """The store could not be read or written."""


class Outage(OloproofError):
    """The system as a whole is not answering, so its failures say nothing about the cases."""

    def __init__(self, message: str, detail: str | None = None, may_heal: bool = False) -> None:
        super().__init__(message, detail)
        self.may_heal = may_heal


class CallFailed(Exception):
    """One attempt at one case failed. `cause` is a stable code, free of case content."""

    def __init__(
        self,
        cause: str,
        detail: str = "",
        *,
        transient: bool = False,
        retry_after_s: float = 0.0,
    ) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail
        self.transient = transient
        self.retry_after_s = retry_after_s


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
    return f"{guess}Known: {', '.join(names[:30])}{', …' if len(names) > 30 else ''}."
