"""A sweep: each variant of the matrix is a run, and they take the same cases in turns.

Only one variant makes calls at a time, so together they keep to the project's concurrency, rate
limit and budget, and none adds to another's latency.
"""

import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from queue import SimpleQueue

from oloproof_core.calls.threads import in_background
from oloproof_core.config.matrix import positions_of, variants_of
from oloproof_core.config.overrides import as_assignment, without_secrets
from oloproof_core.config.policy import Policy, experiment_policy, load_policy
from oloproof_core.config.source import Source
from oloproof_core.engine.context import RunContext, stop_for
from oloproof_core.engine.hooks import Hooks
from oloproof_core.engine.lifecycle import open_run, sigterm_as_interrupt
from oloproof_core.engine.options import RunOptions
from oloproof_core.engine.project import Project
from oloproof_core.engine.runner import run_stages
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.jsondata import Json
from oloproof_core.metrics.racing import Contender, beaten
from oloproof_core.results import Stop, Sweep, Variant
from oloproof_core.stats import racing
from oloproof_core.store import spending, sweeps
from oloproof_core.store.lookup import POLICY_FILE, open_store, policy_source
from oloproof_core.vocabulary import Experiment, RunStatus

RunVariant = Callable[[RunOptions, Hooks, int], object]  # the last is the variant's number

_FIRST_LOOK = 25
_TO_STOP_S = 15


def in_process(options: RunOptions, hooks: Hooks, number: int) -> None:
    with open_run(options, hooks) as run:
        run_stages(run)


def run_sweep(
    options: RunOptions,
    hooks: Hooks,
    by: str | None = None,
    exhaustive: bool = False,
    run_variant: RunVariant = in_process,
    say: Callable[[str], None] = lambda _: None,
) -> Sweep:
    """Raises ConfigError before any call. A sweep that is cut short has a result all the same."""
    source = options.source()
    matrix = variants_of(source, fixed=options.overrides)
    with _naming_variant(1, matrix[0]):
        project = Project(source.with_overrides(matrix[0]), access=hooks.access)
    policy, started_at = _policy(source, options, project), datetime.now(UTC)
    race = _Race(project, policy, by, len(matrix), say)
    schedule = {
        "seed": policy.early_stopping_seed or 0,
        "first_look": _FIRST_LOOK,
        "growth": racing.GROWTH,
        "least_step": project.settings.concurrency.system,
    }
    options = options.replace(
        policy=_for_one_of(len(matrix), policy),
        experiment=Experiment.SWEEP,
        schedule=None if exhaustive else schedule,
    )
    with sigterm_as_interrupt(), open_store(source) as store, race.stopping_on_error():
        for number, settings in enumerate(matrix, start=1):
            own = options.replace(overrides={**options.overrides, **settings})
            with _naming_variant(number, settings):
                entry = _Entry(number, settings, own, replace(hooks, store=store), run_variant)
            race.entries.append(entry)
        race.run()
        variants = tuple(race.standings(source))
        sweep = Sweep(
            sweep_id=f"sweep_{secrets.token_hex(6)}",
            project=project.settings.project,
            started_at=started_at,
            overrides=without_secrets(options.overrides),
            by=race.by,
            confidence_level=policy.confidence_level,
            variants=variants,
            calls=sum(each.calls for each in variants),
            full_calls=sum(each.run.stored.n_calls for each in race.entries),
            exit_code=5 if any(each.stop for each in variants) else 0,
        )
        sweeps.add(store, sweep)
    return sweep


def _policy(source: Source, options: RunOptions, project: Project) -> Policy:
    assert not isinstance(options.policy, Policy)
    if options.policy is None and not source.near(POLICY_FILE).exists():
        return experiment_policy()
    return load_policy(policy_source(source, options.policy), project.specs)


def _for_one_of(variants: int, policy: Policy) -> Policy:
    """Each variant gets its share of the error. There is no baseline for a rule to compare with."""
    rules = tuple(rule for rule in policy.rules if not rule.compares)
    kept = {rule.id for rule in rules}
    families = tuple(
        each.model_copy(update={"rules": tuple(filter(kept.__contains__, each.rules))})
        for each in policy.families
    )
    confidence = min(1 - (1 - policy.confidence_level) / variants, 0.999999)
    return experiment_policy(
        policy, rules=rules, families=families, confidence_level=confidence, early_stopping=False
    )


@contextmanager
def _naming_variant(number: int, settings: dict[str, Json]) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        values = ", ".join(as_assignment(*each) for each in without_secrets(settings).items())
        detail = f"{error.detail or ''} It has {values}.".lstrip()
        raise ConfigError(f"In variant {number} of the matrix: {error.message}", detail) from None


