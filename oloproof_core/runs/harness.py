"""The machinery that calls a project's system and judges, within its limits."""

import asyncio
import threading
from collections.abc import Callable

from oloproof_core.calls.dispatcher import Dispatcher
from oloproof_core.calls.outage import OutageWatch
from oloproof_core.calls.retrying import Retrier
from oloproof_core.evaluators.base import Judge
from oloproof_core.project import Project
from oloproof_core.records import Answer, Call, Sample, Verdict
from oloproof_core.threads import LoopThread

Question = tuple[Judge, Sample]

_SHARDS_JUDGED_AT_ONCE = 4


class Harness:
    """Without `answered_before` there is no outage watch, and every failure is the case's own."""

    def __init__(
        self, project: Project, answered_before: Callable[[], Call | None] | None = None
    ) -> None:
        settings = project.settings
        self.project = project
        self.thread = LoopThread()
        self.judging_slots = threading.Semaphore(_SHARDS_JUDGED_AT_ONCE)
        self.judging_over = False
        self.system: Dispatcher[Call, Answer] = Dispatcher(
            Retrier(project.system.attempt, settings.rate_limit.system),
            settings.concurrency.system,
            OutageWatch(answered_before) if answered_before and project.system.is_live else None,
        )
        self.judges: Dispatcher[Question, Verdict] = Dispatcher(
            Retrier(self._ask), settings.concurrency.judge
        )

    def end_calls(self) -> None:
        self.thread.run(self.system.close())

    def end_judging(self) -> None:
        self.judging_over = True
        self.thread.run(self.judges.close(grace_s=0))

    def close(self) -> None:
        self.end_calls()
        self.end_judging()
        self.thread.run(self.project.system.close())
        self.thread.run(asyncio.sleep(0))  # lets the sockets finish closing
        self.thread.close()

    async def _ask(self, question: Question) -> Verdict:
        judge, sample = question
        return await judge.judge(sample)
