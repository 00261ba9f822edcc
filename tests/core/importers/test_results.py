"""An imported run among the others."""

import csv
import os
import subprocess

import httpx
import pytest

from oloproof_core import ConfigError, compare, import_results
from tests.support.importing import NO_WORSE, WRITTEN, written

GOOD, BAD = "+" * 40, "+-" * 20


def test_the_command_decides_only_if_asked_to(imports):
    cli, file = imports.project.cli, imports.table(BAD)
    done = cli("import", "scores", file)
    assert done.code == 0 and "Importing decides nothing" in done.out
    assert "--exact right" in done.out and "oloproof labels export right" in done.out
    document = cli("import", "scores", file, "--json").json
    assert document["criteria"][0]["estimate"] == 0.5 and "release_action" not in document
    for option in (
        ["--gate"],
        ["--summary", "markdown"],
        ["--junit", "out.xml"],
        ["--baseline", "latest"],
    ):
        assert cli("import", "scores", file, "--exact", "right", *option).code == 1
    assert cli("import", "scores", file, "--range", "right=1").code == 2


@pytest.mark.slow
def test_every_command_takes_it_with_only_a_policy(imports):
    cli = imports.project.cli
    imports.rules("match", {"min": 0.8})
    assert cli("import", "inspect", WRITTEN / "good.eval").code == cli("gate").code == 0
    assert cli("pin", "latest").code == cli("export", "--bundle", "main.olo").code == 0
    imports.rules("match", NO_WORSE)
    bad = cli("import", "inspect", WRITTEN / "bad.json.gz", "--json").json["run_id"]
    assert cli("compare", "latest", "auto").code == 1
    assert "Double 3" in cli("inspect", "--failures").out and bad in cli("runs").out
    for command in (["report"], ["export"], ["evaluators", "list"], ["prune", "--keep", "1"]):
        assert cli(*command).code == 0
    address = imports.project.start("view").process.stdout.readline().strip()
    assert bad in httpx.get(address, follow_redirects=True, trust_env=False).text

    policy, bundle = (imports.project.folder / name for name in ("release.yaml", "main.olo"))
    imports.project.folder = imports.project.write("clone/release.yaml", policy.read_text()).parent
    for log, code in ("bad.json.gz", 1), ("good.eval", 0):
        assert cli("import", "inspect", WRITTEN / log, "--baseline", bundle, "--gate").code == code


def test_a_workspace_decides_it_again(imports, workspace):
    imports.scores(BAD)
    assert "oloproof accept" in imports.project.cli("pin-policy").out
    assert imports.project.cli("push", "--gate").code == 3
    assert imports.project.cli("accept", "latest").code == 0
    assert imports.project.cli("push", "--gate").code == 1
    imports.scores(GOOD)
    assert imports.project.cli("push", "--gate").code == 0
    imports.scores(GOOD, cases=50)
    assert imports.project.cli("push", "--gate").code == 5


def test_the_regate_flow(imports, flow_project):
    imports.scores(BAD)
    script = "from oloproof_flows import regate; print(regate(return_state=True).name)"
    assert flow_project.python(script).finish().out == "GateFailed\n"