class _Entry:
    """A variant's run, on a thread that waits for its turn after each look."""

    run: RunContext

    def __init__(
        self,
        number: int,
        settings: dict[str, Json],
        options: RunOptions,
        hooks: Hooks,
        run_variant: RunVariant,
    ) -> None:
        """Returns once the run is open, and before it has made any call."""
        self.number, self.settings = number, settings
        self.cases = 0  # at its last look
        self.beaten_by: int | None = None
        self._orders: SimpleQueue[bool] = SimpleQueue()  # whether to stop
        self._pauses: SimpleQueue[object] = SimpleQueue()
        hooks = replace(hooks, watchers=(self._opened,), stops_after=self._pause)
        self.ended = in_background(lambda: run_variant(options, hooks, number))
        self.ended.add_done_callback(self._pauses.put)
        self._await_pause()

    @property
    def stop(self) -> Stop | None:
        return None if self.run.decided is None else self.run.decided.stop

    def take_turn(self, stop: bool = False) -> None:
        """Returns at its next look, or when its run has ended."""
        self._orders.put(stop)
        self._await_pause()
        if self.ended.done() and not (stop or self.stop):
            self.cases = self.run.suite.size

    def abort(self, stop: Stop) -> None:
        self.run.stop(stop)
        self._orders.put(False)

    def _await_pause(self) -> None:
        if self._pauses.get() is self.ended:
            self.ended.result()

    @contextmanager
    def _opened(self, run: RunContext) -> Iterator[None]:
        self.run = run
        self._pause(run, 0)
        yield

    def _pause(self, run: RunContext, cases: int) -> bool:
        self.cases = cases
        self._pauses.put(cases)
        return not run.stopping.is_set() and self._orders.get()


class _Race:
    def __init__(
        self,
        project: Project,
        policy: Policy,
        by: str | None,
        size: int,
        say: Callable[[str], None],
    ) -> None:
        specs = {spec.id: spec for spec in project.specs}
        self.by = by or (policy.rules[0].metric if policy.rules else project.specs[0].id)
        if self.by not in specs:
            raise ConfigError(f"There is no metric {self.by!r}. {suggest(self.by, specs)}")
        self._wants_less, self._say = policy.wants_less(specs[self.by]), say
        # The best is dropped only if one of the others is wrongly shown to beat it.
        self._chance = (1 - policy.confidence_level) / (size - 1)
        self.entries: list[_Entry] = []

    def run(self) -> None:
        try:
            while going := [each for each in self._left() if not each.ended.done()]:
                self._round(going)
        except BaseException as error:
            if isinstance(error, Exception):
                raise
            self._abort(stop_for(error))  # a signal

    def standings(self, source: Source) -> Iterator[Variant]:
        contenders = {each: self._contender(each) for each in self.entries}

        def place(entry: _Entry) -> tuple[bool, bool, int, float]:
            return not entry.stop, not entry.beaten_by, entry.cases, contenders[entry].merit

        for entry in sorted(self.entries, key=place, reverse=True):
            spent = spending.of_run(entry.run.store, entry.run.id)
            has_broken = entry.stop and entry.stop.reason.status is RunStatus.RUN_ERROR
            yield Variant(
                number=entry.number,
                settings=without_secrets(entry.settings),
                positions=positions_of(entry.settings, source),
                run_id=entry.run.id,
                tied_with_best=not (entry.beaten_by or has_broken),
                beaten_by=entry.beaten_by,
                n_cases=entry.cases,
                calls=spent.system_calls,
                decisions=() if entry.run.decided is None else entry.run.decided.decisions,
                spending=spent,
                stop=entry.stop,
                **contenders[entry].figures(),
            )

    @contextmanager
    def stopping_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._abort(stop_for(error))
            raise

    def _round(self, going: list[_Entry]) -> None:
        for entry in going:
            others = (each.run for each in self.entries if each is not entry)
            entry.run.budget.spent_elsewhere = [spending.of_run(r.store, r.id) for r in others]
            entry.take_turn()
            # A variant that breaks is out. A cancel, the deadline or the budget stops them all.
            if entry.stop and entry.stop.reason.status is RunStatus.CANCELLED:
                self._abort(entry.stop)
                return
        left = {each.number: each for each in self._left()}
        contenders = {number: self._contender(each) for number, each in left.items()}
        for number, winner in beaten(contenders, self._chance).items():
            left[number].beaten_by = winner
            self._say(f"Variant {number} is worse than {winner}, after {left[number].cases} cases.")
        is_over = len(self._left()) < 2
        for entry in left.values():
            if (is_over or entry.beaten_by) and not entry.ended.done():
                entry.take_turn(stop=True)

    def _left(self) -> list[_Entry]:
        return [each for each in self.entries if not (each.beaten_by or each.stop)]

    def _contender(self, entry: _Entry) -> Contender:
        return Contender(entry.run.stored, entry.cases, self.by, self._wants_less)

    def _abort(self, stop: Stop) -> None:
        going = [each for each in self.entries if not each.ended.done()]
        for entry in going:
            entry.abort(stop)
        wait([each.ended for each in going], _TO_STOP_S)
