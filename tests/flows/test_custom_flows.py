import pytest

from tests.support.project import ROOT, cases
from tests.support.system import Raw, answer

EXAMPLE = (ROOT / "examples/custom_flow/release.py").read_text().replace("sys.argv[1]", "'b1'")


def test_the_example_stops_early_and_deploys(flow_project, system):
    flow_project.cases(cases(2000))
    flow_project.rules({"min": 0.8}, early_stopping=True)
    assert flow_project.python(EXAMPLE).finish().out == "deploying b1\nDECIDED_EARLY\n"
    assert len(system.calls) < 400


def test_the_example_does_not_deploy_when_a_task_fails(flow_project, system):
    flow_project.cases(cases(300))
    system.respond = lambda call: answer() if len(system.calls) < 200 else Raw(status=401)
    flow = flow_project.python(EXAMPLE).finish()
    assert flow.code == 5 and "deploying" not in flow.out
    assert "\nBLOCK (exit 5)" in flow.err and "401" in flow.err


def test_a_flow_that_skips_a_shard_neither_stops_early_nor_passes(flow_project):
    flow_project.cases(cases(600))
    policy = {"early_stopping": True, "early_stopping_batch_size": 200}
    flow_project.rules({"min": 0.5}, **policy)
    script = """
        from prefect import flow

        from oloproof_flows import execute, gate, judge, metrics, next_shards, open_run

        @flow
        def careless():
            with open_run() as run:
                for shard in next_shards(run):
                    if shard.number > 1:
                        execute(shard)
                        judge(shard)
                result = gate(run, metrics(run))
                print(result.exit_code, result.early_stop)

        careless()
    """
    assert flow_project.python(script).finish().out == "5 None\n"


def test_a_flow_that_forgets_the_gate_is_gated_all_the_same(flow_project, prefect, system):
    system.vary(wrong=1)
    script = """
        from prefect import flow

        from oloproof_flows import execute, judge, next_shards, open_run

        @flow
        def forgetful():
            with open_run() as run:
                for shard in next_shards(run):
                    executed = execute.submit(shard)
                    run.track(executed, judge.submit(shard, wait_for=[executed]))
            print("deploying")

        print(forgetful(return_state=True).type.value)
    """
    assert flow_project.python(script).finish().out == "FAILED\n"
    assert "BLOCK (exit 1)" in prefect.report(prefect.latest_of(flow_project))


def test_a_flow_that_forgets_to_push_is_blocked_by_the_pinned_policy(flow_project, workspace):
    flow_project.rules({"min": 0.99})
    assert flow_project.cli("pin-policy").code == 0
    flow_project.rules({"min": 0.5})
    script = """
        from prefect import flow

        from oloproof_flows import execute, gate, judge, metrics, open_run

        @flow
        def forgetful():
            with open_run(push=True) as run:
                for shard in run.shards:
                    execute(shard)
                    judge(shard)
                print(gate(run, metrics(run)).allowed)
            print("deploying")

        forgetful()
    """
    flow = flow_project.python(script).finish()
    assert flow.out == "True\n" and "pinned policy blocks it" in flow.err


SLOW_PUSH = """
import time
from oloproof_core.engine import runner
from oloproof_flows import push
with_receipt = runner.with_receipt
runner.with_receipt = lambda *given: time.sleep(1) or with_receipt(*given)
"""
UNDER_WAY = "push.submit(run)\n        while not run.has_tried_to_push: time.sleep(0.01)"


@pytest.mark.parametrize("push", ["push(run)", UNDER_WAY], ids=["called", "submitted"])
def test_a_flow_that_drops_what_push_returned_does_not_deploy(flow_project, workspace, push):
    flow_project.rules({"max": 0.5})
    assert flow_project.cli("pin-policy").code == 0
    flow_project.rules({"min": 0.5})
    script = EXAMPLE.replace("system_version=version", "push=True").replace(
        "metrics(run))\n", f"metrics(run))\n        {push}\n"
    )
    flow = flow_project.python(SLOW_PUSH + script).finish()
    assert flow.code == 1 and "deploying" not in flow.out
    assert "pinned policy blocks it" in flow.err


def test_a_task_that_is_given_the_wrong_thing_says_what_it_takes(flow_project):
    script = """
        from prefect import flow

        from oloproof_flows import execute, final_state, gate, judge, metrics, open_run

        @flow
        def mistaken(step):
            with open_run() as run:
                if step == "gate":
                    return final_state(gate.submit(run, metrics(run)))
                {"execute": execute, "judge": judge}[step](run)

        for step in ("execute", "judge", "gate"):
            print(mistaken(step, return_state=True).message)
    """
    said = flow_project.python(script).finish().out
    assert said.count("take a shard, not the run") == 2 and "not `gate.submit`" in said
