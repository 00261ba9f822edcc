import os
import pty
import subprocess

import pytest

from tests.support.project import BIN, cases
from tests.support.system import Raw, answer


@pytest.mark.parametrize(
    ("rule", "code", "action"),
    [
        ({"min": 0.8}, 0, "ALLOW"),
        ({"max": 0.5}, 1, "BLOCK"),
        ({"min": 80}, 2, "BLOCK"),
        ({"min": 0.99}, 3, "BLOCK"),
        ({"min": 0.8, "requires_manual_review": True}, 4, "BLOCK"),
    ],
)
def test_run_and_gate_share_exit_codes(project, rule, code, action):
    project.evaluate()
    project.rules(rule)
    for name in ("gate", "run"):
        command = project.cli(name, "--json")
        document = command.json
        assert (command.code, document["exit_code"], document["release_action"]) == (
            code,
            code,
            action,
        )


def test_the_json_document(project, system):
    project.cases(cases(100))
    system.fail_on(range(10), answer("no"))
    document = project.cli("run", "--json").json
    interval = {"lower": pytest.approx(0.8238, abs=1e-4), "upper": pytest.approx(0.9510, abs=1e-4)}
    assert document["decisions"] == [
        {
            "rule_id": "r1",
            "metric": "right",
            "kind": "interval_threshold",
            "scope": None,
            "requirement": "≥ 80%",
            "state": "PASS",
            "reasons": ["lower_bound_meets_minimum"],
            "estimate": 0.9,
            "interval": interval,
            "passing": {"lower": 0.8, "upper": None},
            "method": "clopper_pearson/1",
            "is_relative": False,
        }
    ]
    assert (document["status"], document["completeness"]) == ("DECIDED", "COMPLETE")
    assert (document["cache"]["reused"], document["cache"]["executed"]) == (0, 100)


def test_gate_uses_todays_policy_and_inspect_the_runs_own(project, system):
    project.evaluate()
    system.take_calls()
    project.rules({"min": 0.88}, confidence_level=0.99)
    assert project.cli("gate").code == 3
    assert project.cli("inspect", "--json").json["exit_code"] == 0
    assert not system.calls


@pytest.mark.slow
def test_the_ways_to_name_a_run(either_store, project):
    older, newer = (project.evaluate().run_id for _ in range(2))
    for name, run_id in {"latest": newer, "latest~1": older, older[6:]: older}.items():
        assert project.cli("inspect", name, "--json").json["run_id"] == run_id
    assert [run["run_id"] for run in project.cli("runs", "--json").json["runs"]] == [newer, older]
    for name, message in {
        "run_": "could mean",
        "latest~2": "has no run",
        "monitor~2": "`oloproof monitor` makes one",
        "%": "has no run",
    }.items():
        command = project.cli("gate", name)
        assert command.code == 2 and message in command.err


def test_errors_are_grouped_by_cause_with_a_next_step(either_store, project, system):
    system.respond = lambda call: {0: {}, 1: {}, 2: Raw(status=400), 3: answer("no")}.get(
        call.n, answer()
    )
    run = project.cli("run")
    rows = [line.split()[:4] for line in run.out.splitlines()]
    assert ["output_missing", "the", "system", "2"] in rows
    assert "Check `output_path`" in run.out and "--failures" in run.out
    failures = project.cli("inspect", "--failures", "--limit", "3", "--json").json
    assert [case["case_id"] for case in failures["cases"]] == ["c0", "c1", "c2"]
    assert failures["n_failing"] == 4
    assert project.cli("inspect", "--case", "nope").code == 2


def test_check_makes_one_call_and_says_what_can_be_decided(project, system):
    project.rules({"min": 0.8}, {"min": 0.95}, {"min": 1})
    check = project.cli("check")
    assert (check.code, len(system.calls)) == (0, 1)
    assert "failures among 30 cases: PASS up to 1; FAIL from 12" in check.out
    assert "cannot PASS on 30 cases, even at best; it needs 72" in check.out
    assert "no suite can prove this" in check.out
    assert not (project.folder / ".oloproof").exists()


def test_check_fails_when_the_trial_case_does(project, system):
    system.respond = lambda call: {"answer": {"lable": "yes"}}
    check = project.cli("check")
    assert check.code == 2 and "the output lacks 'label'; it has lable" in check.out


def test_init_writes_a_project_that_passes_and_overwrites_nothing(project):
    assert project.cli("init", "new one").code == 0
    assert project.cli("run", "--config", "new one/oloproof.yaml").code == 0
    before = project.config_path.read_text()
    assert project.cli("init").code == 2
    assert project.config_path.read_text() == before
    assert not (project.folder / "router.py").exists()


@pytest.mark.slow
def test_a_terminal_shows_live_progress(project, system):
    system.hang_after(12)
    screen, terminal = pty.openpty()
    options = {"cwd": project.folder, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([BIN / "oloproof", "run"], stderr=terminal, **options) as process:
        os.close(terminal)
        shown = b""
        while b"12 of 30 finished" not in shown:
            shown += os.read(screen, 4096)
        system.released.set()
    os.close(screen)
    assert process.returncode == 0