@pytest.mark.slow
def test_labels_let_a_scorer_gate_this_import_and_the_next(imports):
    cli, marks = imports.project.cli, "-" * 25 + "+" * 75
    imports.rules("right", {"min": 0.5})
    assert imports.load("scores", imports.table(marks)).exit_code == 3
    assert cli("labels", "export").code == 0
    with (path := imports.project.folder / "labels.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        for row in rows:
            is_wrong = int(row["input"].split()[-1]) < 25
            writer.writerow(row | {"label": "fail" if is_wrong else "pass"})
    assert cli("labels", "import", path).code == cli("evaluators", "validate").code == 0
    assert cli("gate").code == 0
    assert imports.load("scores", imports.table("+" * 100)).allowed
    assert "cannot be called" in cli("evaluators", "validate", "--known-bad", path).err


def test_an_old_file_does_not_pass_as_latest(imports):
    imports.rules("match", {"min": 0.8})
    newer = imports.load("inspect", "bad.json.gz")
    old = imports.load("inspect", "good.eval")
    done = imports.project.cli("gate")
    assert done.code == 2 and f"older than those of {newer.run_id}" in done.err
    assert imports.project.cli("gate", old.run_id).code == 0


def test_a_baseline_may_be_newer_unless_the_candidate_is_a_repeat(imports):
    imports.scores(BAD, "main.csv")
    os.utime(candidate := imports.table(GOOD), (1, 1))
    first = imports.load("scores", candidate, exact="right")
    assert compare("latest", "latest~1", imports.config).allowed
    imports.scores(BAD, "main.csv")
    assert imports.load("scores", candidate, exact="right").run_id != first.run_id
    with pytest.raises(ConfigError, match="older than"):
        compare("latest", "latest~1", imports.config)


def test_latest_does_not_pass_once_its_file_has_been_written_over(imports):
    imports.scores(GOOD)
    imports.table(BAD)
    done = imports.project.cli("gate")
    assert done.code == 2 and "scores.csv has changed since" in done.err


def test_a_file_does_not_vouch_for_itself(imports):
    imports.rules("right", NO_WORSE)
    imports.scores(GOOD)
    assert imports.scores(GOOD, baseline="latest").allowed
    imports.scores(BAD)
    imports.scores(BAD, "renamed.csv", system_version="other")
    with pytest.raises(ConfigError, match="compared with themselves"):
        compare("latest", "latest~1", imports.config)
    assert imports.scores(BAD, baseline="latest").exit_code == 1


def test_dropping_the_failures_from_a_file_does_not_pass(imports):
    short = imports.scores("+" * 30, "short.csv")
    whole = imports.scores(GOOD)
    with pytest.raises(ConfigError, match="has 30 cases, where"):
        compare(short.run_id, whole.run_id, imports.config)
    assert imports.scores("+" * 30).exit_code == 5
    declared = imports.scores("+" * 30, cases=30)
    assert declared.allowed and compare(declared.run_id, whole.run_id, imports.config).allowed


def test_an_import_stands_neither_for_a_live_system_nor_as_its_baseline(project):
    project.rules(NO_WORSE)
    rows = [{"id": f"c{n}", "input": {"n": n}, "expected": {"label": "yes"}} for n in range(30)]
    project.cases([row | {"output": {"label": "no"}, "right": 1} for row in rows], "scores.jsonl")
    file, options = project.folder / "scores.jsonl", {"exact": "right", "baseline": "auto"}
    for _ in range(2):
        imported = import_results("scores", file, project.config_path, **options)
    done = project.cli("gate")
    assert imported.allowed and done.code == 2 and "not of the system in" in done.err
    assert project.evaluate(baseline="auto").comparison is None


def test_a_project_file_with_no_system_names_the_project_and_adds_metrics(imports):
    metric = "{id: tokens, type: quantile, source: input_tokens, quantile: 0.5}"
    imports.project.write("oloproof.yaml", f"project: sums\nmetrics: [{metric}]\n")
    imports.rules("tokens", {"max": 10})
    result = imports.load("inspect", "good.eval")
    assert (result.project, result.exit_code, result.metric("tokens").estimate) == ("sums", 1, 11)


def test_the_commit_is_recorded_unless_the_log_is_of_another(imports):
    def git(*arguments):
        named = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(named, cwd=imports.project.folder, text=True).strip()

    git("init", "--initial-branch", "main")
    git("commit", "--allow-empty", "--message", "First")
    imports.rules("match", {"min": 0.8})
    log, head, found = written("clustered.json.gz"), git("rev-parse", "HEAD"), []
    for commit in (head[:7], "0" * 7):
        log["eval"]["revision"] = {"type": "git", "origin": "", "commit": commit}
        checkout = imports.load("inspect", log).git
        found.append((checkout.commit, checkout.is_default_branch))
    assert found == [(head, True), ("0" * 7, None)]


def test_an_answer_with_a_credential_fails_and_is_not_stored(imports, monkeypatch):
    monkeypatch.setenv("BOT_API_KEY", "sk-123456789")
    path = imports.project.write("scores.csv", "id,output,right\na,It is sk-123456789,1\n")
    assert imports.load("scores", path).metric("right").estimate == 0
    assert b"sk-123456789" not in imports.project.stored_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exact": "rite"}, "Did you mean 'right'?"),
        ({"provider": "echo"}, "`provider` does not apply"),
        ({"ranges": {"right": (1, 0)}}, "from low to high"),
        ({"columns": {"ids": "id"}}, "There is no field 'ids'"),
        ({"baseline": "latest~5"}, "has no run"),
    ],
)
def test_a_wrong_option_stores_no_run(imports, options, message):
    assert message in imports.refusal("scores", imports.table(GOOD), **options)
    assert imports.project.cli("runs", "--json").json["runs"] == []


def test_a_rule_on_an_unknown_slice_stores_no_run(imports):
    imports.rules("right", {"min": 0.5, "scope": "slice/metadata.topic=sums"})
    assert "has metadata.topic=sums" in imports.refusal("scores", imports.table(GOOD))
    assert imports.project.cli("runs", "--json").json["runs"] == []


def test_a_policy_that_is_given_needs_no_file_beside_it(imports):
    (imports.project.folder / "release.yaml").unlink()
    policy = {"rules": [{"id": "floor", "metric": "right", "min": 0.8}]}
    assert [imports.scores(each, policy=policy).exit_code for each in (GOOD, BAD)] == [0, 1]
    assert "release.yaml: there is no such file" in imports.refusal("scores", imports.table(GOOD))


def test_init_says_what_to_put_in_a_pipeline_that_only_imports(imports):
    refused = imports.project.cli("init", "--ci", "github")
    assert refused.code == 2 and "oloproof import" in refused.err
