"""How many more cases would settle an undecided rule, if they went like those so far."""

import math
from collections.abc import Iterator, Sequence

from oloproof_core.config.policy import Rule
from oloproof_core.gate.decisions import decide_on
from oloproof_core.gate.rules import FAIL, UNSURE
from oloproof_core.metrics import Look
from oloproof_core.results import Decision, Plan
from oloproof_core.store import executions
from oloproof_core.vocabulary import NOT_RUN

_MOST_CASES = 10_000_000
_PRECISION = 0.01


def plans(look: Look, decisions: Sequence[Decision]) -> Iterator[Plan]:
    pairs = zip(look.run.policy.rules, decisions, strict=True)
    undecided = [rule for rule, decision in pairs if decision.state is UNSURE]
    if undecided:
        per_call = executions.mean_usage(look.run.store, look.run.row)
        yield from (_plan(look, rule, *per_call) for rule in undecided)


def _plan(look: Look, rule: Rule, latency_ms: float | None, tokens: float | None) -> Plan:
    reading = look.by_rule[rule.id]
    size = max(1, reading.metric.n_total - reading.metric.exclusions.get(NOT_RUN, 0))
    families = (each for each in look.run.policy.families if rule.id in each.rules)
    tests = next((len(family.rules) for family in families), 1)

    def decision_with(cases: int) -> Decision:
        decision = decide_on(look, rule, reading.at(scale=cases / size))
        if decision.state is FAIL and tests > 1:
            return decide_on(look, rule, reading.at(tests=tests, scale=cases / size))
        return decision

    too_few, enough = size, max(_MOST_CASES, 2 * size)
    in_the_end = decision_with(enough)
    if in_the_end.state is UNSURE:
        return Plan(rule_id=rule.id, obstacle=_obstacle(in_the_end, reading.metric.n_missing))
    while enough - too_few > max(1, (enough - size) * _PRECISION):
        middle = max(too_few + 1, math.isqrt(too_few * enough))
        if decision_with(middle).state is UNSURE:
            too_few = middle
        else:
            enough = middle
    calls = (enough - size) * look.run.row.replicates * (2 if rule.compares else 1)
    return Plan(
        rule_id=rule.id,
        more_cases=enough - size,
        outcome=in_the_end.state,
        calls=calls,
        tokens=tokens and round(calls * tokens),
        call_seconds=latency_ms and calls * latency_ms / 1000,
    )


def _obstacle(decision: Decision, missing: int) -> str:
    reason = decision.reasons[0]
    if reason.startswith(("interval_overlaps", "interval_unbounded")):
        return "missing_cases" if missing else "on_the_bar"
    return reason
