"""The machinery that calls a project's system and judges, within its limits."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from oloproof_core.calls.dispatcher import Dispatcher
from oloproof_core.calls.outage import OutageWatch
from oloproof_core.calls.retrying import Abandoned, Retrier, limiter
from oloproof_core.evaluators.base import Judge
from oloproof_core.evaluators.models.base import ModelJudge
from oloproof_core.project import Project
from oloproof_core.records import Answer, Call, Sample, Verdict
from oloproof_core.runs.meter import Meter
from oloproof_core.threads import LoopThread, Once

_MOST_SHARDS_JUDGED_AT_ONCE = 64  # each holds a page of cases


class Harness:
    """Without `answered_before` there is no outage watch, and every failure is the case's own."""

    def __init__(
        self,
        project: Project,
        answered_before: Callable[[], Call | None] | None = None,
        meter: Meter | None = None,
    ) -> None:
        limits, slots = project.settings.rate_limit, project.settings.concurrency
        self.project, self._meter = project, meter
        self.thread = LoopThread()
        self.judging_slots = threading.Semaphore(min(slots.judge + 1, _MOST_SHARDS_JUDGED_AT_ONCE))
        self.judging_over = self._halted = False
        self.judged_before: dict[str, Sample] = {}  # by criterion: a sample that got its verdict
        self.spot_checks = Once[bool]()  # by criterion: whether its cached verdicts hold
        self._judge_calls = asyncio.Semaphore(slots.judge)
        watch = OutageWatch(answered_before) if answered_before and project.system.is_live else None
        self.system: Dispatcher[Call, Answer] = Dispatcher(
            Retrier(self._answer, limiter(limits.system)), slots.system, watch
        )
        self.judges: dict[str, Dispatcher[Sample, Verdict]] = {}
        self._paid: list[Dispatcher[Any, Any]] = [self.system]
        pace = limiter(limits.judge)
        for judge in (each for each in project.evaluators if isinstance(each, Judge)):
            name, is_model = judge.criterion, isinstance(judge, ModelJudge)
            retrier = Retrier(
                partial(self._ask, judge), pace if is_model else None, f"judge {name!r}"
            )
            watched = answered_before and is_model
            judge_watch = OutageWatch(partial(self.judged_before.get, name)) if watched else None
            self.judges[name] = Dispatcher(retrier, slots.judge, judge_watch)
            self._paid += [self.judges[name]] if is_model else []

    def halt(self) -> None:
        """Start no further call to the system or to a model. Safe from any thread."""
        self._halted = True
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
        models = [each for each in self.project.evaluators if isinstance(each, ModelJudge)]
        self.thread.run(
            _together([self.project.system.close(), *(each.close() for each in models)])
        )
        self.thread.run(asyncio.sleep(0))  # lets the sockets finish closing
        self.thread.close()

    async def _answer(self, call: Call) -> Answer:
        system = self.project.system
        if self._meter and system.is_live:
            return await self._meter.pay(partial(system.attempt, call), None)
        return await system.attempt(call)

    async def _ask(self, judge: Judge, sample: Sample) -> Verdict:
        async with self._judge_calls:
            if not (isinstance(judge, ModelJudge) and self._meter):
                return await judge.judge(sample)
            if self._halted:  # while it waited for its turn
                raise Abandoned
            verdict = await self._meter.pay(partial(judge.judge, sample), judge.model)
        self.judged_before[judge.criterion] = sample
        return verdict


async def _together(work: Iterable[Awaitable[None]]) -> None:
    await asyncio.gather(*work)
