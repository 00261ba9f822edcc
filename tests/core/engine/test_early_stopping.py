from itertools import cycle

import pytest

from oloproof_core.gate.result import decide
from oloproof_core.reports.advice import next_steps
from oloproof_core.stats import spending
from oloproof_core.stats.binomial import Counts, clopper_pearson
from oloproof_core.store import suites
from oloproof_core.store.lookup import stored_run
from tests.support.project import cases, outputs
from tests.support.system import answer


@pytest.fixture
def large(project):
    project.cases(cases(2000))
    project.configure(concurrency={"system": 32})
    project.rules({"min": 0.8}, early_stopping=True)
    return project


def test_it_stops_at_the_first_look_that_decides_and_calls_no_further(large, either_way, system):
    run = either_way.cli("run", "--json").json
    assert (run["status"], run["completeness"], run["exit_code"]) == (
        "DECIDED_EARLY",
        "COMPLETE",
        0,
    )
    assert (len(system.calls), run["early_stop"]) == (36, {"cases_run": 36, "calls_saved": 1964})
    [metric] = run["metrics"]
    assert (metric["n_observed"], metric["exclusions"]) == (36, {"not_run_early_stop": 1964})
    # Neither earlier analysis could rule out 0.814, so the third has three shares of 25 to spend.
    assert 0.813**36 < 3 * 0.2 * 0.025 / 25 < 0.814**36
    assert (metric["method"], metric["interval"]["lower"]) == (
        "exact_spending/1",
        pytest.approx(0.813),
    )
    assert "saved 1,964 calls" in either_way.cli("inspect").out


def test_a_run_that_reaches_the_end_spends_the_rest_of_the_budget(large):
    result = large.replay(outputs("++++-" * 400))
    assert (result.status, result.exit_code) == ("DECIDED", 3)
    assert result.metric("right").interval.ends == pytest.approx(
        clopper_pearson(1600, 2000, 0, 0.02)
    )


def test_gating_under_another_policy_keeps_the_looks_interval(large):
    stopped = large.evaluate()
    large.rules({"min": 0.88}, {"kind": "observed_count", "max_failures": 5})
    gated = large.cli("gate", "--json").json
    assert gated["metrics"][0]["interval"] == stopped.metric("right").interval.model_dump()
    reasons = [decision["reasons"][0] for decision in gated["decisions"]]
    assert reasons == ["interval_overlaps_threshold", "missing_could_change_outcome"]


def test_a_count_can_fail_early_but_never_pass_early(large):
    large.rules({"min": 0.5}, {"kind": "observed_count", "max_failures": 0}, early_stopping=True)
    assert large.replay(outputs("+" * 2000)).status == "DECIDED"
    failed = large.replay(outputs("+++-" * 500))
    assert (failed.early_stop.cases_run, failed.exit_code) == (25, 1)


@pytest.mark.slow
def test_only_a_blocking_fail_stops_while_other_rules_are_open(large):
    rules = {"min": 0.99}, {"min": 0.5}
    large.rules(*rules, early_stopping=True)
    assert large.replay(outputs("+-" * 1000)).status == "DECIDED_EARLY"
    large.rules(*rules, early_stopping=True, block_on=["MANUAL_REVIEW"])
    assert large.replay(outputs("+-" * 1000)).status == "DECIDED"


@pytest.mark.slow
def test_a_look_waits_for_its_slow_cases(large, system):
    # The wrong answers are the slow ones, so the first to finish would all be right.
    system.respond = lambda call: (
        answer() if call.n % 2 else system.released.wait(0.5) or answer("no")
    )
    assert large.evaluate().exit_code == 1


def hold_one_call(system, nth, until_calls):
    """The nth call is answered only once so many have been made, or else after a long wait."""
    as_now, gave_up = system.respond, []

    def respond(call):
        if len(system.calls) >= until_calls:
            system.released.set()
        if system.calls[nth : nth + 1] == [call] and not system.released.wait(30):
            gave_up.append(call)
        return as_now(call)

    system.respond = respond
    return gave_up


