"""What a run comes to. `Result` is the document that `--json` prints."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from math import inf
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

from oloproof_core.errors import OloproofError
from oloproof_core.vocabulary import (
    IMPORTED,
    SCOPES_WITH_SPAN_NAMES,
    WITHHELD,
    BaselineChoice,
    CacheCheck,
    CacheMode,
    Completeness,
    DecisionState,
    ReleaseAction,
    RunStatus,
    StopReason,
)

MAX_NAMED_CASES = 200
_UNNAMED = "a slice whose name egress withholds"


_Calls = Annotated[int, Field(ge=0, lt=2**31)]
_Tokens = Annotated[int, Field(ge=0, lt=2**63)]


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Interval(Document):
    lower: float | None
    upper: float | None

    @property
    def ends(self) -> tuple[float, float]:
        return -inf if self.lower is None else self.lower, inf if self.upper is None else self.upper


class Metric(Document):
    id: str
    type: str
    scope: str | None = None
    is_rate: bool
    lower_is_better: bool = False
    n_total: int
    n_eligible: int
    n_observed: int
    n_missing: int
    exclusions: dict[str, int]
    estimate: float | None
    interval: Interval | None = None
    method: str | None = None
    no_method: tuple[str, ...] = ()  # why no interval is admitted, as reason codes
    doubts: dict[str, str] = Field(default_factory=dict)  # a reason code, and its criterion
    n_labels: int | None = None  # if labels corrected it
    uncorrected: float | None = None  # the evaluator's own estimate, in that case
    n_failures: int | None = None
    n_possible_failures: int | None = None  # counting every case that is not known to pass
    n_groups: int | None = None
    n_flaky: int = 0
    flaky_cases: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    unpaired: str | None = None  # why a rule that compares has no difference to read
    without_duplicates: Metric | None = None  # with each repeated input counted once


class WeakSlice(Document):
    metric: str
    scope: str
    estimate: float
    elsewhere: float
    n_observed: int
    private: bool  # undeclared or tiny, so its name is case content


class Confusion(Document):
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int

    @property
    def n_cases(self) -> int:
        positives = self.true_positives + self.false_negatives
        return positives + self.false_positives + self.true_negatives


class Band(Document):
    lower: float
    upper: float
    n_cases: int
    mean_score: float
    positive_share: float


class CutOff(Document):
    threshold: float
    confusion: Confusion  # if every score of at least the threshold were called positive


class Classifier(Document):
    n_cases: int  # that have an expected label, answered or not
    confusion: Confusion
    calibration: tuple[Band, ...]
    thresholds: tuple[CutOff, ...]


class Difference(Metric):
    """Its estimate and interval are of candidate minus baseline."""

    candidate: float | None
    baseline: float | None
    counts_flips: bool = True  # false for a quantile or a ranking, which no one case moves
    n_improved: int
    n_regressed: int
    improved: tuple[str, ...]
    regressed: tuple[str, ...]
    # Only if it is unpaired, and then the other counts are the candidate's.
    n_baseline_observed: int | None = None
    n_baseline_eligible: int | None = None


class Decision(Document):
    rule_id: str
    metric: str
    kind: str
    scope: str | None
    requirement: str
    state: DecisionState
    reasons: tuple[str, ...]
    estimate: float | None
    interval: Interval | None
    passing: Interval | None = None  # where the interval has to lie
    method: str | None
    is_relative: bool = False  # its figures are shares of the baseline's value

    @property
    def compares(self) -> bool:
        return self.kind not in ("interval_threshold", "observed_count")

    @property
    def is_unpaired(self) -> bool:
        return (self.method or "").startswith("unpaired_")

    @property
    def is_inconclusive(self) -> bool:
        """Whether it is undecided only because its interval is too wide."""
        return any(each.startswith(("interval_overlaps", "family_")) for each in self.reasons)


class CacheReport(Document):
    mode: CacheMode
    reused: int = 0
    executed: int = 0
    oldest_reused_at: datetime | None = None
    errors_reused: int = 0
    check: CacheCheck | None = None
    verification_calls: int = 0
    system_changed: bool = False
    # After a `decision` check: for each way to turn, the most cases that it could have missed.
    unseen_at_most: dict[str, int] = Field(default_factory=dict)
    retried: int = 0
    blocked_before: str | None = None  # the id of a blocked run of this version that it follows
    confirmation_calls: int = 0  # made since that run failed a rule with `max_failures: 0`


class ErrorGroup(Document):
    criterion: str | None  # None if it was the system that failed
    cause: str
    count: int
    example_case: str
    detail: str | None


class Stop(Document):
    reason: StopReason
    message: str
    detail: str | None = None


class Comparison(Document):
    baseline_run_id: str
    baseline_version: str | None
    baseline_stop: Stop | None
    bundle: str | None = None  # the name of the file that the baseline came from
    changed_rules: tuple[str, ...] = ()  # the rules and settings in which its policy differs
    baseline_started_at: datetime | None = None
    same_system: bool
    n_shared: int
    n_changed: int
    n_only_candidate: int
    n_only_baseline: int
    differences: tuple[Difference, ...]
    not_comparable: tuple[str, ...]
    rejudged: tuple[str, ...] = ()  # the criteria on which the baseline was judged again
    baseline_choice: BaselineChoice = BaselineChoice.AUTOMATIC
    unpaired: bool = False  # the runs share next to no cases, and are compared as two samples
    decides_unpaired: bool = False  # otherwise those figures are only shown


class Spending(Document):
    """What a run itself paid for, retries and cache checks included."""

    system_calls: _Calls = 0
    judge_calls: _Calls = 0
    input_tokens: _Tokens = 0
    output_tokens: _Tokens = 0
    usd: float = 0
    unpriced_calls: _Calls = 0


class Cost(Document):
    system_calls: int
    judge_calls: int
    tokens: int
    usd: float | None
    call_seconds: float  # of the system's calls, one after another

    def __add__(self, other: Self) -> Self:
        sums = {name: mine + getattr(other, name) for name, mine in self if name != "usd"}
        usd = None if self.usd is None or other.usd is None else self.usd + other.usd
        return self.model_copy(update=sums | {"usd": usd})


class Agreement(Document):
    """Bias is the evaluator's mean minus the labels', as a share of the range."""

    n_labelled: int
    n_skipped: int
    agreement: float
    agreement_interval: Interval
    bias: float
    bias_interval: Interval
    meets_bars: bool
    n_failures: int
    n_caught: int
    caught_interval: Interval
    is_blind: bool
    catches_failures: bool


class Plan(Document):
    rule_id: str
    more_cases: int | None = None
    more_labels: int | None = None
    outcome: DecisionState | None = None
    cost: Cost | None = None
    obstacle: str | None = None  # why no number of cases would do


class EarlyStop(Document):
    cases_run: int
    calls_saved: int


class Drift(Document):
    rule_id: str
    alarm: bool
    series: str  # changes with the evaluator or the bar, which starts the detector again
    nights: int
    log_wealth: tuple[float, ...]


class Night(Document):
    run_id: str
    system_version: str | None = None
    started_at: datetime
    release_action: ReleaseAction
    completeness: Completeness
    estimates: dict[str, float | None]
    intervals: dict[str, Interval | None]


class SignOff(Document):
    """Who let a blocked run ship, and the reason that each gave."""

    by: tuple[str, ...]
    reasons: tuple[str, ...]


class Pushed(Document):
    """Where a run is and what the workspace made of it, or else why it did not arrive."""

    url: str | None = None
    headline: str | None = None
    release_action: ReleaseAction | None = None
    exit_code: int | None = None
    is_pinned: bool = False  # the project has a pinned policy, so that exit code is binding
    reasons: tuple[str, ...] = ()  # of the rules that did not pass there
    signed_by: str | None = None
    changes: tuple[str, ...] = ()  # from what is pinned, or else from the run before
    cautions: tuple[str, ...] = ()  # sentences that are no part of the decision
    sign_off: SignOff | None = None  # with one, the exit code is 0 though the run is blocked
    error: str | None = None
    detail: str | None = None


class Checkout(Document):
    """The commit that a run was made from."""

    commit: Annotated[str, Field(max_length=100)]
    branch: Annotated[str, Field(max_length=500)] | None = None
    is_default_branch: bool | None = None  # None if either branch is unknown


class Result(Document):
    """What a run came to. It is true only if the release is allowed.

    Its fields are those of the JSON document, which docs/results.md describes.
    """

    run_id: str
    project: str
    system: str
    system_version: str | None
    overrides: dict[str, Any] = Field(default_factory=dict)  # of the project file, by dotted path
    git: Checkout | None = None
    started_at: datetime
    status: RunStatus
    completeness: Completeness
    release_action: ReleaseAction
    exit_code: int
    confidence_level: float
    decisions: tuple[Decision, ...] = ()
    metrics: tuple[Metric, ...] = ()
    slices: tuple[Metric, ...] = ()
    weak_slices: tuple[WeakSlice, ...] = ()
    classifier: Classifier | None = None  # if the project has a `predictive` block
    comparison: Comparison | None = None
    plans: tuple[Plan, ...] = ()
    early_stop: EarlyStop | None = None
    drift: tuple[Drift, ...] = ()
    trend: tuple[Night, ...] = ()
    spending: Spending
    cache: CacheReport
    errors: tuple[ErrorGroup, ...] = ()
    stop: Stop | None = None
    resume_command: str | None = None  # if it stopped
    n_cases: int
    replicates: int
    repeated_inputs: int = 0
    push: Pushed | None = None
    is_hosted: bool = False  # decided in a workspace, so no local command can read it

    _rows: Callable[[], Iterator[dict[str, Any]]] | None = None

    @property
    def allowed(self) -> bool:
        """Whether the release may go ahead."""
        return self.exit_code == 0

    @property
    def is_imported(self) -> bool:
        """Whether another tool gave the answers and scores."""
        return any(each.type == IMPORTED for each in self.metrics)

    def __bool__(self) -> bool:
        # Otherwise `assert evaluate()` would pass whatever the gate said.
        return self.allowed

    def decision(self, rule_id: str) -> Decision:
        """The decision on one rule of the policy. Raises KeyError if there is no such rule."""
        return {each.rule_id: each for each in self.decisions}[rule_id]

    def metric(self, metric_id: str, scope: str | None = None) -> Metric:
        """A metric, over all the cases or over a slice such as `metadata.topic=billing`.

        Raises KeyError if the run has no such metric or slice.
        """
        known = {(each.id, each.scope): each for each in self.metrics + self.slices}
        return known[metric_id, scope]

    def rows(self) -> Iterator[dict[str, Any]]:
        """One flat mapping for each case and replicate, as `pandas.DataFrame` takes them.

        They are read from the store as they are asked for. docs/python.md lists the keys.

        Raises:
            OloproofError: The run has been pruned, or this result was read from JSON.
        """
        if self._rows is None:
            raise OloproofError("This result has no store to read from. Use `oloproof export`.")
        return self._rows()

    def without_error_text(self) -> Self:
        """A copy without the details of errors, which may quote a case."""
        withheld = {"detail": None}
        errors = tuple(group.model_copy(update=withheld) for group in self.errors)
        stop = self.stop and self.stop.model_copy(update=withheld)
        push = self.push and self.push.model_copy(update=withheld)
        return self.model_copy(update={"errors": errors, "stop": stop, "push": push})

    def without_span_names(self) -> Self:
        """A copy without the slices that are named after tools or agents."""
        kept = (m for m in self.slices if not str(m.scope).startswith(SCOPES_WITH_SPAN_NAMES))
        return self.model_copy(update={"slices": tuple(kept)})

    def for_egress(self, egress: Collection[str]) -> Self:
        """A copy that may leave the machine, given the categories that `egress:` lists."""
        result = self if "error_detail" in egress else self.without_error_text()
        if self.overrides and "system_config" not in egress:
            command = self.resume_command
            withheld = {
                "overrides": dict.fromkeys(self.overrides, WITHHELD),
                "resume_command": None if command and " --set " in command else command,
            }
            result = result.model_copy(update=withheld)
        if "span_names" not in egress:
            result = result.without_span_names()
        if "raw_outputs" not in egress:  # a band of one case would give its score away
            result = result.model_copy(update={"classifier": None})
        if "raw_inputs" in egress:
            return result
        weak_slices = tuple(
            each.model_copy(update={"scope": _UNNAMED}) if each.private else each
            for each in self.weak_slices
        )
        return result.model_copy(update={"weak_slices": weak_slices})


class Variant(Document):
    """One combination of a sweep's matrix, and how it did.

    Attributes:
        number: Its place in the matrix, from 1.
        settings: The value that it took for each path of the matrix.
        positions: Which of each path's values that is, from 1. It tells withheld values apart.
        run_id: Its run, which can be read but decides no release.
        tied_with_best: Whether no other variant was shown to be better. The best is tied too.
        beaten_by: The number of a variant that was shown to be better.
        n_cases: The cases that it had answered when it was dropped, or when the sweep ended.
        calls: The calls to the system that it took. Reused answers take none.
        quality: The metric that the variants are ranked by.
        cost: The median cost of a case, in dollars.
        latency: The median latency, in milliseconds.
        decisions: The policy's rules, allowing for its having been chosen among the others.
        spending: All that it paid for.
        stop: Why its run stopped, if that was not for being dropped.
    """

    number: int
    settings: dict[str, Any]
    positions: dict[str, int] = Field(default_factory=dict)
    run_id: str
    tied_with_best: bool
    beaten_by: int | None
    n_cases: int
    calls: int
    quality: Metric
    cost: Metric
    latency: Metric
    decisions: tuple[Decision, ...]
    spending: Spending
    stop: Stop | None


class Sweep(Document):
    """What a sweep found. It decides no release.

    Attributes:
        sweep_id: Its id in the store.
        project: The project's name.
        started_at: When it began.
        overrides: The settings that were overridden for every variant.
        by: The metric that the variants are ranked by.
        confidence_level: The chance that all its intervals hold together.
        variants: The best first.
        calls: The calls to the system that all the variants took.
        full_calls: How many it would take to run every case on every variant.
        exit_code: 0, or 5 if a variant's run was cut short.
    """

    sweep_id: str
    project: str
    started_at: datetime
    overrides: dict[str, Any]
    by: str
    confidence_level: float
    variants: tuple[Variant, ...]
    calls: int
    full_calls: int
    exit_code: int

    def for_egress(self, egress: Collection[str]) -> Self:
        """A copy that may leave the machine. A setting may be a prompt, so most are left out."""

        def shown(path: str, value: Any) -> Any:
            is_name = isinstance(value, str) and path.endswith((".model", ".provider", "_file"))
            is_open = is_name or isinstance(value, int | float | None) or "system_config" in egress
            return value if is_open else WITHHELD

        def sent(variant: Variant) -> Variant:
            settings = {path: shown(path, value) for path, value in variant.settings.items()}
            stop = variant.stop
            if stop and "error_detail" not in egress:
                stop = stop.model_copy(update={"detail": None})
            return variant.model_copy(update={"settings": settings, "stop": stop})

        overrides: dict[str, Any] = {} if "system_config" in egress else {"overrides": {}}
        return self.model_copy(update={"variants": tuple(map(sent, self.variants)), **overrides})
