import gzip
import json
import os
import signal
import threading
import time
import tracemalloc

import pytest

import oloproof_core
from oloproof_core import ConfigError
from oloproof_core.engine.hooks import Hooks
from oloproof_core.engine.lifecycle import open_run
from oloproof_core.engine.options import RunOptions
from oloproof_core.engine.runner import run_stages
from oloproof_core.monitoring.monitor import run_monitor
from tests.support.otel import Recorder
from tests.support.system import Raw
from tests.support.waiting import until

POLITE = {"type": "regex", "criterion": "right", "pattern": "yes"}


def records(day, count=100, bad=0, **more):
    return [
        {"id": f"{day}-{n}", "input": f"Q{n % 7}", "output": f"{'no' if n < bad else 'yes'} {n}"}
        | more
        for n in range(count)
    ]


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.fixture
def monitor(project):
    project.configure(monitor={"logs": "logs/*"}, evaluators=[POLITE])

    def run(rows=None, **settings):
        if rows:
            project.cases(rows, f"logs/{rows[0]['id']}.jsonl")
        project.configure(monitor=project.settings["monitor"] | settings)
        return oloproof_core.monitor(project.config_path)

    return run


@pytest.fixture
def judged(monitor, judge, project):
    judge.use()
    judge.verdict = lambda prompt: {"rationale": "So.", "passed": "yes " in prompt}
    project.rules({"min": 0.5}, require_validated_evaluators=False)
    return judge


def test_a_record_counts_once_however_its_file_is_moved_about(either_store, project, monitor):
    day = records("a")
    path = project.write("logs/app.jsonl", lines(day))
    assert (monitor(sample=60).n_new, monitor().status) == (100, "NO_NEW_LOGS")
    path.rename(path.with_name("app.jsonl.1"))
    again = [dict(reversed(row.items())) | {"exported": "today"} for row in reversed(day)]
    project.write("logs/copy.json.gz", gzip.compress(json.dumps(again, indent=1).encode()))
    table = "".join(f"{row['id']},{row['input']},{row['output']}\n" for row in day)
    project.write("logs/export.csv.2", "id,input,output\n" + table)
    project.write("logs/app.jsonl", lines(day[90:] + records("b", 40) * 2))
    project.write("logs/empty.jsonl", "")
    found = monitor()
    assert (found.n_new, found.result.n_cases) == (40, 40)
    assert project.cli("prune", "--keep", "1").code == 0
    assert len(project.cli("runs", "--json").json["runs"]) == 1
    assert monitor().status == "NO_NEW_LOGS"
    assert monitor(records("c")).result.drift[0].nights == 3


def test_ids_that_start_again_do_not_hide_new_records(project, monitor):
    assert monitor(records("a"))
    project.cases([row | {"output": "no"} for row in records("a")] + records("a", 5, 5), "logs/b")
    found = monitor()
    assert (found.status, found.result.n_cases) == ("DRIFT", 105)


@pytest.mark.parametrize(
    "name, whole",
    [
        ("app.jsonl", lines([*records("a", 2), {"id": 9, "input": "Q", "output": "yes é"}])),
        ("app.csv", "id,input,output\n1,Q,yes\n2,Q,yes\n9,Q,yes sir\n"),
    ],
)
def test_a_half_written_last_line_waits(project, monitor, name, whole):
    whole, counts = whole.encode(), []
    for cut in 9, 4, 2, 0:
        project.write(f"logs/{name}", whole[: len(whole) - cut])
        counts.append((found := monitor()).n_new)
        assert ("is not finished" in " ".join(found.remarks)) == bool(cut)
    assert counts == [2, 0, 0, 1]


