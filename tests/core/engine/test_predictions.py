"""Early stopping with the baseline's verdicts as predictions."""

import shutil

import pytest

from oloproof_core.engine.prune import prune
from oloproof_core.push.bundle import write_bundle
from oloproof_core.store.lookup import stored_run
from tests.support.project import cases, outputs

PREDICTED, EXACT = "predicted_rate/1", "exact_spending/1"
MOSTLY_RIGHT = ("+" * 9 + "-") * 60


@pytest.fixture
def baseline(project):
    """The id of a whole run at 90%. The next run may stop early."""
    project.cases(cases(600))
    run_id = project.replay(outputs(MOSTLY_RIGHT), system_version="old").run_id
    project.rules({"min": 0.8}, early_stopping=True)
    return run_id


def test_an_unchanged_version_stops_at_the_same_point_in_any_order(project, baseline):
    result = project.replay(outputs(MOSTLY_RIGHT), system_version="new", baseline=baseline)
    [metric] = result.metrics
    assert (result.exit_code, result.early_stop.cases_run, metric.method) == (0, 108, PREDICTED)
    assert 0.8 <= metric.interval.lower < 0.9 < metric.interval.upper


@pytest.mark.parametrize(
    ("marks", "exit_code"), [("+++--" * 120, 1), ("+++??" * 120, 3), ("++++-" * 120, 3)]
)
def test_a_good_baseline_passes_no_bad_version(project, baseline, marks, exit_code):
    result = project.replay(outputs(marks), system_version="new", baseline=baseline)
    assert result.exit_code == exit_code


def test_the_run_keeps_its_predictions_whatever_becomes_of_the_baseline(project, baseline):
    made = project.replay(outputs(MOSTLY_RIGHT), system_version="new", baseline=baseline)
    other = project.replay(outputs("+" * 600), system_version="other").run_id
    project.rules({"min": 0.88})
    gated = project.cli("compare", made.run_id, other, "--json").json
    assert gated["metrics"][0]["interval"] == made.metrics[0].interval.model_dump()
    assert project.cli("gate", made.run_id).code == 3
    project.rules({"min": 0.8}, confidence_level=0.9999)
    assert project.cli("gate", made.run_id).code == 3


def test_pruning_and_bundles_lose_nothing_that_is_needed(project, baseline):
    made = project.replay(outputs(MOSTLY_RIGHT), system_version="new", baseline=baseline)
    assert project.cli("pin", made.run_id).code == 0
    assert baseline in prune(project.config_path, keep=1).removed
    assert project.cli("gate", "--json").json["decisions"][0]["method"] == PREDICTED
    with stored_run(made.run_id, project.config_path) as run:
        write_bundle(run, path := project.folder / "new.olo")
    shutil.rmtree(project.folder / ".oloproof")
    project.rules({"kind": "non_inferiority", "margin": 0.1})
    result = project.replay(outputs(MOSTLY_RIGHT), system_version="next", baseline=str(path))
    [decision] = result.decisions
    assert decision.interval.lower == pytest.approx((0.2 * 0.025 / 18) ** (1 / 108) - 1)


def test_only_a_whole_baseline_predicts_and_only_the_whole_suite(project, baseline):
    stopped = project.replay(outputs("+" * 600), system_version="short").run_id
    result = project.replay(outputs("+" * 600), system_version="new", baseline=stopped)
    assert result.metrics[0].method == EXACT
    project.cases([each | {"metadata": {"odd": n % 2}} for n, each in enumerate(cases(600))])
    odd = {"min": 0.5, "scope": "slice/metadata.odd=1"}
    project.rules({"min": 0.8}, odd, early_stopping=True)
    result = project.replay(outputs("+" * 600), system_version="newer", baseline=baseline)
    assert [each.method for each in result.decisions] == [PREDICTED, EXACT]


@pytest.fixture
def live_baseline(project, system):
    project.cases(cases(300))
    system.vary(wrong_on=range(0, 300, 30))
    run_id = project.evaluate(system_version="old").run_id
    project.rules({"min": 0.8}, early_stopping=True)
    system.take_calls()
    return run_id


@pytest.mark.slow
@pytest.mark.parametrize("first_predicts", [True, False])
def test_running_again_is_no_second_chance(project, live_baseline, first_predicts):
    baselines = [live_baseline, None] if first_predicts else [None, live_baseline]
    first, second = (project.evaluate(system_version="new", baseline=each) for each in baselines)
    assert first.metrics[0].method == (PREDICTED if first_predicts else EXACT)
    assert second.decisions == first.decisions


@pytest.mark.slow
def test_every_reused_answer_is_checked_without_a_build_version(project, live_baseline, system):
    project.evaluate(baseline=live_baseline)
    system.take_calls()
    again = project.evaluate(baseline=live_baseline)
    assert again.metrics[0].method == PREDICTED
    assert again.cache.verification_calls == again.early_stop.cases_run
