"""Making a run's interim analyses, and choosing which of them the calls wait for.

The analyses are made in order, each on exactly its own cases. Calls that go on past one can
therefore cost money, but never change where the run stops or what it decides.
"""

from collections import deque
from collections.abc import Sequence
from time import monotonic

from oloproof_core.engine.context import RunContext, Shard
from oloproof_core.engine.tracking import StageChain
from oloproof_core.gate.decisions import is_settled, would_settle
from oloproof_core.metrics.analysis import Analysis
from oloproof_core.store import executions, judgments
from oloproof_core.store.database import in_chunks

_FURTHEST = 1.5  # times the cases that are judged: the last analysis that they can speak for
_FEW = 0.2  # of the calls that an analysis waits for
_LEAST_STALL_S = 1.0


class InterimAnalyses:
    """Those of one pass through `shards`. Used only by the thread that submits the stages."""

    def __init__(self, run: RunContext, shards: Sequence[Shard]) -> None:
        self._run, ends = run, set(run.stored.schedule.interim_analyses)
        self._due = deque(shard.end for shard in shards if shard.end in ends)
        self._open: dict[Shard, tuple[float, Sequence[StageChain]]] = {}  # since when, and where
        self._submitted = 0  # cases
        self._analysis: tuple[int, Analysis] | None = None  # the latest, and how many it read
        self._forecast: tuple[tuple[int, int], bool] | None = None
        self._few_left_since: float | None = None
        self.settled_after: int | None = None

    def add(self, shard: Shard, chains: Sequence[StageChain]) -> None:
        if self._due:
            self._open[shard], self._submitted = (monotonic(), chains), shard.end

    def has_settled(self) -> bool:
        """Make each analysis whose cases are done, until one settles the release."""
        for shard, (_, chains) in list(self._open.items()):
            if all(chain.is_done for chain in chains):
                del self._open[shard]
        while self._due and not self.settled_after and self._is_ready(self._due[0]):
            cases, self._few_left_since = self._due.popleft(), None
            if self._settles(cases):
                self.settled_after = cases
                for shard in self._open:
                    shard.is_spared = True
        return bool(self.settled_after)

    def lets_calls_go_on(self) -> bool:
        """Whether the next shard may start, which is in doubt only right after an analysis."""
        if self._submitted not in self._due:
            return True
        if self._run.hooks.stops_after:  # only the hook knows what would stop the run
            return False
        return not self._may_settle() or self._is_stalled()

    def _is_ready(self, cases: int) -> bool:
        return cases <= self._submitted and all(shard.end > cases for shard in self._open)

    def _settles(self, cases: int) -> bool:
        run = self._run
        # A flow that skipped a shard, or did not track it, must not stop on what is there.
        chunks = in_chunks(run.stored.schedule.order[:cases])
        judged = sum(judgments.count(run.store, run.row, some) for some in chunks)
        if judged < cases * run.row.replicates:
            return False
        if run.hooks.stops_after:
            return run.hooks.stops_after(run, cases)
        self._analysis = cases, Analysis(run.stored, cases)
        return is_settled(self._analysis[1])

    def _may_settle(self) -> bool:
        """Whether the analysis of all that is submitted has a fair chance to stop the run."""
        pending = [position for shard in self._open for position in shard.positions]
        cases, judged = self._submitted, self._submitted - len(pending)
        if cases > _FURTHEST * judged:
            return True
        if not self._forecast or self._forecast[0] != (cases, judged):
            if not self._analysis or self._analysis[0] != judged:
                self._analysis = judged, Analysis(self._run.stored, cases, pending=pending)
            # The power allows for the luck of the cases to come, so that few stops are missed.
            scale = (cases / judged) ** 4
            self._forecast = (cases, judged), would_settle(self._analysis[1], scale)
        return self._forecast[1]

    def _is_stalled(self) -> bool:
        """Whether the next analysis has waited longer for its last few calls than for the rest."""
        awaited = [shard for shard in self._open if shard.end <= self._due[0]]
        # Calls go on to the analysis after it, or until a forecast has enough cases to go by.
        held = sum(len(shard.positions) for shard in awaited)
        if self._submitted > max(self._due[0], 3 * held - 1):
            return False
        if self._few_left_since is None:
            calls = held * self._run.row.replicates
            if 0 < sum(map(self._calls_left, awaited)) <= max(1, _FEW * calls):
                self._few_left_since = monotonic()
            return False
        the_rest_took = self._few_left_since - self._open[awaited[-1]][0]
        return monotonic() - self._few_left_since > max(_LEAST_STALL_S, the_rest_took)

    def _calls_left(self, shard: Shard) -> int:
        """To the system or, once it has answered them all, to a judge."""
        store, row, cases = self._run.store, self._run.row, shard.positions
        calls = len(cases) * row.replicates
        unanswered = calls - executions.tally(store, row, cases).finished
        return unanswered or calls - judgments.count(store, row, cases)
