"""release.yaml: the rules, and which of their decisions block a release."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from oloproof_core.config.model import (
    Count,
    Fraction,
    Name,
    Number,
    Settings,
    problem,
    refuse_repeats,
)
from oloproof_core.config.source import Source
from oloproof_core.errors import suggest
from oloproof_core.vocabulary import DecisionState

UNPASSED = (DecisionState.FAIL, DecisionState.INSUFFICIENT_EVIDENCE, DecisionState.MANUAL_REVIEW)


def _state(value: Any) -> DecisionState:
    word = str(value).upper().replace(" ", "_").replace("-", "_")
    if word not in UNPASSED:
        raise problem(f"{value!r} is not a state to act on. {suggest(word, UNPASSED)}")
    return DecisionState(word)


States = Annotated[
    tuple[Annotated[DecisionState, BeforeValidator(_state)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class Rule(Settings):
    not_built = frozenset({"scope", "min_support", "margin", "direction"})

    id: Name
    metric: Name
    kind: Literal["interval_threshold", "observed_count"] = "interval_threshold"
    min: Number | None = None
    max: Number | None = None
    max_failures: Count | None = None
    max_missing_fraction: Fraction | None = None
    requires_manual_review: bool = False

    @model_validator(mode="after")
    def _has_one_bar(self) -> Self:
        bars = {name for name in ("min", "max", "max_failures") if getattr(self, name) is not None}
        if self.kind == "observed_count":
            if bars != {"max_failures"}:
                raise problem("an observed_count rule takes `max_failures`, and no min or max.")
        elif "max_failures" in bars:
            raise problem("belongs with `kind: observed_count`.", "max_failures")
        elif len(bars) != 1:
            raise problem("give either `min` or `max`; for both, write two rules.")
        return self


class Policy(Settings):
    not_built = frozenset(
        {
            "minimum_evaluator_agreement",
            "maximum_evaluator_bias",
            "allow_approximate_methods",
            "min_clusters",
            "early_stopping",
            "early_stopping_seed",
            "early_stopping_batch_size",
            "families",
        }
    )

    version: Literal[1] = 1
    confidence_level: Annotated[Number, Field(ge=0.5, lt=1)] = 0.95
    block_on: States = UNPASSED
    warn_on: States = ()
    block_on_partial_run: bool = True
    require_validated_evaluators: bool = True
    rules: tuple[Rule, ...]

    @model_validator(mode="after")
    def _has_distinct_rules(self) -> Self:
        if not self.rules:
            raise problem("add a rule: a policy with none would allow any release.", "rules")
        refuse_repeats([rule.id for rule in self.rules], "rules", "id")
        return self


class Criterion(Settings):
    """What the metrics and the gate need to know of an evaluator. A run keeps its own copy."""

    id: str
    type: str
    version: str
    is_rate: bool
    range: tuple[float | None, float | None]
    errors_fail: bool
    deterministic: bool


def load_policy(source: Source, criteria: Sequence[Criterion]) -> Policy:
    """The policy, once every rule is known to make sense for the metric that it names."""
    policy = source.validate(Policy)
    known = {criterion.id: criterion for criterion in criteria}
    for index, rule in enumerate(policy.rules):
        if rule.metric not in known:
            cause = f"there is no metric {rule.metric!r}. {suggest(rule.metric, known)}"
            raise source.error(("rules", index, "metric"), cause)
        if misfit := _misfit(rule, known[rule.metric]):
            raise source.error(("rules", index, misfit[0]), misfit[1])
    return policy


def _misfit(rule: Rule, criterion: Criterion) -> tuple[str, str] | None:
    if rule.kind == "observed_count" and not criterion.is_rate:
        return "kind", f"{rule.metric!r} is a score, which has no failures to count."
    low, high = criterion.range
    for name, bar in (("min", rule.min), ("max", rule.max)):
        if bar is not None and low is not None and high is not None and not low <= bar <= high:
            hint = f" Did you mean {bar / 100:g}, or {bar:g}%?" if high == 1 < bar <= 100 else ""
            return name, f"{rule.metric!r} lies between {low:g} and {high:g}, not at {bar:g}.{hint}"
    return None
