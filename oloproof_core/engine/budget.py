"""Counting what a run spends, and holding it to its budget."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NoReturn

from oloproof_core.calls.retries import Abandoned
from oloproof_core.config.pricing import Budget, cost_usd
from oloproof_core.engine.project import Project
from oloproof_core.errors import ConfigError
from oloproof_core.records import Usage
from oloproof_core.results import Spending, Stop
from oloproof_core.store import spending
from oloproof_core.store.database import Store
from oloproof_core.vocabulary import StopReason

_POLL_S = 0.02
_UNRESERVED_CALLS = 8  # in flight; each further one must fit in `tokens` and `usd` beforehand
_MARGIN = 50  # times the dearest call so far, where the user did not choose how many are in flight


class BudgetTracker:
    """Under a budget the store is asked before each call, so that it holds across processes.

    A function may make several model calls for one case, and reports them only afterwards. So each
    case reserves the most that any has made, and the first runs alone to find that out.
    """

    def __init__(
        self, project: Project, store: Store, run_id: str, stop: Callable[[Stop], None]
    ) -> None:
        self._prices, self._store, self._run_id, self._stop = project.prices, store, run_id, stop
        self._budget = project.settings.budget
        self._unsaved: dict[str, float] = defaultdict(int)
        self._saving = threading.Lock()
        self.spent_elsewhere: list[Spending] = []  # by runs that share the budget
        self._queue, self._in_flight = asyncio.Lock(), 0
        self._calls_per_case = 1
        self._most_tokens, self._most_usd = 0, 0.0  # of any one model call so far
        chosen = project.settings.concurrency.model_fields_set
        self._margins = {
            f"{side}_calls": 1 if side in chosen else _MARGIN for side in ("system", "judge")
        }
        is_function = project.settings.system.is_user_code
        self._one_at_a_time = bool(is_function and self._budget and self._budget.model_calls)

    @asynccontextmanager
    async def paying(
        self, judge_model: str | None, is_halted: Callable[[], bool]
    ) -> AsyncIterator[list[Usage]]:
        """Wrap one attempt, by the system or by a judge with that model, and count what it spends.

        The attempt adds the usage of each of its model calls to the list.
        """
        counter = "judge_calls" if judge_model else "system_calls"
        reserved = await self._reserve(counter, is_halted)
        spent: list[Usage] = []
        self._in_flight += 1
        try:
            yield spent
            await self._prices.load((each.model for each in spent), judge_model)
        finally:
            self._in_flight -= 1
            if spent and not judge_model:
                self._calls_per_case = max(self._calls_per_case, len(spent))
                self._one_at_a_time = False
            with self._saving:
                self._unsaved[counter] += max(len(spent), 1) - reserved
            self._charge(spent, judge_model)

    def stop_if_used_up(self) -> None:
        """For a call that is waiting to be made, and could not be paid for anyway."""
        if self._budget and not self._in_flight and not self._take("system_calls", 0):
            self._give_up()

    def save(self) -> None:
        with self._saving:
            amounts, self._unsaved = self._unsaved, defaultdict(int)
        if any(amounts.values()):
            spending.add(self._store, self._run_id, amounts)

    async def _reserve(self, counter: str, is_halted: Callable[[], bool]) -> int:
        if not self._budget and not is_halted():
            return 0
        by_system = counter == "system_calls"
        async with self._queue:  # a call that was passed over would hold its whole shard back
            while not is_halted():
                calls, in_flight = self._calls_per_case if by_system else 1, self._in_flight
                must_wait = by_system and self._one_at_a_time and in_flight
                if not must_wait and self._take(counter, calls):
                    return calls
                if not in_flight:
                    self._give_up()
                while self._in_flight == in_flight:  # one that ends gives back its reserve
                    await asyncio.sleep(_POLL_S)
        raise Abandoned

    def _take(self, counter: str, calls: int) -> bool:
        budget = self._budget
        assert budget
        due = max(0, self._in_flight + 1 - _UNRESERVED_CALLS) * self._margins[counter]
        reserved = Spending(input_tokens=due * self._most_tokens, usd=due * self._most_usd)
        for other in (*self.spent_elsewhere, reserved):
            budget = _less(budget, other)
        if calls > 1 and budget.model_calls:  # the last of them must fit too
            budget = budget.model_copy(update={"model_calls": budget.model_calls - calls + 1})
        return spending.add(self._store, self._run_id, {counter: calls}, within=budget)

    def _charge(self, spent: list[Usage], judge_model: str | None) -> None:
        unpriced = []
        with self._saving:
            for tokens_in, tokens_out, served in spent:
                # A function may name its model in only one of a case's records.
                served = served or next((each.model for each in spent if each.model), None)
                rates = self._prices.rates(served, judge_model, tokens_in)
                usd = cost_usd(rates, tokens_in, tokens_out)
                self._most_tokens = max(self._most_tokens, (tokens_in or 0) + (tokens_out or 0))
                self._most_usd = max(self._most_usd, usd or 0)
                self._unsaved["input_tokens"] += tokens_in or 0
                self._unsaved["output_tokens"] += tokens_out or 0
                if usd is None:
                    self._unsaved["unpriced_calls"] += 1
                    unpriced.append(served)
                else:
                    self._unsaved["usd"] += usd
        if self._budget:
            self.save()
            if unpriced and self._budget.usd:
                raise ConfigError(
                    f"budget.usd cannot be kept: a call to {judge_model or 'the system'} reported "
                    "no token counts, or a model whose price is neither known nor under `pricing`.",
                    unpriced[0] and f"It reported {unpriced[0]!r}.",
                )

    def _give_up(self) -> NoReturn:
        assert self._budget
        limits = self._budget.model_dump(exclude_none=True).items()
        shown = ", ".join(f"{name}: {limit:,}" for name, limit in limits)
        self._stop(Stop(reason=StopReason.BUDGET, message=f"The run used up its budget ({shown})."))
        raise Abandoned


def _less(budget: Budget, spent: Spending) -> Budget:
    used = {
        "model_calls": spent.system_calls + spent.judge_calls,
        "tokens": spent.input_tokens + spent.output_tokens,
        "usd": spent.usd,
    }
    left = {name: limit - used[name] for name, limit in budget if limit is not None}
    return budget.model_copy(update=left)