def test_traces_count_once_and_only_when_they_are_whole(project, monitor):
    otel = Recorder(time.time_ns())
    otel.chat("Is it?", "yes")
    first = otel.lines()
    with otel.span("invoke_agent"):
        otel.chat("Is it?", "Let me see.")
        early = otel.lines()
        otel.chat("Is it?", "yes")
    late = otel.lines(order=lambda spans: spans[::-1])
    project.write("logs/otel.json", first + early + late[:-200])
    found = monitor()
    assert found.n_new == 1 and "1 recent trace" in " ".join(found.remarks)
    project.write("logs/otel.json", first + early + late)
    found = monitor()
    assert (found.n_new, found.result.metric("right").estimate) == (1, 1)
    assert project.cli("import", "otel", "logs/otel.json", "--out", "logs/rows.jsonl").code == 0
    assert monitor().status == "NO_NEW_LOGS"


def test_an_answer_that_comes_long_after_its_first_spans_is_judged(project, monitor):
    otel = Recorder()
    with otel.span("invoke_agent"):
        otel.chat("Is it?", "yes, let me see.")
        early = otel.lines()
        otel.chat("Is it?", "Go away.")
    project.write("logs/early.json", early)
    assert monitor().result.metric("right").estimate == 1
    project.write("logs/late.json", otel.lines())
    assert monitor().result.metric("right").estimate == 0
    assert monitor().status == "NO_NEW_LOGS"


def test_the_last_line_of_an_old_file_does_not_wait_for_ever(project, monitor):
    os.utime(project.write("logs/old.csv", "id,input,output\n1,Q,yes\n2,Q,yes"), (0, 0))
    assert monitor().n_new == 2
    os.utime(project.write("logs/old.jsonl", lines(records("a", 3))[:-9]), (0, 0))
    with pytest.raises(ConfigError, match=r"old.jsonl:3: the last line is cut short"):
        monitor()


def test_an_outage_is_not_ok_where_a_small_sample_is(project, monitor):
    project.rules({"min": 0.9}, block_on=["FAIL"])
    assert monitor(records("a", 10)).status == "OK"
    found = monitor(records("b", 40) + records("c", 60, execution_error="Down."))
    assert found.exit_code == 3 and "60 of 100 have no verdict on right" in found.summary


def test_failed_and_uncaptured_calls_are_not_a_pass(project, monitor):
    otel = Recorder()
    for _ in range(50):
        otel.chat("Is it?", "yes")
        otel.call("chat")
    project.write("logs/otel.json", otel.lines())
    found = monitor()
    assert found.exit_code == 3 and "50 traces had no captured content" in found.remarks[0]
    for _ in range(50):
        otel.chat("Is it?", "yes")
        otel.call("chat")
    otel.call("chat", {"error.type": "timeout"})
    project.write("logs/next.json", otel.lines())
    found = monitor(without_content="skip")
    assert found and (found.n_new, found.result.metric("right").n_missing) == (51, 1)
    project.rules({"min": 0.8}, block_on=[])
    assert monitor(records("b", execution_error="Down.")).status == "UNDECIDED"
    assert monitor(records("c", bad=100)).exit_code == 1


def test_the_sample_is_drawn_from_the_whole_day(monitor):
    found = monitor(records("a", 4000, bad=2000), sample=400)
    assert found.result.n_cases == 400 and 0.37 < found.result.metric("right").estimate < 0.63


def test_days_that_cannot_fail_alone_raise_the_alarm_together(project, monitor):
    found = [monitor(records(day, 50, bad=15)) for day in range(6)]
    assert {each.result.decisions[0].state for each in found} == {"INSUFFICIENT_EVIDENCE"}
    alarmed = [each for each in found if each.alarms]
    assert not found[0].alarms and (alarmed[0].status, alarmed[0].exit_code) == ("DRIFT", 1)
    assert project.cli("report", alarmed[0].result.run_id, "--html", "day.html").code == 0
    assert "recent samples of production" in (project.folder / "day.html").read_text()


def test_no_new_logs_are_never_a_pass_and_silence_is_noticed(project, monitor):
    never = project.cli("monitor")
    assert never.code == 3 and "LOGS_STOPPED" in never.out and "No file matches" in never.out
    assert monitor(records("a"))
    quiet = project.cli("monitor", "--json")
    assert (quiet.code, quiet.json["status"]) == (3, "NO_NEW_LOGS")
    assert monitor(max_quiet_h=0).status == "LOGS_STOPPED"


