import pytest

from oloproof_core import compare
from tests.support.project import cases, outputs

NO_WORSE = {"kind": "non_inferiority", "margin": 0.05}


def pairs(project, wins=0, losses=0, ties=0, **options):
    project.cases(cases(wins + losses + ties))
    baseline = project.replay(outputs("-" * wins + "+" * (losses + ties)))
    marks = "+" * wins + "-" * losses + "+" * ties
    return project.replay(outputs(marks), baseline=baseline.run_id, **options)


@pytest.mark.parametrize(
    ("rule", "counts", "state", "reason"),
    [
        ({"kind": "superiority"}, (18, 2, 180), "PASS", "difference_above_zero"),
        ({"kind": "superiority"}, (2, 18, 180), "FAIL", "difference_below_zero"),
        ({"kind": "superiority"}, (5, 5, 90), "INSUFFICIENT_EVIDENCE", "interval_overlaps_zero"),
        (
            {"kind": "superiority", "direction": "max"},
            (2, 18, 180),
            "PASS",
            "difference_above_zero",
        ),
        (NO_WORSE, (0, 0, 100), "PASS", "lower_bound_above_margin"),
        (NO_WORSE, (0, 20, 80), "FAIL", "upper_bound_below_margin"),
        (NO_WORSE, (5, 5, 90), "INSUFFICIENT_EVIDENCE", "interval_overlaps_margin"),
        (NO_WORSE | {"direction": "max"}, (20, 0, 80), "FAIL", "upper_bound_below_margin"),
        ({"kind": "equivalence", "margin": 0.05}, (0, 0, 100), "PASS", "interval_within_margins"),
        ({"kind": "equivalence", "margin": 0.05}, (20, 0, 80), "FAIL", "interval_outside_margins"),
        (
            {"kind": "equivalence", "margin": 0.05},
            (5, 5, 90),
            "INSUFFICIENT_EVIDENCE",
            "interval_overlaps_margins",
        ),
    ],
)
def test_reason_codes(project, rule, counts, state, reason):
    project.rules(rule)
    decision = pairs(project, *counts).decisions[0]
    assert (decision.state, decision.reasons) == (state, (reason,))


def test_the_command_shows_the_difference_and_the_cases_that_flipped(either_store, project):
    project.rules({"kind": "superiority"})
    pairs(project, 18, 2, 180)
    [difference] = project.cli("compare", "latest", "latest~1", "--json").json["comparison"][
        "differences"
    ]
    assert difference["interval"] == pytest.approx({"lower": 0.0336784274, "upper": 0.1305094152})
    assert (difference["baseline"], difference["candidate"]) == (0.91, 0.99)
    assert (difference["n_improved"], difference["regressed"]) == (18, ["c18", "c19"])
    backwards = project.cli("compare", "latest~1", "latest")
    assert backwards.code == 1 and "right got better on c18, c19" in backwards.out
    assert project.cli("gate").code == 0  # it remembers its baseline
    assert project.cli("compare", "latest", "latest").code == 2


@pytest.mark.parametrize("replicates", [1, 3])
def test_a_pass_that_turns_into_an_error_is_worse(project, replicates):
    project.cases(cases(40))
    project.configure(replicates=replicates, system={"recorded": "answers.jsonl"})

    def run(marks, **options):
        answers = [{"case_id": f"c{n}", "output": out} for n, out in enumerate(outputs(marks))]
        rows = [each | {"replicate": n + 1} for each in answers for n in range(replicates)]
        project.cases(rows, "answers.jsonl")
        return project.evaluate(**options)

    result = run("?-??+?" + "+" * 34, baseline=run("++-??-" + "+" * 34).run_id)
    [difference] = result.comparison.differences
    assert (difference.regressed, difference.improved) == (("c0", "c1"), ("c4",))
    assert (difference.n_regressed, difference.n_improved) == (2, 1)


