import pytest

from tests.support.project import cases, outputs
from tests.support.system import answer


def run(project, marks, **options):
    project.cases(cases(len(marks)))
    return project.replay(outputs(marks), **options)


def test_the_planned_number_of_cases_is_just_enough(project):
    project.rules({"min": 0.95})
    [plan] = run(project, "+" * 30).plans
    assert (plan.more_cases, plan.outcome) == (42, "PASS")
    assert [run(project, "+" * n).exit_code for n in (71, 72)] == [3, 0]


@pytest.mark.parametrize(
    ("rule", "marks", "obstacle"),
    [
        ({"min": 0.8}, "++++-" * 20, "on_the_bar"),
        ({"min": 0.8}, "+++?" * 25, "missing_cases"),
        ({"min": 0.5, "max_missing_fraction": 0.1}, "+++?" * 25, "missingness_exceeds_policy"),
        ({"kind": "observed_count", "max_failures": 0}, "+++?", "missing_could_change_outcome"),
        ({"kind": "superiority"}, "++++", "no_baseline"),
    ],
)
def test_sometimes_no_number_would(project, rule, marks, obstacle):
    project.rules(rule)
    [plan] = run(project, marks).plans
    assert (plan.more_cases, plan.obstacle) == (None, obstacle)


def test_a_comparison_needs_both_systems_to_answer_the_new_cases(project):
    baseline = run(project, "+" * 30)
    project.rules({"kind": "non_inferiority", "margin": 0.05})
    [plan] = run(project, "+" * 30, baseline=baseline.run_id).plans
    assert (plan.more_cases, plan.cost.system_calls) == (42, 84)


def test_the_gate_gives_the_short_form_and_plan_the_cost(either_store, project, system):
    system.respond = lambda call: answer("yes" if call.n % 4 else "no") | {"used": 100}
    project.http(usage={"input_tokens": "used"})
    project.cases(cases(40))
    assert "more cases would settle it as FAIL" in project.cli("run").out
    [plan] = project.cli("plan", "--json").json["plans"]
    assert 200 < plan["more_cases"] < 260 and plan["cost"]["tokens"] == 100 * plan["more_cases"]
    assert (
        f"cost: {plan['more_cases']} system calls, {plan['cost']['tokens']:,} tokens"
        in project.cli("plan").out
    )