def test_a_monitor_run_is_no_release_and_in_no_nightly_trend(project, monitor):
    def night():
        with open_run(
            RunOptions(config=project.config_path, nightly=True, baseline="auto"), Hooks()
        ) as run:
            return run_stages(run)

    day = monitor(records("a")).result
    for arguments in ("gate",), ("gate", day.run_id), ("pin", day.run_id), ("push", day.run_id):
        assert project.cli(*arguments).code == 2
    assert project.cli("run", "--baseline", "monitor").code == 2
    first = night()
    assert first.comparison is None and (len(first.trend), first.drift[0].nights) == (1, 1)
    second = monitor(records("b")).result
    assert [each.run_id for each in second.trend] == [day.run_id, second.run_id]
    assert project.cli("gate", "--json").json["run_id"] == first.run_id
    assert project.cli("compare", "monitor", "latest").code == 2
    assert project.cli("compare", "latest", "monitor").code == 2
    assert project.cli("inspect", "monitor", "--failures").code == 0
    assert project.cli("export", "monitor", "--bundle", "main.olo").code == 2


def test_two_days_are_compared_unpaired(project, monitor):
    project.rules({"min": 0.3}, {"kind": "non_inferiority", "margin": 0.15})
    for day, bad in ("a", 10), ("b", 12), ("c", 100):
        assert monitor(records(day, 200, bad))
    same = project.cli("compare", "monitor~1", "monitor~2", "--json")
    fell = project.cli("compare", "monitor", "monitor~1", "--json")
    assert (same.code, fell.code) == (0, 1)
    assert fell.json["comparison"]["differences"][0]["estimate"] == pytest.approx(-0.44)


def test_an_evaluator_that_needs_expected_is_left_out_only_by_name(project, monitor):
    both = {"id": "both", "type": "every_criterion", "criteria": ["right", "exact"]}
    first = {"id": "first", "type": "quantile", "source": "ttft_ms", "quantile": 0.5}
    exact = {"type": "exact_match", "criterion": "exact"}
    project.configure(evaluators=[POLITE, exact], metrics=[both, first])
    others = [{"metric": name, "min": 0.9} for name in ("exact", "both", "first")]
    project.rules({"min": 0.8}, {"kind": "superiority"}, *others)
    with pytest.raises(ConfigError, match=r"'exact' needs.*monitor\.evaluators"):
        monitor(records("a"))
    found = monitor(evaluators=["right"])
    assert found and found.n_new == 100 and found.remarks[0].endswith("r2, r3, r4, r5.")
    project.rules({"min": 0.8}, {"metric": "rihgt", "min": 0.99})
    with pytest.raises(ConfigError, match="there is no metric 'rihgt'"):
        monitor(records("b"))
    project.rules(*others)
    with pytest.raises(ConfigError, match="no rule of the policy"):
        monitor()
    project.write("live.yaml", "rules: [{id: own, metric: exact, min: 0.9}]")
    project.cases(records("b", expected="yes 1"), "logs/b-0.jsonl")
    assert monitor(policy="live.yaml", evaluators=None).result.decision("own").state == "FAIL"


def test_a_slice_that_a_day_lacks_is_undecided_and_holds_up_nothing(project, monitor):
    rare = POLITE | {"criterion": "rare", "where": {"metadata.plan": "gold"}}
    project.configure(evaluators=[POLITE, rare], slices=["metadata.plan"])
    project.rules({"min": 0.8}, {"min": 0.8, "scope": "slice/metadata.plan=gold"})
    found = monitor(records("a"))
    assert [each.state for each in found.result.decisions] == ["PASS", "INSUFFICIENT_EVIDENCE"]
    assert monitor(records("b", plan="gold", time_order=1)).result.drift[1].nights == 2