def test_a_missing_side_is_bounded_and_the_known_side_kept(project):
    project.cases(cases(100))
    baseline = project.replay(outputs("-" * 10 + "+" * 90))
    unknown = project.replay(outputs("?" * 10 + "+" * 90), baseline=baseline.run_id)
    [difference] = unknown.comparison.differences
    # The baseline failed those ten, so the candidate cannot be worse on them.
    assert difference.interval.lower == pytest.approx(-0.0362166926)
    assert (difference.n_missing, difference.interval.upper > 0.1) == (10, True)


def test_suites_that_overlap_in_part_are_compared_on_what_they_share(either_store, project):
    rows = cases(103)
    project.cases(rows[:101])
    baseline = project.replay(outputs("+" * 103))
    rows[1]["input"], rows[2]["expected"], rows[3]["metadata"] = "new", {"label": "no"}, {"tag": 1}
    project.cases(rows[1:])
    project.rules(NO_WORSE)
    result = project.replay(outputs("+" * 101 + "--"), baseline=baseline.run_id)
    found = result.comparison
    assert (found.n_shared, found.n_changed, found.n_only_candidate, found.n_only_baseline) == (
        98,
        2,
        2,
        1,
    )
    assert (result.allowed, result.decisions[0].estimate) == (True, 0)


@pytest.mark.parametrize("shared", [0, 100])
def test_suites_with_little_in_common_decide_nothing(project, shared):
    project.cases(cases(100))
    baseline = project.evaluate()
    project.cases(cases(400)[100 - shared :])
    project.rules(NO_WORSE)
    decision = project.evaluate(baseline=baseline.run_id).decisions[0]
    assert decision.reasons == ("baseline_not_comparable",)


def test_a_comparison_on_a_slice(project):
    project.cases([case | {"metadata": {"half": n // 100}} for n, case in enumerate(cases(200))])
    project.rules(*[NO_WORSE | {"scope": f"slice/metadata.half={half}"} for half in (0, 1)])
    baseline = project.replay(outputs("+" * 200))
    result = project.replay(outputs("+" * 170 + "-" * 30), baseline=baseline.run_id)
    assert [decision.state for decision in result.decisions] == ["PASS", "FAIL"]


def test_no_baseline_is_never_a_silent_pass(project, system):
    project.rules(NO_WORSE)
    result = project.evaluate()
    assert (result.exit_code, result.decisions[0].reasons) == (3, ("no_baseline",))
    project.rules(NO_WORSE, block_on=["FAIL"])
    assert project.evaluate().release_action == "WARN"
    system.take_calls()
    assert "has no run 'nope'" in project.refusal(baseline="nope")
    assert not system.calls


def test_precision_is_not_paired_since_that_would_hide_new_false_positives(project):
    project.evaluator(type="predictive_precision", positive="yes")
    project.rules(NO_WORSE)
    gold = outputs("+" * 100 + "-" * 100)
    baseline = project.replay(gold, gold)
    decision = project.replay(outputs("+" * 200), baseline=baseline.run_id).decisions[0]
    assert (decision.state, decision.estimate) == ("MANUAL_REVIEW", -0.5)


@pytest.mark.slow
def test_a_partial_baseline_blocks(project, system):
    system.hang_after(0)
    partial = project.evaluate(max_runtime_s=0.2)
    system.released.set()
    assert compare(project.evaluate().run_id, partial.run_id, project.config_path).exit_code == 5
    assert project.cli("pin", partial.run_id).code == 2


def test_a_capped_metric_must_say_which_way_is_better(project):
    project.rules({"max": 0.9}, NO_WORSE)
    assert "`direction: max` if it is lower" in project.refusal()


def test_runs_named_the_wrong_way_round_are_pointed_out(project):
    old, new = project.replay(outputs("+" * 30)), project.replay(outputs("+-" * 15))
    for options in [], ["--summary", "markdown"]:
        shown = project.cli("compare", "latest~1", "latest", *options).out
        assert "The baseline is newer" in shown
        assert f"oloproof compare {new.run_id} {old.run_id}" in shown
    assert "The baseline is newer" not in project.cli("compare", "latest", "latest~1").out
