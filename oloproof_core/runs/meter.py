"""Counting what a run spends, and holding it to its budget."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import TypeVar

from oloproof_core.calls.retrying import Abandoned
from oloproof_core.config.spending import cost_usd, price_of_call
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
        self._unsaved: dict[str, float] = defaultdict(int)
        self._saving = threading.Lock()
        self._in_flight = 0

    async def pay(self, call: Callable[[], Awaitable[Reply]], judge_model: str | None) -> Reply:
        """Make one attempt, for the system or for a judge with that model."""
        counter = "judge_calls" if judge_model else "system_calls"
        if not self._budget:
            with self._saving:
                self._unsaved[counter] += 1
        elif not spending.add(self._store, self._run_id, {counter: 1}, within=self._budget):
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
            amounts, self._unsaved = self._unsaved, defaultdict(int)
        if amounts:
            spending.add(self._store, self._run_id, amounts)

    def _charge(self, reply: Answer | Verdict, judge_model: str | None) -> None:
        tokens_in, tokens_out, served = reply.usage
        pricing, system = self._settings.pricing, self._settings.system.name
        price = price_of_call(pricing, system, served, judge_model) if pricing else None
        usd = cost_usd(price, tokens_in, tokens_out)
        with self._saving:
            self._unsaved["input_tokens"] += tokens_in or 0
            self._unsaved["output_tokens"] += tokens_out or 0
            self._unsaved["unpriced_calls" if usd is None else "usd"] += 1 if usd is None else usd
        if self._budget:
            self.save()
            if usd is None and self._budget.usd:
                raise ConfigError(
                    f"budget.usd cannot be kept: a call to {judge_model or 'the system'} reported "
                    "no token counts, or a model that is not under `pricing`.",
                    served and f"It reported {served!r}.",
                )

    async def _give_up(self) -> None:
        while self._in_flight:  # they are paid for
            await asyncio.sleep(0.02)
        assert self._budget
        limits = self._budget.model_dump(exclude_none=True).items()
        shown = ", ".join(f"{name}: {limit:,}" for name, limit in limits)
        self._stop(Stop(reason=StopReason.BUDGET, message=f"The run used up its budget ({shown})."))
        raise Abandoned