@pytest.mark.slow
@pytest.mark.parametrize("nth", [0, 100])
def test_one_slow_call_holds_back_no_run_that_is_far_from_settled(large, system, nth):
    large.cases(cases(400))
    large.rules({"min": 0.8}, early_stopping=True)
    labels = cycle(["yes", "yes", "no", "yes", "yes"])  # so that every order is on the threshold
    system.respond = lambda call: answer(next(labels))
    gave_up = hold_one_call(system, nth, until_calls=300)
    assert (large.evaluate().status, gave_up) == ("DECIDED", [])


@pytest.mark.slow
def test_calls_past_the_stop_are_few_and_change_nothing(large, system):
    large.rules({"min": 0.8}, early_stopping=True, early_stopping_seed=1)
    promptly = large.evaluate()
    needed = {call.n for call in system.take_calls()}
    system.vary(wrong_on=set(range(2000)) - needed)
    gave_up = hold_one_call(system, 30, until_calls=37)
    late = large.evaluate(cache="refresh")
    assert (late.decisions, late.metrics, gave_up) == (promptly.decisions, promptly.metrics, [])
    assert late.early_stop.cases_run == 36 < len(system.calls) <= 44
    assert late.early_stop.calls_saved == 2000 - len(system.calls)
    # They are paid for, so the next run that needs them has them.
    large.rules({"min": 0.8})
    made = len(system.take_calls())
    assert large.evaluate(cache="trust").cache.reused == made


@pytest.mark.slow
def test_a_stop_spares_the_calls_that_have_not_started(large, system):
    large.configure(concurrency={"system": 2})
    rules = {"min": 0.5}, {"kind": "observed_count", "max_failures": 0}
    large.rules(*rules, early_stopping=True, early_stopping_batch_size=200)

    def respond(call):
        if len(system.calls) > 240:
            system.released.wait(0.2)
        return answer("no" if system.calls[220:221] == [call] else "yes")

    system.respond = respond
    result = large.evaluate()
    assert (result.exit_code, result.early_stop.cases_run) == (1, 240)
    assert 240 < len(system.calls) < 288


def test_the_seed_chooses_the_cases(large, system):
    def asked(seed):
        large.rules(
            {"min": 0.8},
            early_stopping=True,
            early_stopping_seed=seed,
            early_stopping_batch_size=50,
        )
        large.evaluate(cache="refresh")
        return {call.n for call in system.take_calls()}

    first = asked(1)
    assert len(first) == 50 and asked(1) == first != asked(2)


def test_cached_answers_beyond_the_stop_are_no_part_of_the_run(either_store, large):
    large.cases(cases(200))
    large.rules({"min": 0.8})
    large.evaluate()
    large.rules({"min": 0.8}, early_stopping=True)
    result = large.evaluate(system_version="v1")
    assert (result.status, result.cache.reused, result.cache.executed) == ("DECIDED_EARLY", 36, 0)
    large.rules({"min": 0.8})
    assert large.evaluate(system_version="v1").cache.reused == 200


@pytest.mark.parametrize("next_version", ["build-2", None])
@pytest.mark.parametrize("cache", ["verify", "refresh"])
def test_fixing_only_the_failures_that_it_showed_is_not_enough(large, system, next_version, cache):
    large.cases(cases(1200))
    large.rules({"min": 0.8}, early_stopping=True, early_stopping_batch_size=90)
    wrong = set(range(720))
    system.vary(wrong_on=wrong)
    assert large.evaluate(system_version=next_version and "build-1").exit_code == 1
    system.vary(wrong_on=wrong - {call.n for call in system.calls})
    assert large.evaluate(system_version=next_version, cache=cache).exit_code == 1


@pytest.mark.slow
def test_a_version_keeps_its_order(large, system):
    def asked(**options):
        large.evaluate(**options)
        return {call.n for call in system.take_calls()}

    build = asked(system_version="build-1")
    assert asked(system_version="build-1", cache="refresh") == build
    in_the_file = asked()
    assert asked() <= in_the_file != build


