"""Counting what a run spends, and holding it to its budget."""

import asyncio
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from oloproof_core.calls.retrying import Abandoned
from oloproof_core.config.spending import cost_usd, price_of
from oloproof_core.errors import ConfigError
from oloproof_core.project import ProjectSettings
from oloproof_core.records import Answer, Verdict
from oloproof_core.results import Stop
from oloproof_core.store import spending
from oloproof_core.store.database import Store
from oloproof_core.vocabulary import StopReason

Reply = TypeVar("Reply", Answer, Verdict)


class Meter:
    """Under a budget the store is asked before each call, so that it holds across processes."""

    def __init__(
        self, settings: ProjectSettings, store: Store, run_id: str, stop: Callable[[Stop], None]
    ) -> None:
        self._settings, self._store, self._run_id, self._stop = settings, store, run_id, stop
        self._budget = settings.budget
        self._unsaved: Counter[str] = Counter()
        self._saving = threading.Lock()
        self._in_flight = 0

    async def pay(self, call: Callable[[], Awaitable[Reply]], judge_model: str | None) -> Reply:
        """Make one attempt, for the system or for a judge with that model."""
        one_call = {"judge_calls" if judge_model else "system_calls": 1}
        if not self._budget:
            self._note(one_call)
        elif not spending.add(self._store, self._run_id, one_call, within=self._budget):
            await self._give_up()
        self._in_flight += 1
        try:
            reply = await call()
        finally:
            self._in_flight -= 1
        self._charge(reply, judge_model)
        return reply

    def save(self) -> None:
        with self._saving:
            amounts, self._unsaved = self._unsaved, Counter()
        if amounts:
            spending.add(self._store, self._run_id, amounts)

    def _charge(self, reply: Answer | Verdict, judge_model: str | None) -> None:
        tokens_in, tokens_out, served = reply.usage
        # A system that does not say which model answered is priced under its own name.
        names = [judge_model] if judge_model else [served, self._settings.system.name]
        pricing = self._settings.pricing
        usd = cost_usd(price_of(pricing, *names), tokens_in, tokens_out) if pricing else None
        used = {"input_tokens": tokens_in, "output_tokens": tokens_out, "usd": usd}
        self._note({name: amount for name, amount in used.items() if amount})
        self._note({"unpriced_calls": usd is None})
        if self._budget:
            self.save()
            if usd is None and self._budget.usd:
                raise ConfigError(
                    f"budget.usd cannot be kept: a call to {judge_model or 'the system'} reported "
                    "no token counts, or a model that is not under `pricing`.",
                    served and f"It reported {served!r}.",
                )

    def _note(self, amounts: dict[str, Any]) -> None:
        with self._saving:
            self._unsaved.update({name: +amount for name, amount in amounts.items()})

    async def _give_up(self) -> None:
        while self._in_flight:  # they are paid for
            await asyncio.sleep(0.02)
        assert self._budget
        limits = self._budget.model_dump(exclude_none=True).items()
        shown = ", ".join(f"{name}: {limit:,}" for name, limit in limits)
        self._stop(Stop(reason=StopReason.BUDGET, message=f"The run used up its budget ({shown})."))
        raise Abandoned
