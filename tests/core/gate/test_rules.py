import pytest

from tests.support.project import cases
from tests.support.system import Raw, answer


def decide(project, system, rule, passes, failures=0, errors=0):
    def respond(call):
        if call.n >= passes + failures:
            return Raw(status=400)
        return answer("yes" if call.n < passes else "no")

    system.respond = respond
    project.cases(cases(passes + failures + errors))
    project.rules(rule)
    decision = project.evaluate().decisions[0]
    return decision.state, *decision.reasons


COUNT = {"kind": "observed_count", "max_failures": 2}
UNSURE = "INSUFFICIENT_EVIDENCE"


@pytest.mark.parametrize(
    ("rule", "counts", "expected"),
    [
        ({"min": 0.8}, (90, 10), ("PASS", "lower_bound_meets_minimum")),
        ({"min": 0.8}, (60, 40), ("FAIL", "upper_bound_below_minimum")),
        ({"min": 0.8}, (85, 15), (UNSURE, "interval_overlaps_threshold")),
        ({"min": 0.8}, (90, 10, 10), (UNSURE, "interval_overlaps_threshold")),
        ({"max": 0.2}, (10, 90), ("PASS", "upper_bound_meets_maximum")),
        ({"max": 0.2}, (40, 60), ("FAIL", "lower_bound_above_maximum")),
        ({"max": 0.2}, (10, 90, 10), (UNSURE, "interval_overlaps_threshold")),
        (COUNT, (8, 1, 1), ("PASS", "observed_failures_within_limit")),
        (COUNT, (7, 3), ("FAIL", "observed_failures_exceed_limit")),
        (COUNT, (7, 2, 1), (UNSURE, "missing_could_change_outcome")),
        (
            {"min": 0.5, "max_missing_fraction": 0.05},
            (38, 0, 2),
            ("PASS", "lower_bound_meets_minimum"),
        ),
        (
            {"min": 0.5, "max_missing_fraction": 0.05},
            (37, 0, 3),
            (UNSURE, "missingness_exceeds_policy"),
        ),
        (
            {"min": 0.8, "requires_manual_review": True},
            (1, 29),
            ("MANUAL_REVIEW", "policy_requires_review"),
        ),
    ],
)
def test_reason_codes(project, system, rule, counts, expected):
    assert decide(project, system, rule, *counts) == expected


def test_a_tier_lists_every_reason_that_it_found(project, system):
    system.respond = lambda call: {"answer": {"other": 1}}
    project.rules({"min": 0, "max_missing_fraction": 0.5})
    assert project.evaluate().decisions[0].reasons == (
        "no_observations",
        "missingness_exceeds_policy",
    )


def test_a_time_ordered_suite_is_shown_but_left_to_a_person(project):
    project.cases([case | {"time_order": n} for n, case in enumerate(cases(30))])
    project.rules({"min": 0.5}, {"kind": "observed_count", "max_failures": 0})
    result = project.evaluate()
    assert result.decision("r1").reasons == ("unsupported_dependence_structure",)
    assert result.decision("r2").state == "PASS"
    assert (result.metric("right").estimate, result.metric("right").interval) == (1, None)


def test_an_unbounded_score_is_shown_but_left_to_a_person(project):
    project.write("checks.py", "def length(output): return len(output['label'])")
    project.evaluator(type="python", callable="checks:length", range=[0, None], deterministic=True)
    project.rules({"min": 1})
    decision = project.evaluate().decisions[0]
    assert (decision.state, decision.reasons) == ("MANUAL_REVIEW", ("unsupported_method",))
    assert decision.estimate == 3


@pytest.mark.parametrize(
    ("deterministic", "required", "reason"),
    [
        (False, True, "evaluator_not_validated"),
        (True, True, "lower_bound_meets_minimum"),
        (False, False, "lower_bound_meets_minimum"),
    ],
)
def test_a_python_evaluator_gates_only_once_vouched_for(project, deterministic, required, reason):
    project.write("checks.py", "def fine(output): return True")
    project.evaluator(type="python", callable="checks:fine", deterministic=deterministic)
    project.rules({"min": 0.8}, require_validated_evaluators=required)
    assert project.evaluate().decisions[0].reasons == (reason,)


def test_the_four_counts(project, system):
    project.cases([*cases(10), {"id": "no-gold", "input": {"n": 10}}])
    system.respond = lambda call: {0: Raw(status=400), 1: {"answer": {}}, 2: answer("no")}.get(
        call.n, answer()
    )
    metric = project.evaluate().metric("right")
    assert (metric.n_total, metric.n_eligible, metric.n_observed, metric.n_missing) == (
        11,
        10,
        8,
        2,
    )
    assert (metric.exclusions, metric.estimate) == ({"no_expected": 1}, 7 / 8)


def test_an_execution_error_can_count_as_a_failure(project, system):
    system.fail_on({0, 1, 2}, Raw(status=400))
    project.evaluator(type="exact_match", field="label", on_execution_error="fail")
    metric = project.evaluate().metric("right")
    assert (metric.n_observed, metric.n_missing, metric.estimate) == (30, 0, 0.9)
