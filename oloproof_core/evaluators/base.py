"""What an evaluator is: the class that users extend, and the bases of the built-in ones."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from oloproof_core.calls.access import Access
from oloproof_core.cleaning import without_reasoning
from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.options import Configurable, options_model, options_of
from oloproof_core.config.settings import Limits, Name, Number, Positive, Text, problem
from oloproof_core.errors import CallFailed
from oloproof_core.evaluators.turns import Turn, TurnNotHeld, Turns
from oloproof_core.evaluators.where import CaseFilter, Where
from oloproof_core.jsondata import ABSENT, Json, canonical, digest, paths, pick
from oloproof_core.records import CaseContent, EvaluatorContext, Verdict, WholeCase
from oloproof_core.scrubbing import Scrubber
from oloproof_core.vocabulary import NOT_SELECTED, TRAJECTORY, Category

# These options change no verdict, so changing them keeps validations and baselines.
NOT_IN_THE_VERSION = frozenset({"criterion", "on_execution_error", "optional", "timeout_s"})
# These say where something is, and the version covers what is found there, if anything.
_LOCATIONS = frozenset({"callable", "api_key_env", "token_command", "rubric_file"})

PASSED, FAILED = Verdict(1.0), Verdict(0.0)


class Evaluator(Configurable, ABC):
    """Judges one answer at a time. Subclass it and write `evaluate`.

    Each annotated attribute of a subclass is an option, which can be given in YAML or as a
    keyword argument. Any option can also be set as a class attribute.

    Args:
        criterion: The name of the metric that its verdicts make.
        on_execution_error: Whether a case that the system did not answer is `missing` or a `fail`.
        optional: Whether most cases may lack the expected value that it needs.
        field: The dotted path of the part of the output to judge. By default, all of it.
        where: The cases to judge, such as `{"metadata.kind": "math"}`. Others are excluded.
        turn: Which replies of a conversation to judge: `each`, `any`, `last` or a turn's number.
        range: The lowest and the highest score, with None for an open end. Without it, the
            evaluator passes or fails each answer.
        deterministic: Whether its verdicts are exact. Unless they are, it can gate a release
            only once it has been validated against labels.
        timeout_s: The time limit for one answer.

    Attributes:
        needs_expected: Set it to True in a subclass to leave out cases with no expected value.

    Raises:
        ConfigError: An option is unknown, missing or wrong.
    """

    needs_expected: ClassVar[bool] = False

    criterion: Name
    on_execution_error: Literal["missing", "fail"] = "missing"
    optional: bool = False
    field: Text | None = None
    where: Where | None = None
    turn: Turn | None = None
    range: tuple[Number | None, Number | None] | None = None
    deterministic: bool = False
    timeout_s: Positive = 120

    @abstractmethod
    def evaluate(self, context: EvaluatorContext) -> object:
        """Judge one answer. It may be `async`, and is called for several cases at once.

        Args:
            context: The case and the system's answer to it.

        Returns:
            True or False, a score within `range`, or a `Verdict` that adds a reason to either.
            A mapping or an object with `passed`, `score` and `reason` will do too. A failed
            `assert` is a failure. If it returns anything else, raises another error or runs out
            of time, the verdict is missing.

        Raises:
            Skip: The evaluator does not apply to this case.
        """


class Resources(NamedTuple):
    """What the project gives an evaluator before the first case."""

    folder: Path
    limits: Limits
    access: Access
    from_table: bool = False  # if so, expected values or answers are text, even those like 7
    is_conversation: bool = False  # if so, each output is a transcript


class BuiltIn(Evaluator):
    """An evaluator as the engine runs it. A user's own is wrapped in `Custom`, which is one."""

    _not_options = frozenset({"range", "deterministic", "timeout_s"})

    revision: ClassVar[int] = 1  # raise it when the same options come to give other verdicts
    # Options newer than the type. Each is in the version only when it is not at its default, so
    # that stored validations and baselines are still found. A subclass lists only its own.
    added_options: ClassVar[tuple[str, ...]] = ("where", "turn")
    artifacts: ClassVar[tuple[str, ...]] = ()  # the kinds that it reads
    explains_with: ClassVar[Category] = "judge_rationales"  # what a verdict's detail quotes
    also_quotes: ClassVar[tuple[Category, ...]] = ()  # it leaves only if these may leave too

    type: str = ""  # its name in YAML
    _turns: Turns | None = None

    @property
    def runs_user_code(self) -> bool:
        """If so, a managed job refuses it. Nothing is imported before `prepare`."""
        return False

    @property
    def reads_metadata(self) -> bool:
        """If so, a case whose metadata has changed is not paired with the baseline's."""
        return False

    @property
    def forbids(self) -> bool:
        """Whether it passes the answers that lack some fault, so that fewer passes is no aim."""
        return False

    @property
    def searches_every_field(self) -> bool:
        """Whether a match anywhere in a structured output passes it."""
        return False

    @property
    def reads_trajectory(self) -> bool:
        return TRAJECTORY in self.artifacts

    @property
    def default_turn(self) -> Turn | None:
        """What it judges in a conversation if `turn` is not given. None is the whole of it."""
        return None

    @cached_property
    def case_filter(self) -> CaseFilter:
        return CaseFilter(self.where)

    def prepare(self, given: Resources) -> MetricSpec:
        """Load whatever the options point to, and describe the metric. Raises ConfigError."""
        loaded = self._load(given)
        self._choose_turns(given)
        return MetricSpec(
            id=self.criterion,
            type=self.type,
            version=digest(self.revision, canonical(self._versioned_options()), loaded),
            errors_fail=self.on_execution_error == "fail",
            optional=self.optional,
            reads_metadata=self.reads_metadata,
            explains_with=self.explains_with,
            also_quotes=self.also_quotes,
        )

    def _choose_turns(self, given: Resources) -> None:
        if self.turn or given.is_conversation:
            self._turns = Turns(
                which=self.turn or self.default_turn,
                is_default=not self.turn,
                exclusion=self.exclusion,
                calls_out=isinstance(self, Judge),
                reads_trajectory=self.reads_trajectory,
                is_live=given.is_conversation,
            )

    def _load(self, given: Resources) -> str:
        """Returns a digest of what it read, which becomes part of the evaluator's version."""
        return ""

    def _versioned_options(self) -> dict[str, Any]:
        options, fields = options_of(self), options_model(type(self)).model_fields
        added = (name for cls in type(self).__mro__ for name in vars(cls).get("added_options", ()))
        unused = {name for name in options.keys() & added if options[name] == fields[name].default}
        left_out = NOT_IN_THE_VERSION | _LOCATIONS | unused
        return {name: value for name, value in options.items() if name not in left_out}

    def require_scorable(self, option: str, lowest: float, highest: float) -> None:
        """For an evaluator whose `option` makes it give a score."""
        if lowest >= highest:
            raise problem("should be [lowest, highest].", option)
        if self.on_execution_error == "fail":
            raise problem("`fail` is for pass rates; a score has no failure.", "on_execution_error")

    def files(self) -> dict[str, str]:
        """The options that name a file to read, with their paths."""
        return {}

    def check_case(self, case: CaseContent) -> None:
        """Raise ConfigError to refuse a case that `where` selects, as the suite is read.

        The error is given the case's file and line. Case content goes only in its detail.
        """

    def why_left_out(self, case: WholeCase) -> str | None:
        """Why the case does not count, if it does not. The answer has no say in this.

        A suite whose cases are all left out is refused, as lacking what `needs` says.
        """
        if self.where and not self.case_filter.selects(case):
            return NOT_SELECTED
        if not self._turns:
            return self.exclusion(case.expected)
        reasons = [self.exclusion(each) for each in self._turns.expected_values(case.expected)]
        return reasons[0] if all(reasons) else None

    def by_turn(self, case: CaseContent) -> list[CaseContent]:
        """The case with each expected value that it is judged against; most have one."""
        values = self._turns.expected_values(case.expected) if self._turns else None
        return [case._replace(expected=each) for each in values] if values else [case]

    def turns_of(self, context: EvaluatorContext) -> dict[int, EvaluatorContext]:
        """What to evaluate, by turn. Turn 0 is the whole answer. Raises CallFailed."""
        return (self._turns.split(context) if self._turns else None) or {0: context}

    def combined(self, verdicts: Mapping[int, Verdict], spec: MetricSpec) -> Verdict:
        """The one verdict for what `turns_of` gave."""
        if self._turns and 0 not in verdicts:
            return self._turns.combined(verdicts, spec)
        return verdicts[0]

    def exclusion(self, expected: Json) -> str | None:
        """The part of `why_left_out` that needs only the expected value."""
        return None

    def applies_to(self, expected: Json) -> bool:
        """A suite with no such case is refused, as lacking what `needs` says."""
        return self.exclusion(expected) is None

    def expected_path(self) -> str | None:
        """The dotted path that it reads in `expected`, so that a misspelt key can be named."""
        return None

    def needs(self) -> str:
        return "the expected value"

    def subject(self, context: EvaluatorContext) -> Json:
        """The answer: the output at `field`, less any reasoning that leads up to it."""
        value = self.raw_subject(context)
        return without_reasoning(value) if "<" in (context.output_json or "") else value

    def raw_subject(self, context: EvaluatorContext) -> Json:
        value = pick(context.output, self.field)
        if value is ABSENT:
            known = ", ".join(list(paths(context.output))[:20]) or "no fields"
            if isinstance(context.output, str):
                known += ", as it is text. For JSON in text, set `extract: json`"
            raise CallFailed("field_missing", f"the output lacks {self.field!r}; it has {known}")
        return value

    def not_null(self, subject: Json) -> Json:
        """Refuse a null, which would pass any check that looks for something forbidden."""
        if subject is None:
            where = f"the output's {self.field!r}" if self.field else "the output"
            raise CallFailed("field_missing", f"{where} is null")
        return subject