def test_columns_are_mapped_and_a_bad_line_loses_nothing(project, monitor):
    columns = {"id": "req", "input": "q", "output": "a.text", "execution_error": "error"}
    good = lines({"req": n, "q": "Q", "a": {"text": "yes"}} for n in range(30))
    for bad, cause in ('{"req": 1, "q\n', "not valid JSON"), ('{"q": "Q"}\n', "needs an `id`"):
        project.write("logs/app.log", good + bad + good)
        with pytest.raises(ConfigError, match=rf"app\.log:31: .*{cause}"):
            monitor(logs={"path": "logs/*", "columns": columns})
    project.write("logs/app.log", good)
    assert monitor().result.metric("right").n_observed == 30


@pytest.mark.parametrize("budget", [{"model_calls": 40}, {"tokens": 4400}, {"usd": 0.0044}])
def test_the_budget_sizes_the_sample(project, monitor, judged, budget):
    price = {"model": "judge", "input_per_mtok": 1, "output_per_mtok": 1}
    project.configure(budget=budget, pricing=[price])
    days = [monitor(records(day, bad=100)) for day in "ab"]
    assert [(each.n_new, each.result.stop) for each in days] == [(100, None)] * 2
    assert days[1].result.n_cases in (31, 32) and days[1].status == "DRIFT"


def test_a_day_that_runs_out_of_budget_is_judged_again_on_fewer(project, monitor, judged):
    project.configure(budget={"tokens": 60_000})
    judged.usage = {"completion_tokens": 5000}
    first = monitor(records("a"))
    assert (first.status, first.exit_code, first.result.drift) == ("PARTIAL", 5, ())
    second = monitor()
    assert second and second.n_new == 100 and second.result.drift[0].nights == 1


def test_a_retry_of_a_flow_run_that_had_judged_tells_the_same_result(project, monitor):
    def attempt(flow_run_id):
        return run_monitor(RunOptions(config=project.config_path, flow_run_id=flow_run_id), Hooks())

    project.cases(records("a", bad=90), "logs/a.jsonl")
    first, retry = attempt("one"), attempt("one")
    assert (retry.summary, retry.alarms) == (first.summary, first.alarms) and retry.alarms
    assert attempt("two").status == "NO_NEW_LOGS"


def test_records_wait_while_the_judge_refuses(project, monitor, judged):
    verdict, judged.verdict = judged.verdict, lambda prompt: Raw(status=401)
    assert monitor(records("a"), sample=20).status == "PARTIAL"
    judged.verdict = verdict
    assert monitor(records("b")).n_new == 200


@pytest.mark.slow
def test_a_killed_run_and_two_at_once_count_each_record_once(
    either_store, project, monitor, judged
):
    verdict, go = judged.verdict, threading.Event()
    judged.verdict = lambda prompt: go.wait(100) and verdict(prompt)
    project.cases(records("a", 30), "logs/a.jsonl")
    killed = project.start("monitor")
    until(lambda: judged.calls)
    both = [project.start("monitor", "--json") for _ in range(2)]
    killed.signal(signal.SIGKILL).finish()
    go.set()
    found = sorted((each.finish().json["n_new"], each.code) for each in both)
    assert found == [(0, 3), (30, 0)]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_logs(project, monitor):
    def peak(day, count):
        project.cases(records(day, count, note="x" * 300), f"logs/{day}.jsonl")
        tracemalloc.start()
        try:
            assert monitor(sample=20).n_new == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak("imports", 10)
    assert peak("small", 5000) + 1_000_000 > peak("large", 20_000)


def test_the_report_leads_to_the_failures_and_counts_no_calls(project, monitor):
    project.cases(records("a", bad=50), "logs/a.jsonl")
    shown = project.cli("monitor").out
    assert "calls executed" not in shown and "100 recorded answers" in shown
    advised = shown.partition("`oloproof ")[2].partition("`")[0]
    assert "50 cases failed" in project.cli(*advised.split()).out
    project.cases(records("b"), "logs/b.jsonl")
    assert "--failures" not in project.cli("monitor").out


def test_a_project_that_only_monitors_is_sent_to_that_command(project, monitor):
    del project.settings["dataset"], project.settings["system"]
    project.configure()
    for command in "check", "run":
        refused = project.cli(command)
        assert refused.code == 2 and "`oloproof monitor`" in refused.err
