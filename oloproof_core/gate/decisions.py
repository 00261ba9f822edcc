"""Deciding all of a policy's rules together."""

from collections.abc import Sequence

from oloproof_core.config.policy import Rule
from oloproof_core.gate.rules import FAIL, PASS, UNSURE, decide_rule
from oloproof_core.gate.slack import turns
from oloproof_core.metrics.analysis import Analysis
from oloproof_core.results import Decision, Metric
from oloproof_core.vocabulary import ANSWERS_NOT_CHECKED, NOT_COMPARABLE

_WITHHELD = {"state": UNSURE, "reasons": ("family_correction_withheld",)}
_UNCHECKED = {"state": UNSURE, "reasons": (ANSWERS_NOT_CHECKED,)}
_NO_BAR = {"state": UNSURE, "reasons": (NOT_COMPARABLE,)}


def decide_all(analysis: Analysis) -> list[Decision]:
    policy = analysis.run.policy
    decisions = {
        rule.id: decide_on(analysis, rule, analysis.by_rule[rule.id].metric)
        for rule in policy.rules
    }
    for family in policy.families:
        failed = [r for r in policy.rules if r.id in family.rules and decisions[r.id].state is FAIL]
        for rule in _withheld_by_holm(analysis, failed, len(family.rules)):
            decisions[rule.id] = decisions[rule.id].model_copy(update=_WITHHELD)
    for rule in policy.rules:
        if decisions[rule.id].state is PASS and not _was_checked_for(analysis, rule):
            decisions[rule.id] = decisions[rule.id].model_copy(update=_UNCHECKED)
        if decisions[rule.id].state is PASS and _may_hide_a_loss(analysis, rule):
            decisions[rule.id] = decisions[rule.id].model_copy(update=_NO_BAR)
    return list(decisions.values())


def is_settled(analysis: Analysis) -> bool:
    """Whether the rest of the suite could no longer matter to the release."""
    return _settle(analysis, decide_all(analysis))


def would_settle(analysis: Analysis, scale: float) -> bool:
    """The same, roughly, if there were `scale` times the cases and they went like these."""
    scaled = (
        (rule, analysis.by_rule[rule.id].forecast(scale)) for rule in analysis.run.policy.rules
    )
    return _settle(analysis, [decide_on(analysis, *each) for each in scaled])


def _settle(analysis: Analysis, decisions: Sequence[Decision]) -> bool:
    states = {decision.state for decision in decisions}
    return states <= {PASS, FAIL} or FAIL in states.intersection(analysis.run.policy.block_on)


def decide_on(analysis: Analysis, rule: Rule, metric: Metric) -> Decision:
    return decide_rule(rule, metric, analysis.run.policy, analysis.run.row.min_slice_support)


def _was_checked_for(analysis: Analysis, rule: Rule) -> bool:
    """Reused answers were checked for the run's own rules, and another may have less slack."""
    cache = analysis.run.cache_report
    checked = turns(analysis, rule) if cache.unseen_at_most else ()
    return all(turn.bears(turn.unseen(cache)) for turn in checked)


def _may_hide_a_loss(analysis: Analysis, rule: Rule) -> bool:
    if not (rule.compares and analysis.pairing):
        return False
    pairing, spec = analysis.pairing, analysis.run.specs[rule.metric]
    loss = max(pairing.hidden_loss(spec), pairing.loss_with_edited_cases(spec))
    return loss > rule.allowed_change


def _withheld_by_holm(analysis: Analysis, failed: Sequence[Rule], tests: int) -> Sequence[Rule]:
    """Step down: each FAIL that survives the split budget leaves one test fewer to split it over.

    A PASS needs no correction, because the release needs all of them at once.
    """
    while failed:
        rest = [
            rule
            for rule in failed
            if decide_on(analysis, rule, analysis.by_rule[rule.id].at(tests=tests)).state
            is not FAIL
        ]
        if len(rest) == len(failed):
            break
        failed, tests = rest, tests - (len(failed) - len(rest))
    return failed