class Check(BuiltIn):
    """A quick, pure test of an answer. Running it costs less than looking its verdict up."""

    @property
    def default_turn(self) -> Turn | None:
        return "each"

    @abstractmethod
    def evaluate(self, context: EvaluatorContext) -> Verdict: ...

    def verdict(self, context: EvaluatorContext, spec: MetricSpec) -> Verdict:
        """`evaluate` on each turn that it judges, with any failure to do so as a verdict."""
        if not self._turns:
            return attempted(self.evaluate, context, spec)
        if isinstance(turns := attempted(self.turns_of, context, spec), Verdict):
            return turns
        verdicts = {number: attempted(self.evaluate, each, spec) for number, each in turns.items()}
        return self.combined(verdicts, spec)


class Judge(BuiltIn):
    """Calls out for its verdict, so calls are limited by `concurrency.judge` and cached."""

    @property
    def model_name(self) -> str | None:
        """The model that it pays for, if any. Known after `prepare`."""
        return None

    def without_a_call(self, context: EvaluatorContext) -> Verdict | None:
        """The verdict, if it is plain without asking."""
        return None

    @abstractmethod
    def reads(self, context: EvaluatorContext) -> str:
        """Everything about the case that the verdict may depend on, as the key to cache it."""

    @abstractmethod
    async def evaluate(self, context: EvaluatorContext) -> Verdict: ...

    async def close(self) -> None:
        """Release its connections when the run ends."""


def attempted[Found](
    step: Callable[[EvaluatorContext], Found], context: EvaluatorContext, spec: MetricSpec
) -> Found | Verdict:
    """What a step of judging gives, or the verdict of an answer on which it could not be taken."""
    try:
        return step(context)
    except CallFailed as failure:
        if isinstance(failure, TurnNotHeld) and spec.is_rate:
            return Verdict(0.0, detail=failure.detail)
        return Verdict(None, failure.cause, failure.detail)
    except (ArithmeticError, RecursionError) as error:
        return Verdict(None, f"raised_{type(error).__name__}", str(error))


async def scrubbed(judging: Awaitable[Verdict], scrubber: Scrubber) -> Verdict:
    """The verdict or the failure, with no credential in its detail."""
    try:
        verdict = await judging
    except CallFailed as failure:
        failure.detail = scrubber.clean(failure.detail)
        raise
    return verdict._replace(detail=verdict.detail and scrubber.clean(verdict.detail))


class ArtifactCheck(Check):
    """A check on what the system recorded, and not on its output."""

    field: None = None

    @property
    def default_turn(self) -> Turn | None:
        return None