def test_a_comparison_stops_early_too(large):
    large.rules({"min": 0})
    baseline = large.replay(outputs("+-" * 1000))
    large.rules({"kind": "superiority"}, early_stopping=True)
    result = large.replay(outputs("+" * 2000), baseline=baseline.run_id)
    assert result.allowed and result.early_stop.cases_run <= 57


def test_a_baseline_that_stopped_early_spends_its_share_too(large):
    baseline = large.evaluate()
    large.rules({"kind": "non_inferiority", "margin": 0.05})
    decision = large.replay(outputs("+" * 2000), baseline=baseline.run_id).decisions[0]
    assert decision.interval.lower == pytest.approx((0.2 * 0.025 / 25) ** (1 / 36) - 1)


def read_at_each_look(project):
    """The numbers of the cases that each analysis read, in the run's order."""
    with stored_run("latest", project.config_path) as run:
        ids = list(suites.column(run.store, run.row.suite, "case_id"))
        order = [int(ids[position][1:]) for position in run.schedule.order]
        return [order[:end] for end in run.schedule.interim_analyses if end <= run.cases_needed]


@pytest.mark.parametrize("confidence", [0.95, 0.999])
def test_a_slice_with_missing_verdicts_spends_on_its_own_cases(large, confidence):
    large.cases([each | {"metadata": {"odd": n % 2}} for n, each in enumerate(cases(2000))])
    rule = {"min": 0.7, "scope": "slice/metadata.odd=1"}
    large.rules(rule, early_stopping=True)
    large.replay(outputs(("+" * 17 + "?+-") * 100))
    large.rules(rule, confidence_level=confidence)
    [decision] = large.cli("gate", "--json").json["decisions"]
    looks = [[n % 20 for n in read if n % 2] for read in read_at_each_look(large)]
    sizes, marks = tuple(map(len, looks)), looks[-1]
    missing, failures = marks.count(17), marks.count(19)
    counts = Counts(len(marks) - missing - failures, failures, missing)
    assert missing and failures and len(sizes) > 1
    tail = (1 - confidence) / 2 * 0.2 / 25
    assert tuple(decision["interval"].values()) == spending.bounds(counts, sizes, tail)


def test_a_repeated_input_is_counted_where_the_order_first_has_it(large):
    large.cases([each | {"input": {"n": n % 100}} for n, each in enumerate(cases(2000))])
    large.rules({"min": 0.7}, early_stopping=True)
    [metric] = large.replay(outputs("+" * 1800 + "-" * 200)).metrics
    looks = [{n % 100: n for n in reversed(read)} for read in read_at_each_look(large)]
    sizes, firsts = tuple(map(len, looks)), looks[-1]
    failures = sum(n >= 1800 for n in firsts.values())
    counts = Counts(len(firsts) - failures, failures, 0)
    assert metric.without_duplicates.interval.ends == spending.bounds(counts, sizes, 0.005 / 25)


def test_replicates_keep_to_equal_shares(large):
    large.configure(replicates=2)
    [metric] = large.evaluate().metrics
    assert (metric.method, metric.n_observed) == ("gaffke/1", 44)
    assert metric.interval.lower == pytest.approx((0.2 * 0.025 / 25) ** (1 / 44))


def test_a_run_of_the_old_plan_is_decided_under_that_plan(large):
    large.rules({"min": 0.8})
    large.replay(outputs("+" * 2000))
    with stored_run("latest", large.config_path) as run:
        old = run.with_columns(early_stopping={"seed": 1, "first_look": 25, "stopped_after": 38})
        [metric] = decide(old).metrics
    assert metric.method == "clopper_pearson/1"
    assert metric.interval.lower == pytest.approx((0.2 * 0.025 / 11) ** (1 / 38))


def test_a_rule_that_the_cases_not_run_would_settle_says_to_run_them(project):
    project.cases(cases(400))
    project.rules({"min": 0.8}, early_stopping=True)
    stopped = project.evaluate(system_version="a")
    project.rules({"kind": "non_inferiority", "margin": 0.05})
    result = project.evaluate(system_version="b", baseline=stopped.run_id)
    assert result.exit_code == 3 and "`early_stopping: false`" in " ".join(next_steps(result))
