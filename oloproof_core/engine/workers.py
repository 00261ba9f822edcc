"""Calling a project's system and judges, within its limits and its budget."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any

from oloproof_core.calls.circuit_breaker import CircuitBreaker
from oloproof_core.calls.concurrency import Bounds, ConcurrencyLimit
from oloproof_core.calls.pool import Dispatcher
from oloproof_core.calls.retries import Retrier, Retrying, Stopwatch
from oloproof_core.calls.threads import LoopThread
from oloproof_core.calls.throttling import Pacer, limiter
from oloproof_core.engine.budget import BudgetTracker
from oloproof_core.engine.concurrency import Levels, Share, adaptive_bounds, is_timed
from oloproof_core.engine.project import Project
from oloproof_core.errors import CallFailed
from oloproof_core.evaluators.base import Judge
from oloproof_core.records import Answer, Call, EvaluatorContext, Usage, Verdict
from oloproof_core.systems.base import Request
from oloproof_core.vocabulary import SECRET_IN_ANSWER, Experiment

_MOST_SHARDS_JUDGED_AT_ONCE = 64  # each holds a page of cases
_SHARDS_FOR_ADAPTIVE_JUDGES = 16  # enough calls for their ceiling, with some shards nearly done


class Workers:
    """One pool of workers for the system, and one for each judge.

    `answered_before` finds a call that has succeeded, which the circuit breaker repeats to tell
    an outage from failing cases. Without it there is no breaker, and each failure is its case's.

    `on_leak` is called, on the calls' thread, for every attempt whose answer held a credential.
    That includes the breaker's own calls, whose answers go nowhere else.
    """

    def __init__(
        self,
        project: Project,
        answered_before: Callable[[], Call | None] | None = None,
        budget: BudgetTracker | None = None,
        on_leak: Callable[[Call], object] | None = None,
        experiment: str | None = None,
        share: Share | None = None,
    ) -> None:
        share, may_all_fail = share or Share(), experiment == Experiment.TRY
        limits, slots = project.settings.rate_limit, project.settings.concurrency
        self.project, self._budget, self.on_leak = project, budget, on_leak
        self.thread = LoopThread()
        adaptive = adaptive_bounds(project, experiment)

        def limit(name: str | None, otherwise: int) -> ConcurrencyLimit:
            bounds = adaptive.get(name, Bounds(otherwise)).part(share.fraction)
            return ConcurrencyLimit(bounds, share.levels.get(name))

        shards = _SHARDS_FOR_ADAPTIVE_JUDGES if adaptive.keys() - {None} else slots.judge + 1
        self.judging_slots = threading.Semaphore(min(shards, _MOST_SHARDS_JUDGED_AT_ONCE))
        self.judging_over = False
        self.judged_before: dict[
            str, EvaluatorContext
        ] = {}  # by criterion: one whose verdict is stored
        # Shared by the judges that do not find their own level.
        self._judge_calls = asyncio.Semaphore(Bounds(slots.judge).part(share.fraction).start)
        self._adaptive = adaptive.keys()
        breaker = (
            CircuitBreaker(answered_before, may_all_fail)
            if answered_before and project.system.is_live
            else None
        )
        patient = answered_before is not None
        check_budget = budget.stop_if_used_up if budget else None
        answering = Retrier(
            self._answer,
            Pacer(limiter(share.of_rate(limits.system)), is_timed(project)),
            limit(None, slots.system),
            "system",
            patient,
            check_budget,
        )
        self.system: Dispatcher[Call, Answer] = Dispatcher(answering, breaker)
        self.judges: dict[str, Dispatcher[EvaluatorContext, Verdict]] = {}
        self._paid: list[Dispatcher[Any, Any]] = [self.system]
        self._retriers: list[Retrier[Any, Any]] = [answering]
        pace = limiter(share.of_rate(limits.judge))
        for judge in (each for each in project.evaluators if isinstance(each, Judge)):
            name, is_model = judge.criterion, bool(judge.model_name)
            retrier = Retrier(
                partial(self._judge, judge),
                Pacer(pace if is_model else None),
                limit(name, slots.judge),
                f"judge {name!r}",
                patient,
                check_budget if is_model else None,
            )
            self._retriers.append(retrier)
            watched = answered_before and is_model
            judge_breaker = (
                CircuitBreaker(partial(self.judged_before.get, name), may_all_fail)
                if watched
                else None
            )
            self.judges[name] = Dispatcher(retrier, judge_breaker)
            self._paid += [self.judges[name]] if is_model else []

    @property
    def levels(self) -> Levels:
        pools: dict[str | None, Dispatcher[Any, Any]] = {None: self.system}
        probers = {name: each.limit.prober for name, each in (pools | self.judges).items()}
        return {name: each.learned for name, each in probers.items() if each}

    def trouble(self) -> str | None:
        """Say which of the system and the judges are failing every call just now, if any is."""
        return " ".join(filter(None, (each.trouble() for each in self._retriers))) or None

    def halt(self) -> None:
        """Start no further call to the system or to a model. Safe from any thread."""
        for dispatcher in self._paid:
            dispatcher.halt()

    def end_calls(self) -> None:
        self.halt()
        self.thread.run(_together(each.close() for each in self._paid))

    def end_judging(self) -> None:
        self.judging_over = True
        self.thread.run(_together(each.close(grace_s=0) for each in self.judges.values()))

    def close(self) -> None:
        self.end_calls()
        self.end_judging()
        judges = [each for each in self.project.evaluators if isinstance(each, Judge)]
        self.thread.run(
            _together([self.project.system.close(), *(each.close() for each in judges)])
        )
        self.thread.run(asyncio.sleep(0))  # lets the sockets finish closing
        self.thread.close()

    async def _answer(self, call: Call, retrying: Retrying) -> Answer:
        def send[T](request: Request[T], user_model: str | None = None) -> Awaitable[T]:
            return retrying(partial(self._send, request, user_model))

        try:
            return await self.project.system.answer(call, send)
        except CallFailed as failure:
            if failure.cause == SECRET_IN_ANSWER and self.on_leak:
                self.on_leak(call)
            raise

    async def _send[T](
        self, request: Request[T], user_model: str | None, stopwatch: Stopwatch
    ) -> T:
        system = self.project.system
        async with self._paying(self.system, system.is_live, user_model) as spent:
            try:
                with nullcontext() if user_model else stopwatch:
                    return await request(spent)
            except CallFailed as failure:
                # Cleaned at once, because it may end up in an Outage.
                failure.detail = system.scrubber.clean(failure.detail)
                raise

    async def _judge(self, judge: Judge, context: EvaluatorContext, retrying: Retrying) -> Verdict:
        return await retrying(partial(self._ask, judge, context))

    async def _ask(self, judge: Judge, context: EvaluatorContext, stopwatch: Stopwatch) -> Verdict:
        model = judge.model_name
        dispatcher = self.judges[judge.criterion]
        slot = nullcontext() if judge.criterion in self._adaptive else self._judge_calls
        async with slot, self._paying(dispatcher, bool(model), model) as spent:
            with stopwatch:
                verdict = await judge.evaluate(context)
            spent.append(verdict.usage)
        return verdict

    def _paying(
        self, dispatcher: Dispatcher[Any, Any], is_paid: bool, judge_model: str | None
    ) -> AbstractAsyncContextManager[list[Usage]]:
        if self._budget and is_paid:
            return self._budget.paying(judge_model, lambda: dispatcher.halted)
        return nullcontext([])


async def _together(work: Iterable[Awaitable[None]]) -> None:
    await asyncio.gather(*work)
